"""An Excel workbook's cells as text, as saving each sheet to CSV would write them."""

import datetime
import warnings
import zipfile
from pathlib import Path
from typing import Any

from feint.data.annotations.columnar import Table
from feint.data.annotations.formats.delimited import (
    MAX_LINES_ABOVE_HEADER,
    Meaning,
    header_at,
    named,
    under_header,
)
from feint.errors import InputError

SUFFIXES = (".xlsx", ".xlsm")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
MAX_UNPACKED_BYTES = 1 << 29
MAX_COLUMNS = 256
MAX_ROWS = 1 << 20

Sheet = list[tuple[int, list[str]]]
"""The rows that hold anything, each with its number."""


def read_workbook(path: Path, meaning: Meaning, headerless: bool = False) -> Table:
    """The sheet whose header names most columns."""
    sheets = {}
    for title, rows in _sheets(path).items():
        if (at := header_at([cells for _, cells in rows[:MAX_LINES_ABOVE_HEADER]], meaning)) is not None:
            sheets[title] = rows[at:]
    if not sheets:
        raise InputError(f"{path} is empty.")
    known = {title: named(rows[0][1], meaning) for title, rows in sheets.items()}
    title = max(sheets, key=lambda title: (known[title], len(sheets[title])))
    # Sheets of data may differ in their optional columns, so any that names two is a rival.
    for other in sheets:
        if other != title and known[other] >= min(2, known[title]) > 0:
            raise InputError(
                f"{path}: the sheets {title} and {other} both fit. Hide one, or save one as CSV."
            )
    header = sheets[title][0][1]
    width = max(at for at, cell in enumerate(header, start=1) if cell)  # what stands beside it is a remark
    cut = ((number, cells[:width]) for number, cells in sheets[title])
    return under_header(f"{path}, sheet {title}", cut, meaning, headerless, "row")


def _sheets(path: Path) -> dict[str, Sheet]:
    """The visible sheets by title. A formula gives the value that it had when the file was saved."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB. Save it as CSV.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles and charts
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # damaged XML can raise anything
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, or as CSV."
        ) from error


def _rows(sheet: Any) -> Sheet:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    rows = ([_shown(cell) for cell in row[:MAX_COLUMNS]] for row in sheet.iter_rows())
    return [
        (number, cells) for number, cells in zip(range(1, MAX_ROWS + 1), rows, strict=False) if any(cells)
    ]


def _shown(cell: Any) -> str:
    value, layout = cell.value, (cell.number_format or "").lower()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        # Excel takes a typed 1:30 for hours and minutes, and goes on showing 1:30.
        seconds = value.total_seconds() / (1 if "s" in layout else 60)
        return f"{seconds:.3f}s"
    if isinstance(value, int) and set(layout) == {"0"}:  # an id such as 007
        return f"{value:0{len(layout)}d}"
    return "" if value is None else str(value)
