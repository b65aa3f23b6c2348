"""Many clips decoded side by side, in processes that are killed when a damaged file hangs them."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import groupby, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pebble

from feint.data.video import decode_spans
from feint.records import Clip, Unreadable

__all__ = ["Unreadable", "decode_clips", "decode_packed"]

DEADLINE_SECONDS = 60.0
"""What each clip may take; a second is added for every megabyte of its file."""

MAX_CLIPS_PER_PASS = 64

Packed = TypeVar("Packed")

pebble.CONSTS.sleep_unit = 0.005  # the default would add a tenth of a second to the smallest job


def available_cores() -> int:
    """The cores that this process may use, which under SLURM is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decode_clips(
    clips: Iterable[tuple[Path | None, Clip]], count: int, short_side: int | None = None
) -> Iterator[np.ndarray | Unreadable]:
    """For each file and clip, in order, uint8 (count, H, W, 3) frames or the reason there are none."""
    return decode_packed(clips, count, short_side, np.stack)


def decode_packed(
    clips: Iterable[tuple[Path | None, Clip]],
    count: int,
    short_side: int | None,
    pack: Callable[[list[np.ndarray]], Packed],
    workers: int | None = None,
) -> Iterator[Packed | Unreadable]:
    """Like `decode_clips`, with `pack` applied to each clip's frames in the worker.

    Neighbouring clips of one file share one pass through it.
    """
    passes = _passes(clips)
    first = list(islice(passes, 4 * (workers or available_cores())))
    if not first:
        return
    # Forked workers start at once, and need no `if __name__ == "__main__"` in the user's script.
    context: Any = multiprocessing.get_context("fork")
    pool = pebble.ProcessPool(min(len(first), workers or available_cores()), context=context)

    def schedule(path: Path | None, spans: list[Clip]) -> tuple[Future[Any] | None, int]:
        if path is None or not path.is_file():
            return None, len(spans)
        deadline = DEADLINE_SECONDS * (len(spans) + path.stat().st_size / 60e6)
        return pool.schedule(_decode_file, [path, spans, count, short_side, pack], timeout=deadline), len(
            spans
        )

    try:
        running = deque(schedule(*job) for job in first)
        while running:
            results = _results(*running.popleft())
            running.extend(schedule(*job) for job in islice(passes, 1))
            yield from results
    finally:
        pool.stop()
        pool.join()


def _passes(clips: Iterable[tuple[Path | None, Clip]]) -> Iterator[tuple[Path | None, list[Clip]]]:
    for path, group in groupby(clips, key=lambda pair: pair[0]):
        while spans := [clip for _, clip in islice(group, MAX_CLIPS_PER_PASS)]:
            yield path, spans


def _decode_file(
    path: Path,
    clips: Sequence[Clip],
    count: int,
    short_side: int | None,
    pack: Callable[[list[np.ndarray]], Packed],
) -> list[Packed | Unreadable]:
    packed = {
        number: frames if isinstance(frames, Unreadable) else pack(frames)
        for number, frames in decode_spans(path, clips, count, short_side)
    }
    return [packed[number] for number in range(len(clips))]


def _results(future: Future[Any] | None, clips: int) -> list[Any]:
    if future is None:
        return [Unreadable("no such video")] * clips
    try:
        return future.result()
    except TimeoutError:
        return [Unreadable("decoding did not finish in time")] * clips
    except pebble.ProcessExpired:
        return [Unreadable("the decoder crashed")] * clips
