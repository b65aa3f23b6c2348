"""CSV and its like: finding the header, and the rows below it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from feint.data.annotations.columnar import Table, require_size, squashed
from feint.errors import InputError

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
MAX_HEADER_CHARACTERS = 10_000
MAX_BROKEN_QUOTES = 10_000
"""Each is read on to the next quote and then read again, which must not take quadratic time."""

_WORDS = re.compile(r"\ufeff?[A-Za-z_]{2,20}+(?: [A-Za-z_()]{2,10}+)?+ ?")

Meaning = Callable[[str], str | None]
"""What a column of this name holds, or None for a name that is not known."""


def named(cells: Iterable[str], meaning: Meaning) -> int:
    """How many different things these cells name."""
    return len({meaning(cell[:MAX_HEADER_CHARACTERS].strip(' "\n\ufeff')) for cell in cells} - {None})


def header_at(rows: Sequence[Sequence[str]], meaning: Meaning) -> int | None:
    """The first row that names two columns, or else one, or else the first that is as wide as most."""
    counts = [named(cells, meaning) for cells in rows]
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    if not any(widths):
        return None
    usual = Counter(filter(None, widths)).most_common(1)[0][0]
    wide = next(at for at, width in enumerate(widths) if width >= usual)
    # One known word below the first full row is more likely a cell than a header.
    once = (at for at, count in enumerate(counts) if count and (at == wide or widths[at] > 1 or usual == 1))
    return next(chain((at for at, count in enumerate(counts) if count > 1), once, [wide]))


def read_delimited(source: str, text: str, meaning: Meaning, headerless: bool = False) -> Table:
    lines = io.StringIO(text).readlines()
    top = [line[:MAX_HEADER_CHARACTERS] for line in lines[:MAX_LINES_ABOVE_HEADER]]
    split = {delimiter: [line.split(delimiter) for line in top] for delimiter in DELIMITERS}

    def fit(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in split[delimiter] if len(cells) > 1)
        known = max((named(cells, meaning) for cells in split[delimiter] if len(cells) > 1), default=0)
        return known, max(widths.values(), default=0)

    delimiter = max(DELIMITERS, key=fit)
    # Each line by itself, so that a quote in a title cannot swallow the header.
    cells = [next(csv.reader([line.rstrip("\n")], delimiter=delimiter), []) for line in top]
    above = header_at(cells, meaning)
    if above is None:
        late = f"has no header in its first {MAX_LINES_ABOVE_HEADER} lines" if text.strip() else "is empty"
        raise InputError(f"{source} {late}.")
    if headerless and named(cells[above], meaning) < 2:
        above = next(at for at, row in enumerate(cells) if len(row) > 1 or at == above)
    _refuse_rows_above(source, cells, above)
    lost: list[str] = []
    rows = _row_a_line(lines, above, delimiter) or _rows(source, lines, above, delimiter, lost)
    table = under_header(source, rows, meaning, headerless, "line", delimiter)
    table.lost[:0] = lost
    table.decimal_comma = delimiter == ";"
    if titles := sum(any(map(str.strip, row)) for row in cells[:above]):
        table.remarks.append(f"{titles} line{'s' * (titles > 1)} above the header skipped")
    return table


def _refuse_rows_above(source: str, cells: Sequence[Sequence[str]], above: int) -> None:
    """Three full rows of one width that run into the header are another table, and no title."""
    before = [row for row in cells[max(0, above - 3) : above] if len(row) > 1 and all(map(str.strip, row))]
    if len(before) == 3 and len({len(row) for row in before}) == 1 and not before[0][0].endswith(":"):
        raise _joined(f"{source}, line {above + 1}")


def _joined(place: str) -> InputError:
    return InputError(
        f"{place}: this is the header of a second table. Give both tables the same header, or split the file."
    )


def _row_a_line(lines: list[str], at: int, delimiter: str) -> Iterator[tuple[int, list[str]]] | None:
    """Like `_rows` and twice as fast, unless a quote is broken or spans lines."""
    try:
        rows = list(csv.reader(lines[at:], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    return enumerate(rows, start=at + 1) if len(rows) == len(lines) - at else None


def _rows(
    source: str, lines: list[str], at: int, delimiter: str, lost: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line's number. A stray quote costs its own line, and reading goes on below it."""
    width = 0
    while at < len(lines):
        start = at
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                end = start + reader.line_num
                if end - at > 1 and _are_rows(lines[at + 1 : end], cells, delimiter, width):
                    raise csv.Error(f"a quote opens here and takes in the {end - at - 1} rows below")
                width = width or len(cells)
                yield at + 1, cells
                at = end
        except csv.Error as error:
            cause = f'{error}. Close every quote, and write a quote inside quoted text as ""'
            if "field limit" in str(error):
                cause = (
                    f"a cell is longer than {csv.field_size_limit():,} characters. "
                    "Shorten it, or close the quote that it begins with"
                )
            at += 1
            lost.append(f"{source}, line {at}: {cause}")
            if not width or len(lost) > MAX_BROKEN_QUOTES:
                raise InputError(f"{lost[0]}.") from error


