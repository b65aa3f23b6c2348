"""CSV in which a name stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose text cells get a leading apostrophe if they would be taken for formulas."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        )
    return file.getvalue()


def from_cell(text: str) -> str:
    """The text that `csv_text` was given."""
    return text.removeprefix("'") if _FORMULA.match(text) else text
