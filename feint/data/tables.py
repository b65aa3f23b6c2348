"""Rows from CSV, TSV, JSON Lines and JSON files as people save them. Every command reads through this."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from feint.errors import InputError

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
MAX_FILE_BYTES = 4 << 30
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*(?:s|secs?|seconds)?", re.IGNORECASE
)
# Numbers stay as typed, so that an id such as 1.10 survives. pandas writes NaN for an empty cell.
_JSON = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda name: None if name == "NaN" else name
)


@dataclass(frozen=True, slots=True)
class Row:
    """One record, with its column names in lower case and `_` for spaces."""

    place: str
    """The file and line, as an error message should begin."""
    values: dict[str, Any]
    decimal_comma: bool = False

    def text(self, *names: str) -> str:
        """The first of these columns that is filled, trimmed."""
        for name in names:
            value = self.values.get(name)
            if value is not None and not isinstance(value, str):
                raise InputError(f"{self.place}: {name} must be text, not {str(value)[:60]}.")
            if value and value.strip():
                return value.strip()
        return ""

    def seconds(self, *names: str) -> float | None:
        """A time written in seconds or as [h:]mm:ss, or None for an empty cell."""
        text = self.text(*names)
        if not text:
            return None
        if not self.decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(
                f"{self.place}: {names[0]} is {text}, which could mean {text.replace(',', '')} or "
                f"{text.replace(',', '.')} seconds. Write it without the comma."
            )
        match = _TIME.fullmatch(text.replace(",", "."))
        seconds = (
            sum(float(part or 0) * 60**power for power, part in enumerate(match.groups()[::-1]))
            if match
            else -1
        )
        if not 0 <= seconds < float("inf"):
            raise InputError(
                f"{self.place}: {names[0]} is {text!r}. Write seconds (12.5) or h:mm:ss (0:01:12.5)."
            )
        return seconds


def read_text(path: Path) -> str:
    """A user's text file, which must be UTF-8."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GB. Split it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error


def read_rows(path: Path, columns: Collection[str]) -> Iterator[Row]:
    """The records of a table or JSON file. A table's header is the first line to name most of `columns`."""
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json_rows(path, text)
    return _table_rows(path, text, columns)


def column_name(cell: str) -> str:
    """`Start time (s)` as `start_time`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"\(.*\)", "", cell).strip().lower())


def record_row(place: str, record: Any) -> Row:
    if not isinstance(record, dict):
        raise InputError(f'{place}: expected an object such as {{"video": ...}}, not {str(record)[:60]}.')
    return Row(place, {column_name(key): value for key, value in record.items()})


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """One list of records, or records one after another, on a line each or spread over several."""
    position, line = 0, 1
    visible = re.compile(r"[^\s\ufeff]")
    while found := visible.search(text, position):
        line += text.count("\n", position, found.start())
        try:
            value, position = _JSON.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}."
            ) from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply.") from error
        if isinstance(value, list):
            for number, record in enumerate(value, start=1):
                yield record_row(f"{path}, record {number}", record)
        else:
            yield record_row(f"{path}, line {line}", value)
        line += text.count("\n", found.start(), position)


def _find_header(path: Path, file: io.StringIO, columns: Collection[str]) -> tuple[int, str]:
    """The header's line, from 0, and its delimiter."""
    lines = [line[:10_000] for line in islice(file, MAX_LINES_ABOVE_HEADER)]
    matches = {
        (number, delimiter): len(
            {column_name(cell.strip(' "')) for cell in line.split(delimiter)} & set(columns)
        )
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
    }
    if not any(matches.values()):
        first = next((line.strip() for line in lines if line.strip()), None)
        found = "The file is empty" if first is None else f"Its first line is {first[:200]!r}"
        raise InputError(
            f"{path}: no header names a column such as {' or '.join(islice(columns, 2))}. {found}."
        )
    return max(matches, key=matches.__getitem__)


def _table_rows(path: Path, text: str, columns: Collection[str]) -> Iterator[Row]:
    file = io.StringIO(text)
    above, delimiter = _find_header(path, file, columns)
    file.seek(0)
    reader = csv.reader(islice(file, above, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        header = next(reader)
        names = [column_name(cell) for cell in header]
        for name in {name for name in names if name in columns and names.count(name) > 1}:
            raise InputError(f"{path}, line {line}: two columns are named {name}. Rename or remove one.")
        line = above + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(names)} columns. "
                    f"Put text that holds {delimiter!r} in double quotes."
                )
            if any(cell.strip() for cell in cells) and cells != header:
                cells += [""] * (len(names) - len(cells))
                yield Row(f"{path}, line {line}", dict(zip(names, cells, strict=False)), delimiter == ";")
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: {error}. Close every quote, and write a quote inside quoted text as "".'
        ) from error
