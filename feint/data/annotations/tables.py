"""Rows from CSV, TSV, Excel and JSON files as people save them. Every command reads through this."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from feint.data.annotations import workbook
from feint.errors import InputError

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
MAX_HEADER_CHARACTERS = 10_000
MAX_FILE_BYTES = 4 << 30
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES, *workbook.SUFFIXES)

_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*(?:s|secs?|seconds)?", re.IGNORECASE
)
# Thousands, where the mark cannot be a decimal one: 1,234.5 or 1.234,5 or 1 234.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:(,)\d{3})+\.\d+|(?:(\.)\d{3})+,\d+|(?:([ '’])\d{3})+(?:[.,]\d+)?)")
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
        text = unicodedata.normalize("NFKC", self.text(*names))
        if not text:
            return None
        if not self.decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(
                f"{self.place}: {names[0]} is {text}, which could mean {text.replace(',', '')} or "
                f"{text.replace(',', '.')} seconds. Write it without the comma."
            )
        grouped = _GROUPED.fullmatch(text)
        plain = text.replace(next(filter(None, grouped.groups())), "") if grouped else text
        match = _TIME.fullmatch(plain.replace(",", "."))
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
    _require_file(path)
    if path.suffix.lower() in (*workbook.SUFFIXES, *workbook.UNREAD_SUFFIXES):
        kinds = "text" if is_workbook(path) else '.xlsx or "CSV UTF-8"'
        raise InputError(f"{path} is a spreadsheet that cannot be read here. Save it as {kinds}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in workbook.SUFFIXES


def _require_file(path: Path) -> None:
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GB. Split it.")


def read_rows(path: Path, columns: Collection[str]) -> Iterator[Row]:
    """The records of a table or JSON file. A table's header is the first line to name most of `columns`."""
    if is_workbook(path):
        return _workbook_rows(path, columns)
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json_rows(path, text)
    return _table_rows(path, text, columns)


def column_name(cell: str) -> str:
    """`Start time (s)` as `start_time`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"\([^()]*\)", "", cell).strip().lower())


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


def _named(cells: Iterable[str], columns: Collection[str]) -> int:
    """How many of `columns` these cells name."""
    return len({column_name(cell[:MAX_HEADER_CHARACTERS].strip(' "')) for cell in cells} & set(columns))


def _no_header(path: Path, lines: Iterable[str], columns: Collection[str]) -> InputError:
    first = next((line.strip() for line in lines if line.strip()), None)
    found = "The file is empty" if first is None else f"Its first line is {first[:200]!r}"
    return InputError(f"{path}: no header names a column such as {' or '.join(islice(columns, 2))}. {found}.")


def _table_rows(path: Path, text: str, columns: Collection[str]) -> Iterator[Row]:
    file = io.StringIO(text)
    lines = [line[:MAX_HEADER_CHARACTERS] for line in islice(file, MAX_LINES_ABOVE_HEADER)]
    matches = {
        (number, delimiter): _named(line.split(delimiter), columns)
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
    }
    if not any(matches.values()):
        raise _no_header(path, lines, columns)
    above, delimiter = max(matches, key=matches.__getitem__)
    file.seek(0)
    reader = csv.reader(islice(file, above, None), delimiter=delimiter, skipinitialspace=True, strict=True)

    def placed() -> Iterator[tuple[str, list[str]]]:
        place = f"{path}, line {above + 1}"
        try:
            for cells in reader:
                yield place, cells
                place = f"{path}, line {above + reader.line_num + 1}"
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{place}: a cell is longer than {csv.field_size_limit():,} characters. "
                    "Shorten it, or close the quote that it begins with."
                ) from error
            raise InputError(
                f'{place}: {error}. Close every quote, and write a quote inside quoted text as "".'
            ) from error

    return _under_header(placed(), columns, delimiter)


def _workbook_rows(path: Path, columns: Collection[str]) -> Iterator[Row]:
    """Those of the sheet whose header names most of `columns`."""
    _require_file(path)
    sheets = workbook.read_sheets(path)
    matches = {
        (title, at): _named(cells, columns)
        for title, rows in sheets.items()
        for at, (_, cells) in enumerate(rows[:MAX_LINES_ABOVE_HEADER])
    }
    if not any(matches.values()):
        raise _no_header(path, (",".join(rows[0][1]) for rows in sheets.values() if rows), columns)
    title, at = max(matches, key=matches.__getitem__)
    # Sheets of data may differ in their optional columns, so any that names two is a rival.
    enough = min(2, matches[title, at])
    for other in (other for (other, _), count in matches.items() if count >= enough and other != title):
        raise InputError(f"{path}: the sheets {title} and {other} both fit. Hide one, or save one as CSV.")
    width = len(sheets[title][at][1])  # what stands beside the table is a remark
    rows = ((f"{path}, sheet {title}, row {number}", cells[:width]) for number, cells in sheets[title][at:])
    return _under_header(rows, columns, ",")


def _under_header(
    lines: Iterator[tuple[str, list[str]]], columns: Collection[str], delimiter: str
) -> Iterator[Row]:
    place, header = next(lines)
    names = [column_name(cell) for cell in header]
    for name in {name for name in names if name in columns and names.count(name) > 1}:
        raise InputError(f"{place}: two columns are named {name}. Rename or remove one.")
    for place, cells in lines:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{place}: {len(cells)} cells under {len(names)} columns. "
                f"Put text that holds {delimiter!r} in double quotes."
            )
        if any(cell.strip() for cell in cells) and cells != header:
            cells += [""] * (len(names) - len(cells))
            yield Row(place, dict(zip(names, cells, strict=False)), delimiter == ";")
