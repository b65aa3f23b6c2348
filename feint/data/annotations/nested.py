"""Records inside records, as columns and rows of one table."""

from dataclasses import replace
from typing import Any

from feint.config.annotations import TableConfig
from feint.data.annotations.column_names import meaning
from feint.data.annotations.columnar import Table
from feint.errors import InputError

MAX_DEPTH = 4
_TIMES = {"start", "end", "times"}
_WORDS = {"caption", "label"}


def flattened(table: Table, settings: TableConfig) -> Table:
    """A mapping in a cell becomes columns such as `segment.start`, and a list of them becomes rows."""
    for _ in range(MAX_DEPTH):
        table.set_aside([*settings.columns.ignored(table.find), *settings.inherited.ignored(table.find)])
        kinds = {header: set(map(type, cells)) for header, cells in table.columns.items()}
        mappings = [header for header, found in kinds.items() if found - {type(None)} == {dict}]
        for header in mappings:
            inner = _inner(table, [cell or {} for cell in table.columns.pop(header)])
            table.columns |= {f"{header}.{name}": cells for name, cells in inner.columns.items()}
        lists = [h for h, found in kinds.items() if list in found and _describes_clips(table, h, settings)]
        if len(lists) > 1:
            raise InputError(
                f"{table.source}: both {lists[0]} and {lists[1]} list records. To read {lists[0]}, add "
                f"{settings.ignoring(lists[1:])}."
            )
        if lists:
            table = exploded(table, lists[0])
        elif not mappings:
            break
    return table


def _inner(table: Table, records: list[dict[str, Any]]) -> Table:
    return Table.of_records(table.source, records, range(len(records)), "")


def _describes_clips(table: Table, header: str, settings: TableConfig) -> bool:
    """Whether a column lists records that caption clips, and not objects or tags beside a caption."""
    first = next((cell[0] for cell in table.columns[header] if isinstance(cell, list) and cell), None)
    if not isinstance(first, dict):
        return False
    inner, outer = set(map(meaning, first)), set(map(meaning, table.columns))
    if any(name in first for name in settings.columns.given().values()):
        return True
    tags_a_caption = "label" in inner and "caption" in outer
    return "caption" in inner or not outer & _WORDS or bool(inner & _TIMES and not tags_a_caption)


def exploded(table: Table, header: str) -> Table:
    """A row for each record in a column's lists. What the records say outranks what their video says."""
    owners, records = list[int](), list[dict[str, Any]]()
    for row, cell in enumerate(table.columns.pop(header)):
        if not isinstance(cell or [], list) or not all(isinstance(item, dict) for item in cell or []):
            table.faults.setdefault(row, f"{header} must be a list of objects")
        elif row not in table.faults:
            owners += [row] * len(cell or [])
            records += cell or []
    inner, outer = _inner(table, records), table.taken(owners)
    said = set(map(meaning, inner.columns)) - {None, "video", "split"}
    said |= {*_TIMES, "duration"} if said & _TIMES else set()
    outer.set_aside(name for name in outer.columns if meaning(name) in said)
    named = {(f"{header}.{n}" if n in outer.columns else n): cells for n, cells in inner.columns.items()}
    return replace(outer, columns=outer.columns | named)
