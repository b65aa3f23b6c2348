"""Text files whose lines are an id, perhaps a start and an end, and a caption, with only spaces between."""

import re

from feint.data.annotations.columnar import Table

_TIMED = re.compile(
    r"(?P<video>[^\s,;|]+) +(?P<start>\d[\d.:]*) +(?P<end>\d[\d.:]*)(?:##| +)(?P<text>[^\t]+)"
)
# An id has a digit or a suffix, which the first word of a bare caption seldom has.
_WHOLE = re.compile(r"(?P<video>(?=\S*(?:[^\s\d]\d|\.\w))[^\s,;|]+) +(?P<text>[^\t]+)")


def read_lines(source: str, text: str) -> Table | None:
    """None unless nearly all of the first lines have such a form. Lines that begin with # are comments."""
    numbered = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = {number: line for number, line in numbered if line and line[0] != "#"}
    first = [line[:1000] for line in list(lines.values())[:200]]
    for form in (_TIMED, _WHOLE):
        if first and sum(bool(form.fullmatch(line)) for line in first) >= 0.9 * len(first):
            if form is _WHOLE and 2 * sum(bool(re.match(r"\S+ +[\d\[(]", line)) for line in first) > len(
                first
            ):
                return None  # what follows the id may be a time
            found = {number: form.fullmatch(line) for number, line in lines.items()}
            rows = {number: match.groupdict() for number, match in found.items() if match}
            table = Table.of_records(source, list(rows.values()), list(rows), "line")
            wanted = ", ".join(form.groupindex)
            table.lost = [f"{source}, line {n}: it lacks one of {wanted}" for n in lines if n not in rows]
            return table
    return None
