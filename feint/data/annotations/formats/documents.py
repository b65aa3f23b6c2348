"""JSON: a list of records, a record a line, or one document that wraps them or keys them by video."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from feint.data.annotations.columnar import Table, require_size, squashed
from feint.data.annotations.formats.delimited import Meaning
from feint.errors import InputError

KEY, VALUE = "JSON key", "JSON value"
"""The columns of a document that is keyed by video id. The second is for values that are not records."""

_WRAPPERS = ["sentences", "annotations", "database", "data", "captions", "clips", "videos", "items"]
_WRAPPERS += ["records", "rows", "results", "samples", "examples", "segments", "events"]
_VISIBLE = re.compile(r"[^\s\ufeff]")


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if mapping[key] != value:
                raise KeyError(key)
    return mapping


# pandas writes NaN for an empty cell.
_JSON = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
    object_pairs_hook=_mapping,
)


def read_json(source: str, text: str, meaning: Meaning) -> Table:
    if (records := _record_a_line(text)) is not None:
        return Table.of_records(source, records, range(1, len(records) + 1), "line")
    values = list(_values(source, text))
    if len(values) == 1 and isinstance(values[0][1], dict):
        return _of_document(source, values[0][1], meaning)
    if any(isinstance(value, list) for _, value in values):
        records = [*chain.from_iterable(value if isinstance(value, list) else [value] for _, value in values)]
        return _of_list(source, records, range(1, len(records) + 1), "record")
    return _of_list(source, [value for _, value in values], [line for line, _ in values], "line")


def _record_a_line(text: str) -> list[dict[str, Any]] | None:
    """Tidy JSON Lines in one call of the decoder, which then shares their keys too."""
    body = text.rstrip()
    count = body.count("\n") + 1
    if count < 2 or body[0] != "{" or body.count("}\n{") != count - 1:
        return None
    try:
        records = _JSON.decode("[" + body.replace("}\n{", "},\n{") + "]")
    except (ValueError, RecursionError, KeyError):
        return None
    return records if len(records) == count and set(map(type, records)) == {dict} else None


def _values(source: str, text: str) -> Iterator[tuple[int, Any]]:
    """Values one after another, on a line each or spread over several, with the line on which each begins."""
    position, counted, line = 0, 0, 1
    while found := _VISIBLE.search(text, position):
        line += text.count("\n", counted, counted := found.start())
        try:
            value, position = _JSON.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}."
            ) from error
        except RecursionError as error:
            raise InputError(f"{source}, line {line}: the JSON is nested too deeply.") from error
        except KeyError as error:
            raise InputError(
                f"{source}, from line {line}: one object has the key {error} twice. Merge or remove one."
            ) from error
        yield line, value


def _of_list(source: str, records: list[Any], places: Any, counted_in: str) -> Table:
    strays = {row: record for row, record in enumerate(records) if not isinstance(record, dict)}
    if strays:
        records = [{} if row in strays else record for row, record in enumerate(records)]
    table = Table.of_records(source, records, places, counted_in)
    for row, record in strays.items():
        table.faults[row] = f'expected an object such as {{"video": ...}}, not {str(record)[:60]}'
    if strays and len(strays) == len(records):
        raise InputError(f"{table.bad_rows()[0]}.")
    return table


def _of_document(source: str, document: dict[str, Any], meaning: Meaning) -> Table:
    few = dict(islice(document.items(), 100))
    ids = [value for key, value in few.items() if meaning(key) == "video"]
    if any(isinstance(value, str) for value in ids):
        return _of_list(source, [document], [1], "line")
    if any(_holds(value, str) for value in ids) and (columns := _as_columns(document)):
        require_size(source, columns)
        return Table(source, columns, range(1, len(next(iter(columns.values()))) + 1), "record")
    keys = {squashed(key): key for key in few}
    for key in (keys[name] for name in _WRAPPERS if name in keys):
        if _holds(inner := document[key], dict | list):
            if isinstance(inner, dict):
                table = _keyed(source, inner)
            else:
                table = _of_list(source, inner, range(1, len(inner) + 1), f"{key} record")
            table.beside = {name: value for name, value in document.items() if name != key}
            table.ignored += table.beside
            return table
    if sum(meaning(key) is not None for key in few) > len(few) // 2:
        return _of_list(source, [document], [1], "line")
    return _keyed(source, document)


def _holds(value: Any, kind: Any) -> bool:
    """Whether this is a list or a mapping that begins with an item of that kind."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return isinstance(next(iter(items), None), kind)


def _as_columns(document: dict[str, Any]) -> dict[str, Any] | None:
    """A list for each column, or a mapping from row to cell, as pandas writes it."""
    first = next(iter(document.values()))
    if isinstance(first, dict) and all(
        isinstance(cells, dict) and cells.keys() == first.keys() for cells in document.values()
    ):
        return {name: [cells[row] for row in first] for name, cells in document.items()}
    lengths = {len(cells) if isinstance(cells, list) else None for cells in document.values()}
    return document if len(lengths) == 1 and None not in lengths else None


def _keyed(source: str, document: dict[str, Any]) -> Table:
    nested = Counter(isinstance(value, dict) or _holds(value, dict) for value in document.values())
    records, places, beside = [], [], []
    for key, value in document.items():
        if isinstance(value, dict) or _holds(value, dict):
            listed = value if isinstance(value, list) else [value]
        elif _holds(value, list) and not nested[True]:
            listed = value
        elif nested[True]:  # a version or a date
            beside += [key] * bool(value)
            continue
        else:
            listed = [value]
        records += [{KEY: key} | _as_record(item) for item in listed]
        places += [key] * len(listed)
    table = Table.of_records(source, records, places, "key")
    table.ignored += beside
    return table


def _as_record(item: Any) -> dict[str, Any]:
    if isinstance(item, list):
        return {f"column {position}": cell for position, cell in enumerate(item, start=1)}
    return item if isinstance(item, dict) else {VALUE: item}
