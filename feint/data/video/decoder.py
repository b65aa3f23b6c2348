"""Frames from a video file as a player shows them, decoding as little as possible.

This runs in worker processes. Everything else calls `feint.data.video.decoding`, which sets a deadline.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from av.video.stream import VideoStream

from feint.data.annotations.ids import video_key, youtube_cut
from feint.data.moments import Moments
from feint.data.video.timeline import END_TOLERANCE_SECONDS, REORDER_MARGIN_SECONDS, Timeline
from feint.errors import InputError
from feint.records import Clip, Unreadable

MAX_FRAME_PIXELS = 8192 * 8192

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# These decoders apply `skip_frame` to the packet at hand, so it can change between packets.
_SKIPPING_CODECS = ("h264", "hevc")
SEEK_BEYOND_SECONDS = 30.0


@dataclass
class _Visits:
    """What a pass leaves for the next through the same file, so that a long video takes linear time."""

    timeline: Timeline | None = None
    counting: Iterator[tuple[int, av.VideoFrame, VideoStream]] | None = None
    counted: int = 0


def decode_spans(
    path: Path, clips: Sequence[Clip], moments: Moments, short_side: int | None
) -> Iterator[tuple[int, list[np.ndarray] | Unreadable]]:
    """Each clip's position in `clips` and its frames, from one pass through the file.

    Clips come out as they are completed, so a long video with many of them takes little memory.
    A frame that is chosen twice is the same array twice.
    """
    waiting = set(range(len(clips)))
    try:
        ends = [clip.end for clip in clips if clip.end is not None]
        timeline = _timeline(path, max(ends) if len(ends) == len(clips) else None)
        chosen = {}
        for number, clip in enumerate(clips):
            try:
                chosen[number] = timeline.choose(moments, *_span(clip, path, timeline))
            except InputError as error:
                waiting.remove(number)
                yield number, Unreadable(str(error))
        uses = Counter(frame for frames in chosen.values() for frame in set(frames))
        queue = sorted(chosen, key=lambda number: chosen[number][-1], reverse=True)
        held = {}
        for frame, picture in _pictures(path, timeline, sorted(uses), short_side):
            held[frame] = picture
            while queue and chosen[queue[-1]][-1] <= frame:
                waiting.remove(number := queue.pop())
                yield number, [held[index] for index in chosen[number]]
                uses.subtract(set(chosen[number]))
                held = {index: kept for index, kept in held.items() if uses[index]}
        reason = "its last frames do not decode"
    except av.FFmpegError as error:
        reason = _reason(error)
    except InputError as error:
        reason = str(error)
    yield from ((number, Unreadable(reason)) for number in sorted(waiting))


def duration_seconds(path: Path) -> float:
    return whole_timeline(path).duration_seconds


def whole_timeline(path: Path) -> Timeline:
    try:
        timeline = _timeline(path, None)
    except av.FFmpegError as error:
        raise InputError(_reason(error)) from error
    if timeline.damage:
        raise InputError(timeline.damage)
    return timeline


def _reason(error: av.FFmpegError) -> str:
    return error.strerror or str(error)


def _visits(path: Path) -> _Visits:
    status = path.stat()
    return _latest_visits(path, status.st_size, status.st_ctime_ns, os.getpid(), threading.get_ident())


@lru_cache(1)
def _latest_visits(*identity: object) -> _Visits:
    return _Visits()


def _timeline(path: Path, until_seconds: float | None) -> Timeline:
    """A first visit scans only as far as it must. A second is likely to be followed by more."""
    visits = _visits(path)
    if visits.timeline is None or visits.timeline.is_partial:
        with _opened(path) as (container, stream):
            visits.timeline = Timeline.read(container, stream, None if visits.timeline else until_seconds)
    return visits.timeline


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    # A playlist named like a video must not make FFmpeg fetch what it lists.
    options = {"protocol_whitelist": "file", "max_pixels": str(MAX_FRAME_PIXELS)}
    with av.open(str(path.absolute()), options=options) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise InputError("it has no video stream that FFmpeg can decode")
        codec = stream.codec_context
        if codec.width * codec.height > MAX_FRAME_PIXELS:
            raise InputError(f"its frames of {codec.width} by {codec.height} pixels are over the limit")
        # Those options served only the probing, and a frame need not have the size that the header gives.
        codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        codec.thread_count = 1  # files are decoded side by side instead
        yield container, stream


def _span(clip: Clip, path: Path, timeline: Timeline) -> tuple[float | None, float | None]:
    """The clip's own times or, where the id of a cut met a full-length download, those in the id."""
    source = youtube_cut(clip.video)
    if (
        source
        and clip.start is None
        and clip.end is None
        and video_key(path.name).casefold() != video_key(clip.video).casefold()
    ):
        _, start, end = source
        if timeline.duration_seconds > end - start + END_TOLERANCE_SECONDS:
            return start, min(end, timeline.duration_seconds)
    return clip.start, clip.end


