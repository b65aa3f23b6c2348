"""A table from a CSV, TSV, Excel, JSON, Parquet or subtitle file. Every command reads through this."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feint.data.annotations.columnar import Table
from feint.data.annotations.formats import parquet, subtitles, workbook
from feint.data.annotations.formats.delimited import Meaning, read_delimited
from feint.data.annotations.formats.documents import read_json
from feint.data.annotations.formats.lines import read_lines
from feint.errors import InputError
from feint.progress import note, printable

MAX_FILE_BYTES = 4 << 30
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
BINARY_SUFFIXES = (*workbook.SUFFIXES, *parquet.SUFFIXES)
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES, *BINARY_SUFFIXES, *subtitles.SUFFIXES)


def read_table(path: Path, meaning: Meaning, headerless: bool = False) -> Table:
    """The file's rows, under the first line that `meaning` finds to be a header."""
    _require_file(path)
    suffix = path.suffix.lower()
    if suffix in workbook.SUFFIXES:
        return workbook.read_workbook(path, meaning, headerless)
    if suffix in parquet.SUFFIXES:
        return parquet.read_parquet(path)
    text = read_text(path)
    if suffix in subtitles.SUFFIXES:
        return subtitles.read_subtitles(path, text)
    if suffix in JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return read_json(str(path), text, meaning)
    if suffix == ".txt" and not headerless and (table := read_lines(str(path), text)):
        return table
    return read_delimited(str(path), text, meaning, headerless)


def read_text(path: Path) -> str:
    """A user's text file, which must be UTF-8."""
    _require_file(path)
    if path.suffix.lower() in (*BINARY_SUFFIXES, *workbook.UNREAD_SUFFIXES):
        kinds = "text" if path.suffix.lower() in BINARY_SUFFIXES else '.xlsx or "CSV UTF-8"'
        raise InputError(f"{path} is a spreadsheet that cannot be read here. Save it as {kinds}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error


def _require_file(path: Path) -> None:
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GB. Split it.")


@dataclass(frozen=True, slots=True)
class Row:
    """One record, with its column names in lower case and `_` for spaces."""

    place: str
    """The file and line, as an error message should begin."""
    values: dict[str, Any]

    def text(self, name: str) -> str:
        return str(self.values.get(name) or "").strip()


def _column_name(cell: str) -> str:
    """`Start time (s)` as `start_time`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"\([^()]*\)", "", cell).strip().lower())


def read_rows(path: Path, columns: Collection[str]) -> Iterator[Row]:
    """The records of a file whose columns are fixed, such as a benchmark's."""
    table = read_table(path, lambda cell: name if (name := _column_name(cell)) in columns else None)
    for fault in table.bad_rows():
        raise InputError(f"{fault}.")
    names = [_column_name(header) for header in table.columns]
    for name in (name for name in columns if names.count(name) > 1):
        raise InputError(f"{path}: two columns are named {name}. Rename or remove one.")
    used, ignored = ([name for name in names if (name in columns) == known] for known in (True, False))
    others = f"; ignored {', '.join(ignored)}" if ignored else ""
    note(printable(f"{path}: table; read {', '.join(used) or 'no column'}{others}; {len(table):,} rows"))
    for row, cells in enumerate(zip(*table.columns.values(), strict=True)):
        values = {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}
        yield Row(table.place(row), values)
