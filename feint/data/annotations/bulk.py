"""Making millions of small records quickly."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from itertools import repeat
from typing import Any, TypeVar

Record = TypeVar("Record")


def records(kind: type[Record], count: int, **columns: Iterable[Any]) -> list[Record]:
    """Instances of a dataclass with slots, filled by field: three times as fast as a frozen `__init__`."""
    made = list(map(object.__new__, repeat(kind, count)))
    for field in fields(kind):  # type: ignore[arg-type]
        deque(map(getattr(kind, field.name).__set__, made, columns.get(field.name, repeat(field.default))), 0)
    return made


@contextmanager
def without_collection() -> Iterator[None]:
    """None of the records is in a cycle, yet looking for cycles among them would take most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled and not gc.get_freeze_count():
            gc.freeze()  # with the next line, straight into the oldest generation
            gc.unfreeze()
        if was_enabled:
            gc.enable()
