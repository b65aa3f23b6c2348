"""Copies of clips that any browser plays: only the annotated span, upright, as VP9."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from feint.data.annotations.ids import youtube_cut
from feint.data.video.decoder import decode_spans, duration_seconds
from feint.data.video.workers import VideoTask, available_cores, in_workers
from feint.data.video.writer import write_video
from feint.records import Clip, Unreadable

FRAMES_PER_SECOND = 15
MAX_FRAMES = 300
"""Longer clips keep their speed, at a lower frame rate."""
SHORT_SIDE = 320


def write_clips(jobs: Sequence[tuple[Path, Clip, Path]]) -> Iterator[Unreadable | None]:
    """For each video file, clip and file to write, in order: nothing, or why that failed."""
    calls = (VideoTask(_write_clip, source, (clip, out.absolute()), clips=2) for source, clip, out in jobs)
    return (failure for _, failure in in_workers(calls, available_cores()))


def _write_clip(source: Path, clip: Clip, out: Path) -> Unreadable | None:
    seconds = (clip.end or duration_seconds(source)) - (clip.start or 0)
    if cut := youtube_cut(clip.video):  # the file may be the full-length download
        seconds = min(seconds, cut[2] - cut[1])
    count = min(MAX_FRAMES, max(2, round(seconds * FRAMES_PER_SECOND)))
    ((_, frames),) = decode_spans(source, [clip], count, SHORT_SIDE)
    if isinstance(frames, Unreadable):
        return frames
    write_video(out, frames, count / max(seconds, 0.1))
    return None
