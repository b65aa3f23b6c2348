"""Frames and lengths of videos. A file that hangs or crashes the decoder costs only its own clips."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from feint.data.moments import Moments, shares
from feint.data.video import decoder as video
from feint.data.video.timeline import Timeline
from feint.data.video.workers import VideoTask, in_workers
from feint.errors import InputError
from feint.records import Clip, Unreadable

MAX_FRAMES = 100_000
FRAMES_PER_PASS = 128
"""Bounds what a worker holds at once, and lets several share a long video."""

Packed = TypeVar("Packed")


def decode(path: Path, clip: Clip, moments: Moments, short_side: int | None = None) -> np.ndarray:
    """uint8 (T, H, W, 3) frames at some moments of a clip, shrunk to `short_side` if they are larger."""
    if not shares(moments):
        raise InputError(f"Cannot read {moments} frames of {path}: ask for at least one.")
    # Frames of full size take three times as long through the worker's pipe as through a file.
    with tempfile.NamedTemporaryFile(prefix="feint-") as file:
        (shape,) = decode_packed([(path, clip)], moments, short_side, partial(_written, file.name), workers=1)
        return np.fromfile(file, np.uint8).reshape(readable(shape, path))


def decode_clips(
    clips: Iterable[tuple[Path | None, Clip]], moments: Moments, short_side: int | None = None
) -> Iterator[np.ndarray | Unreadable]:
    """For each file and clip, in order, uint8 (T, H, W, 3) frames or the reason there are none."""
    return decode_packed(clips, moments, short_side, np.stack)


def decode_packed(
    clips: Iterable[tuple[Path | None, Clip]],
    moments: Moments,
    short_side: int | None,
    pack: Callable[[list[np.ndarray]], Packed],
    workers: int | None = None,
) -> Iterator[Packed | Unreadable]:
    """Like `decode_clips`, with `pack` applied to each clip's frames in the worker.

    Neighbouring clips of one file share one pass through it.
    """
    if (count := moments if isinstance(moments, int) else len(moments)) > MAX_FRAMES:
        raise InputError(f"Cannot read {count:,} frames of a clip: the limit is {MAX_FRAMES:,}.")

    def passes() -> Iterator[VideoTask]:
        clips_per_pass = max(1, FRAMES_PER_PASS // len(shares(moments)))
        for path, group in groupby(clips, key=lambda pair: pair[0]):
            while spans := [clip for _, clip in islice(group, clips_per_pass)]:
                yield VideoTask(_decode_file, path, (spans, moments, short_side, pack), len(spans))

    for job, results in in_workers(passes(), workers):
        yield from [results] * job.clips if isinstance(results, Unreadable) else results


def durations(paths: Iterable[Path]) -> Iterator[float | Unreadable]:
    """For each file, in order, the seconds from the start of its first frame to the end of its last."""
    return (seconds for _, seconds in in_workers(VideoTask(video.duration_seconds, path) for path in paths))


def duration_seconds(path: Path) -> float:
    return readable(next(durations([path])), path)


def read_timeline(path: Path) -> Timeline:
    return readable(next(in_workers([VideoTask(video.whole_timeline, path)]))[1], path)


def readable(result: Packed | Unreadable, path: Path) -> Packed:
    """For work that cannot go on without this file."""
    if isinstance(result, Unreadable):
        raise InputError(result.message(path))
    return result


def _decode_file(
    path: Path,
    clips: Sequence[Clip],
    moments: Moments,
    short_side: int | None,
    pack: Callable[[list[np.ndarray]], Any],
) -> list[Any]:
    packed = {
        number: frames if isinstance(frames, Unreadable) else pack(frames)
        for number, frames in video.decode_spans(path, clips, moments, short_side)
    }
    return [packed[number] for number in range(len(clips))]


def _written(name: str, frames: list[np.ndarray]) -> tuple[int, ...]:
    with Path(name).open("wb") as file:
        file.writelines(frame.data for frame in frames)
    return len(frames), *frames[0].shape
