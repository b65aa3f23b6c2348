"""Frames from a video file as a player shows them, decoding as little as possible."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from av.video.stream import VideoStream

from feint.data.ids import vatex_source, video_key
from feint.data.timeline import END_TOLERANCE_SECONDS, Timeline
from feint.errors import InputError
from feint.records import Clip, Unreadable

MAX_FRAME_PIXELS = 8192 * 8192

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# These decoders apply `skip_frame` to the packet at hand, so it can change between packets.
_SKIPPING_CODECS = ("h264", "hevc")


def decode(path: Path, clip: Clip, count: int, short_side: int | None = None) -> np.ndarray:
    """uint8 (count, H, W, 3) frames, evenly spaced in time, shrunk to `short_side` if they are larger."""
    if count < 1:
        raise InputError(f"Cannot read {count} frames of {path}: ask for at least one.")
    ((_, frames),) = decode_spans(path, [clip], count, short_side)
    if isinstance(frames, Unreadable):
        raise InputError(f"Cannot read {path}: {frames.reason}.")
    return np.stack(frames)


def decode_spans(
    path: Path, clips: Sequence[Clip], count: int, short_side: int | None
) -> Iterator[tuple[int, list[np.ndarray] | Unreadable]]:
    """Each clip's position in `clips` and its frames, from one pass through the file.

    Clips come out as they are completed, so a long video with many of them takes little memory.
    A frame that is chosen twice is the same array twice.
    """
    waiting = set(range(len(clips)))
    try:
        ends = [clip.end for clip in clips if clip.end is not None]
        with _opened(path) as (container, stream):
            timeline = Timeline.read(container, stream, max(ends) if len(ends) == len(clips) else None)
        chosen = {}
        for number, clip in enumerate(clips):
            try:
                chosen[number] = timeline.choose(count, *_span(clip, path, timeline))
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
        reason = error.strerror or str(error)
    except InputError as error:
        reason = str(error)
    yield from ((number, Unreadable(reason)) for number in sorted(waiting))


def duration_seconds(path: Path) -> float:
    """The time from the start of the first frame to the end of the last."""
    return read_timeline(path).duration_seconds


def read_timeline(path: Path) -> Timeline:
    try:
        with _opened(path) as (container, stream):
            return Timeline.read(container, stream, None)
    except (av.FFmpegError, InputError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    # A playlist named like a video must not make FFmpeg fetch what it lists.
    options = {"protocol_whitelist": "file", "max_pixels": str(MAX_FRAME_PIXELS)}
    with av.open(str(path.absolute()), options=options, metadata_errors="ignore") as container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise InputError("it has no video stream that FFmpeg can decode")
        if stream.width * stream.height > MAX_FRAME_PIXELS:
            raise InputError(f"its frames of {stream.width} by {stream.height} pixels are over the limit")
        stream.codec_context.thread_count = 1  # files are decoded side by side instead
        yield container, stream


def _span(clip: Clip, path: Path, timeline: Timeline) -> tuple[float | None, float | None]:
    """The clip's own times or, where a VATEX id met a full-length download, those in the id."""
    source = vatex_source(clip.video)
    if source and clip.start is None and clip.end is None and video_key(path.name) == source[0]:
        _, start, end = source
        if timeline.duration_seconds > end - start + END_TOLERANCE_SECONDS:
            return start, min(end, timeline.duration_seconds)
    return clip.start, clip.end


def _pictures(
    path: Path, timeline: Timeline, wanted: list[int], short_side: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    with _opened(path) as (container, stream):
        if timeline.stamps is None:
            frames = _counted(container, stream, wanted)
        else:
            frames = _sought(container, stream, timeline, [timeline.stamps[index] for index in wanted])
        reformatter, size = _reformatter(threading.get_ident()), None
        for index, frame in zip(wanted, frames, strict=False):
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


def _counted(container: InputContainer, stream: VideoStream, wanted: list[int]) -> Iterator[av.VideoFrame]:
    remaining, frame = set(wanted), None
    for index, frame in enumerate(container.decode(stream)):
        if index in remaining:
            remaining.remove(index)
            yield frame
    # Packed B-frames leave a placeholder packet or two at the end, which yield no picture.
    if frame is not None and all(last <= index + 2 for last in remaining):
        yield from [frame] * len(remaining)


def _sought(
    container: InputContainer, stream: VideoStream, timeline: Timeline, stamps: list[int]
) -> Iterator[av.VideoFrame]:
    """The frames with these timestamps. Packets that none of them depends on are not decoded."""
    codec, wanted = stream.codec_context, set(stamps)
    queue = stamps[::-1]
    latest_keyframe, idle = None, True
    for packet in container.demux(stream):
        if packet.is_keyframe and packet.pts is not None:
            latest_keyframe = packet.pts
        # Reading on is cheap beside decoding, and unlike seeking it is exact in every container.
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
