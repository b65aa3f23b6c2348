"""Work on video files, in processes that are killed when a damaged file hangs them."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NamedTuple

import pebble
from loky.backend.context import get_context

from feint.errors import InputError
from feint.records import Unreadable

DEADLINE_SECONDS = 60.0
"""What each clip may take; a second is added for every megabyte of its file."""
MAX_FEEDING_WORKERS = 16
"""Enough to keep one model busy. Each more would only hold frames that wait for it."""
JOBS_PER_WORKER = 4


class VideoTask(NamedTuple):
    """A call of `function(path, *arguments)`, which must be importable."""

    function: Callable[..., Any]
    path: Path | None
    arguments: tuple[Any, ...] = ()
    clips: int = 1


def available_cores() -> int:
    """The cores that this process may use, which under SLURM is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_workers(jobs: Iterable[VideoTask], workers: int | None = None) -> Iterator[tuple[VideoTask, Any]]:
    """Each job, in order, with its result or an `Unreadable` that says why it has none."""
    workers = workers or min(available_cores(), MAX_FEEDING_WORKERS)
    started = ((job, _start(job, workers)) for job in jobs)
    running = deque(islice(started, JOBS_PER_WORKER * workers))
    while running:
        job, wait = running.popleft()
        try:
            result = wait()
        except InputError as error:
            result = Unreadable(str(error))
        except TimeoutError:
            result = Unreadable("decoding did not finish in time")
        except pebble.ProcessExpired:
            result = Unreadable("the decoder crashed")
        running.extend(islice(started, 1))
        yield job, result


def _start(job: VideoTask, workers: int) -> Callable[[], Any]:
    if job.path is None or not job.path.is_file():
        return partial(Unreadable, "no such video")
    arguments = [job.path.absolute(), *job.arguments]
    if multiprocessing.current_process().daemon:  # such as a DataLoader's worker, which may have no children
        return partial(job.function, *arguments)
    deadline = DEADLINE_SECONDS * (job.clips + job.path.stat().st_size / 60e6)
    return _pool(workers, os.getpid()).schedule(job.function, arguments, timeout=deadline).result


@cache
def _pool(workers: int, owner: int) -> pebble.ProcessPool:
    """Started once for each process that asks, and kept."""
    # Forked workers would deadlock on the FFmpeg threads of their parent. loky starts fresh ones
    # and, unlike `spawn`, needs no `if __name__ == "__main__"` in the user's script.
    pool = pebble.ProcessPool(workers, context=get_context("loky"))
    # Unlike atexit, this also runs in a multiprocessing child, before that waits for its own children.
    Finalize(None, pool.stop, exitpriority=2)
    Finalize(None, pool.join, exitpriority=1)
    return pool
