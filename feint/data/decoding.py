"""Many clips decoded side by side, in processes that are killed when a damaged file hangs them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from itertools import groupby, islice
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pebble
from loky.backend.context import get_context

from feint.data.video import decode_spans
from feint.records import Clip, Unreadable

DEADLINE_SECONDS = 60.0
"""What each clip may take; a second is added for every megabyte of its file."""

MAX_CLIPS_PER_PASS = 64

Packed = TypeVar("Packed")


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
    workers = workers or available_cores()
    passes = _passes(clips)

    def schedule(path: Path | None, spans: list[Clip]) -> tuple[Future[Any] | None, int]:
        if path is None or not path.is_file():
            return None, len(spans)
        deadline = DEADLINE_SECONDS * (len(spans) + path.stat().st_size / 60e6)
        arguments = [path.absolute(), spans, count, short_side, pack]
        return worker_pool(workers).schedule(_decode_file, arguments, timeout=deadline), len(spans)

    running = deque(schedule(*job) for job in islice(passes, 4 * workers))
    while running:
        results = _results(*running.popleft())
        running.extend(schedule(*job) for job in islice(passes, 1))
        yield from results


def worker_pool(workers: int) -> pebble.ProcessPool:
    """Started once for each process that asks, and kept."""
    return _started_pool(workers, os.getpid())


@cache
def _started_pool(workers: int, owner: int) -> pebble.ProcessPool:
    # Forked workers would deadlock on the FFmpeg threads of their parent. loky starts fresh ones
    # and, unlike `spawn`, needs no `if __name__ == "__main__"` in the user's script.
    pool = pebble.ProcessPool(workers, context=get_context("loky"))
    # Unlike atexit, this also runs in a multiprocessing child, before that waits for its own children.
    Finalize(None, pool.stop, exitpriority=2)
    Finalize(None, pool.join, exitpriority=1)
    return pool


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
