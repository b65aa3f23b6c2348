"""A table held by column, with the place that each row came from and the rows that cannot be read."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

from feint.errors import InputError

MAX_COLUMNS = 5000
MAX_NAME_CHARACTERS = 10_000
MAX_EMPTY_CELLS = 100_000_000
"""Rows are padded to the table's width, so a small file of ragged rows could fill the memory."""


class BadCell(ValueError):
    """What is wrong with a cell, as a phrase that follows its column's name."""


@lru_cache(1 << 12)
def squashed(header: str) -> str:
    """`Video ID`, `video_id` and `videoID` alike."""
    return re.sub(r"[\W_]+", "", header.casefold())


@dataclass
class Table:
    """Cells are text, None, or lists and mappings of these. Numbers stay as typed, so that 1.10 survives."""

    source: str
    columns: dict[str, Sequence[Any]]
    places: Sequence[int | str]
    counted_in: str = "line"
    decimal_comma: bool = False
    faults: dict[int, str] = field(default_factory=dict)
    """For each row that cannot be used, its first fault."""
    lost: list[str] = field(default_factory=list)
    """The place and fault of each row that is not among the columns."""
    ignored: list[str] = field(default_factory=list)
    """Columns that were set aside."""
    remarks: list[str] = field(default_factory=list)
    beside: dict[str, Any] = field(default_factory=dict)
    """What a JSON document holds beside its records."""

    @classmethod
    def of_records(
        cls, source: str, records: Sequence[dict[str, Any]], places: Sequence[int | str], counted_in: str
    ) -> "Table":
        keys = dict.fromkeys(chain.from_iterable(records))
        require_size(source, keys, len(keys) * len(records) - sum(map(len, records)))
        table = cls(source, {}, places, counted_in)
        spelt: dict[str, str] = {}
        for key in keys:
            cells = list(map(dict.get, records, repeat(key)))
            # Records from several hands spell one key in several ways.
            first = spelt.setdefault(squashed(key), key)
            earlier = table.columns.get(first, ())
            if earlier and all(a is None or b is None for a, b in zip(earlier, cells, strict=True)):
                table.columns[first] = [b if a is None else a for a, b in zip(earlier, cells, strict=True)]
            else:
                table.columns[key] = cells
        return table

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> Sequence[Any]:
        """A column under any spelling of its name; empty cells if there is none."""
        header = self.find(name)
        return [None] * len(self) if header is None else self.columns[header]

    def find(self, name: str) -> str | None:
        if name in self.columns:
            return name
        name = squashed(f"column {name}" if name.isdecimal() else name)
        return next((header for header in self.columns if squashed(header) == name != ""), None)

    def has(self, *names: str) -> bool:
        return all(self.find(name) is not None for name in names)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.counted_in} {self.places[row]}"

    def converted(self, header: str, convert: Callable[[Any], Any], fallback: Any = None) -> list[Any]:
        """`convert` of each cell. A `BadCell` becomes its row's fault."""
        values = []
        for row, cell in enumerate(self[header]):
            try:
                values.append(convert(cell))
            except BadCell as error:
                self.faults.setdefault(row, f"{header} {error}")
                values.append(fallback)
        return values

    def set_aside(self, headers: Iterable[str]) -> None:
        for header in list(headers):
            if self.columns.pop(header, None) is not None:
                self.ignored.append(header)

    def taken(self, rows: Sequence[int]) -> "Table":
        """These rows, which may repeat. Rows with a fault must not be among them, and are now lost."""
        return replace(
            self,
            columns={header: [cells[row] for row in rows] for header, cells in self.columns.items()},
            places=[self.places[row] for row in rows],
            faults={},
            lost=self.bad_rows(),
        )

    def bad_rows(self) -> list[str]:
        return [*self.lost, *(f"{self.place(row)}: {fault}" for row, fault in sorted(self.faults.items()))]


def require_size(source: str, headers: Collection[str], empty_cells: int = 0) -> None:
    if len(headers) > MAX_COLUMNS:
        raise InputError(f"{source} has more than {MAX_COLUMNS:,} columns. Keep fewer in it.")
    if any(len(header) > MAX_NAME_CHARACTERS for header in headers):
        raise InputError(f"{source}: a column's name is longer than {MAX_NAME_CHARACTERS:,} characters.")
    if empty_cells > MAX_EMPTY_CELLS:
        raise InputError(f"{source} has over {MAX_EMPTY_CELLS:,} missing cells. Keep fewer columns in it.")
