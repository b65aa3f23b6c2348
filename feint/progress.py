"""Text for the terminal. Progress and notes go to stderr, so that stdout holds only results."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Batch = TypeVar("Batch", bound=Sized)

LOG_EVERY_SECONDS = 30.0


def note(message: str) -> None:
    # One write, so that lines from several threads or ranks do not run into each other.
    print(f"{message}\n", end="", file=sys.stderr, flush=True)
    _log.noted_at = time.monotonic()


@cache
def note_once(message: str) -> None:
    """For what several stages of one command would each say. `note_once.cache_clear()` starts afresh."""
    note(message)


def printable(text: str) -> str:
    """A user's text on one line, with whatever a terminal would obey written as an escape."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def counted(count: int, one: str, many: str = "") -> str:
    """`1 clip`, `1,200 clips`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def span(seconds: float) -> str:
    """A length of time, as exact as is worth reading."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


@dataclass(eq=False)
class _Step:
    description: str
    total: int | None = None
    unit: str = ""
    done: int = 0
    started_at: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        elapsed = time.monotonic() - self.started_at
        if self.total is None:
            return f"{self.description}: still working after {span(elapsed)}"
        count = f"{self.description}: {self.done:,} of {self.total:,} {self.unit}".rstrip()
        if not self.done:
            return f"{count} after {span(elapsed)}"
        left = elapsed * max(self.total - self.done, 0) / self.done
        return f"{count} in {span(elapsed)}, about {span(left)} left"


class _Log:
    """The steps under way, outermost first, and when a line last told of them."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.logged_at = self.noted_at = 0.0

    @contextmanager
    def during(self, step: _Step) -> Iterator[None]:
        if not self.steps:
            self.logged_at = self.noted_at = time.monotonic()
        self.steps.append(step)
        try:
            yield
        finally:
            self.steps.remove(step)

    def write_if_due(self) -> None:
        if time.monotonic() - self.logged_at < LOG_EVERY_SECONDS or not (steps := list(self.steps)):
            return
        counted = [step for step in steps if step.total is not None]
        if not counted and time.monotonic() - self.noted_at < LOG_EVERY_SECONDS:
            return  # with no count to give, a line is needed only to break a silence
        self.logged_at = time.monotonic()
        if not (counted and sys.stderr.isatty()):  # else a bar is on show
            note("; ".join(map(str, dict.fromkeys([*counted[:1], steps[-1]]))))


_log = _Log()


@contextmanager
def working(description: str) -> Iterator[None]:
    """Name a step that has nothing to count. However long it blocks, the log gets a line twice a minute."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(LOG_EVERY_SECONDS / 10):
            _log.write_if_due()

    with _log.during(_Step(description)):
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            finished.set()


def track(
    items: Iterable[Item],
    description: str,
    total: int,
    unit: str = "",
    size: Callable[[Item], int] = lambda _: 1,
) -> Iterator[Item]:
    """Yield the items under a progress bar, or with an occasional line where stderr is a log.

    Args:
        unit: What `total` counts, in the plural and in the user's terms: clips, not batches.
        size: How many of them an item stands for.
    """
    step = _Step(description, total, unit)
    with _log.during(step), _bar(step) as show:
        for item in items:
            yield item
            step.done += size(item)
            show()


def track_batches(batches: Sequence[Batch], description: str, unit: str) -> Iterator[Batch]:
    """Like `track`, counting what is in the batches."""
    return track(batches, description, sum(map(len, batches)), unit, len)


@contextmanager
def _bar(step: _Step) -> Iterator[Callable[[], None]]:
    """Yields the function that shows the step's new count."""
    if not sys.stderr.isatty():
        yield _log.write_if_due
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),  # it may hold a file's name
        BarColumn(),
        TextColumn(f"{{task.completed:,}} of {{task.total:,}} {step.unit}", markup=False),
        TimeRemainingColumn(),
    )
    # By default rich forgets the pace after 30 s, and then shows no time left for slow items.
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=3600,
    ) as bar:
        task = bar.add_task(printable(step.description), total=step.total)
        yield lambda: bar.update(task, completed=step.done)
