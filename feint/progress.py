"""Text for the terminal. Progress and notes go to stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

LOG_EVERY_SECONDS = 30


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """A user's text on one line, with whatever a terminal would obey written as an escape."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield the items under a progress bar, or with an occasional line where stderr is a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, description=description)
        return
    logged_at = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - logged_at > LOG_EVERY_SECONDS:
            note(f"{description}: {done} of {total}")
            logged_at = time.monotonic()