def _are_rows(lines: Sequence[str], cells: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether the further lines of a quoted cell look like rows, and not like prose or a list."""
    inside = "".join(cell for cell in cells if "\n" in cell)
    if width < 2 or inside.lstrip()[:1] in ("[", "{"):
        return False
    first = re.compile(rf"[^{delimiter}\s]+{re.escape(delimiter)}|.*{re.escape(delimiter)}\S")
    if not any(first.match(line) for line in inside.split("\n")[1:]):
        return False
    # Prose leaves a space after a comma.
    separator = re.compile(re.escape(delimiter) + "(?! )" * (len(lines) < 3))
    return 2 * sum(len(separator.findall(line)) >= max(1, width - 2) for line in lines) > len(lines)


def under_header(
    source: str,
    rows: Iterator[tuple[int, list[str]]],
    meaning: Meaning,
    headerless: bool,
    counted_in: str,
    delimiter: str = ",",
) -> Table:
    """The table whose header is the first of these numbered rows, unless it is said to have none."""
    first = next(rows)
    header = [cell.strip() for cell in first[1]]
    if headerless and named(header, meaning) < 2:
        rows, header = chain([first], rows), [""] * len(header)
    require_size(source, header)
    width, plain = len(header), list(map(squashed, header))
    kept, numbers, lost, padding = [], [], [], 0
    for number, cells in rows:
        if len(cells) != width:
            if any(map(str.strip, cells[width:])):
                if named(cells, meaning) > 1:
                    raise _joined(f"{source}, {counted_in} {number}")
                lost.append(
                    f"{source}, {counted_in} {number}: {len(cells)} cells under {width} columns. "
                    f"Put text that holds {delimiter!r} in double quotes"
                )
                continue
            if not any(cells):
                continue
            require_size(source, (), padding := padding + width - len(cells))
            cells = cells[:width] + [""] * (width - len(cells))
        if cells[0].strip() or any(map(str.strip, cells)):
            kept.append(cells)
            numbers.append(number)
    columns = [list(map(itemgetter(at), kept)) for at in range(width)]
    table = Table(source, {}, numbers, counted_in, lost=lost)
    for position, (name, below) in enumerate(zip(header, columns, strict=True), start=1):
        if name in table.columns:
            name = f"{name} (column {position})"
        table.columns[name or f"column {position}"] = below
    repeats = set()
    for row in _rows_with_names(columns[:3], meaning, header):
        if list(map(squashed, kept[row])) == plain:
            repeats.add(row)
        elif named(kept[row], meaning) > 1 and not any(re.search(r"^\d|\.\w+$", cell) for cell in kept[row]):
            raise _joined(table.place(row))
    return table.taken([row for row in range(len(table)) if row not in repeats]) if repeats else table


def _rows_with_names(columns: Sequence[Sequence[str]], meaning: Meaning, header: Sequence[str]) -> list[int]:
    """The rows in which one of these columns holds a column's name, as where two files were joined."""
    rows = set()
    for cells, own in zip(columns, header, strict=False):
        words = {cell for cell in set(filter(_WORDS.fullmatch, cells)) if meaning(cell.strip("\ufeff "))}
        words |= {name for name in (own, f"\ufeff{own}") if own and name in cells}
        if words:
            rows |= {row for row, cell in enumerate(cells) if cell in words}
    return sorted(rows)