def _pictures(
    path: Path, timeline: Timeline, wanted: list[int], short_side: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    if not wanted:
        return
    frames = _counted(path, wanted) if timeline.stamps is None else _stamped(path, timeline, wanted)
    reformatter, size = _reformatter(threading.get_ident()), None
    for (frame, stream), index in zip(frames, wanted, strict=False):
        size = size or _display_size(frame, stream, short_side)  # a stream may change size midway
        colours = {}
        if frame.color_trc in _HDR_TRANSFERS:
            colours = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
        rgb = reformatter.reformat(frame, *size, "rgb24", interpolation="BICUBIC", threads=1, **colours)
        yield index, np.ascontiguousarray(np.rot90(rgb.to_ndarray(), round(frame.rotation / 90)))


@lru_cache
def _reformatter(thread: int) -> VideoReformatter:
    """One for each thread, kept because its tables for HDR take a second to build."""
    return VideoReformatter()


def _display_size(frame: av.VideoFrame, stream: VideoStream, short_side: int | None) -> tuple[int, int]:
    """Width and height with square pixels, before any rotation."""
    width, height = frame.width * float(stream.sample_aspect_ratio or 1), frame.height
    scale = min(1.0, short_side / min(width, height)) if short_side else 1.0
    if width * height * scale**2 > MAX_FRAME_PIXELS:
        raise InputError(f"its frames of {width:.0f} by {height} pixels are over the limit")
    return max(1, round(width * scale)), max(1, round(height * scale))


def _counted(path: Path, wanted: list[int]) -> Iterator[tuple[av.VideoFrame, VideoStream]]:
    """Frames without timestamps, counted on from where the last pass stopped if that was before them."""
    visits, remaining = _visits(path), set(wanted)
    frames = visits.counting if visits.counting and visits.counted <= wanted[0] else _every_frame(path)
    visits.counting = None
    for index, frame, stream in frames:
        if index in remaining:
            remaining.remove(index)
            yield frame, stream
        if not remaining:
            visits.counting, visits.counted = frames, index + 1
            return


def _every_frame(path: Path) -> Iterator[tuple[int, av.VideoFrame, VideoStream]]:
    with _opened(path) as (container, stream):
        frame = None
        for index, frame in enumerate(container.decode(stream)):
            yield index, frame, stream
        # Packed B-frames leave a placeholder packet or two at the end, which yield no picture.
        if frame is not None:
            yield from ((index + extra, frame, stream) for extra in (1, 2))


def _stamped(
    path: Path, timeline: Timeline, wanted: list[int]
) -> Iterator[tuple[av.VideoFrame, VideoStream]]:
    assert timeline.stamps is not None
    stamps = [timeline.stamps[index] for index in wanted]
    for may_seek in (timeline.seconds[wanted[0]] > SEEK_BEYOND_SECONDS, False):
        with _opened(path) as (container, stream):
            keyframe = timeline.keyframe_before(stamps[0])
            packets = _shortly_before(keyframe, container, stream) if may_seek else container.demux(stream)
            if packets is not None:
                yield from ((frame, stream) for frame in _sought(packets, stream, timeline, stamps))
                return


def _shortly_before(stamp: int, container: InputContainer, stream: VideoStream) -> Iterator[av.Packet] | None:
    """Seeking is inexact in several containers, so it aims early, and counts only if it lands early."""
    margin = round(REORDER_MARGIN_SECONDS / (stream.time_base or 1))
    try:
        container.seek(stamp - 2 * margin, stream=stream)
    except av.FFmpegError:
        return None
    first = next(packets := container.demux(stream))
    return chain([first], packets) if first.pts is not None and first.pts < stamp - margin else None


def _sought(
    packets: Iterator[av.Packet], stream: VideoStream, timeline: Timeline, stamps: list[int]
) -> Iterator[av.VideoFrame]:
    """The frames with these timestamps. Packets that none of them depends on are not decoded."""
    codec, wanted = stream.codec_context, set(stamps)
    queue = stamps[::-1]
    latest_keyframe, idle = None, True
    for packet in packets:
        if packet.is_keyframe and packet.pts is not None:
            latest_keyframe = packet.pts
        if packet.size and (latest_keyframe is None or latest_keyframe < timeline.keyframe_before(queue[-1])):
            if not idle:
                codec.flush_buffers()
            idle = True
            continue
        idle = False
        if codec.name in _SKIPPING_CODECS:
            codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        for frame in packet.decode():
            while queue and frame.pts is not None and frame.pts >= queue[-1]:
                queue.pop()
                yield frame
        if not queue:
            return
