"""What one cell says: a text, a list, a time, or a pair of times."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

from feint.data.annotations.columnar import BadCell

MAX_CAPTION_CHARACTERS = 100_000
MAX_LIST_DEPTH = 8

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}

_TOKEN = re.compile(
    r"""\s*(?:(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|(?P<call>(?:np\.\w+|array|list)\()"""
    r"""|(?P<open>[\[(])|(?P<close>[\])])|,|dtype=[^)]*|(?P<bare>[^\s,\[\]()'"]+))""",
    re.DOTALL,
)
_LIST_OF_TEXTS = re.compile(r"""\[\s*(?:["']|np\.str_\(|\]$)""")
_UNCLEAN = re.compile(r"[\xa0\ud800-\udfff]")
_NUMBER = r"(?:\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)"
_PLAIN = re.compile(_NUMBER)
_CLOCK = re.compile(rf"(?:0 days? )?(?:(\d+):)?(\d+):({_NUMBER}) ?s?")
_TIMECODE = re.compile(r"(\d+):(\d\d):(\d\d):(\d\d)")
_SPELT = re.compile(
    rf"(?:pt)?(?:({_NUMBER}) ?h(?:rs?|ours?)? ?)?(?:({_NUMBER}) ?m(?:ins?|inutes?)?(?!s) ?)?"
    rf"(?:({_NUMBER}) ?s(?:ecs?|econds?)? ?)?(?:({_NUMBER}) ?ms(?:ecs?)?)?"
)
# Thousands, where the mark cannot be a decimal one: 1,234.5 or 1.234,5 or 1 234.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:(,)\d{3})+\.\d+|(?:(\.)\d{3})+,\d+|(?:([ '’])\d{3})+(?:[.,]\d+)?)")
_BETWEEN = re.compile(r"\s*(?:-->|->|\.\.|[-–—~;|/]|to)\s*|,\s+|,(?=[^,]*[.:])|\s+")
_MAX_TIME_CHARACTERS = 80


def whole_characters(text: str) -> str:
    """Half an emoji, which a caption cut at a fixed length may end in, becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if cell is None:
        return ""
    raise BadCell(f"must be text, not {str(cell)[:60]}")


def texts_of(cell: Any, plural: bool = False) -> list[str]:
    """One text or a list of them. Under a plural name, `a;b` is a list too, though `a; b` is not."""
    if type(cell) is list and set(map(type, cell)) == {str}:
        if len(joined := "".join(cell)) <= MAX_CAPTION_CHARACTERS and not _UNCLEAN.search(joined):
            return list(map(str.strip, cell))
    elif isinstance(cell, str):
        cell = cell.strip()
        if cell[:1] == "[" and cell[-1] == "]" and _LIST_OF_TEXTS.match(cell):
            listed = parsed_list(cell)
            if listed is None and plural:
                raise BadCell('looks like a list, but is not one like ["a", "b"]')
            cell = cell if listed is None else listed
        elif plural and ";" in cell:
            cell = [text for text in re.split(r";(?! )", cell) if text]
        elif len(cell) <= MAX_CAPTION_CHARACTERS:
            return [_cleaned(cell)] if cell else []
    if not cell:
        return []
    texts = [text_of(item) for item in (cell if isinstance(cell, list) else [cell])]
    if any(len(text) > MAX_CAPTION_CHARACTERS for text in texts):
        raise BadCell(f"is longer than {MAX_CAPTION_CHARACTERS:,} characters")
    return list(map(_cleaned, texts))


def trimmed(column: Sequence[Any]) -> list[str] | None:
    """`text_of` for a whole column at once, or None if a cell is no text."""
    kinds = set(map(type, column))
    if kinds <= {str, type(None)}:
        return list(map(str.strip, column if kinds == {str} else (cell or "" for cell in column)))
    return None


def single_texts(column: Sequence[Any]) -> list[str] | None:
    """A whole column's texts at once, or None if a cell needs `texts_of`."""
    texts = trimmed(column)
    if not texts or max(map(len, texts)) > MAX_CAPTION_CHARACTERS or any(map(_LIST_OF_TEXTS.match, texts)):
        return None
    return list(map(_cleaned, texts)) if any(map(_UNCLEAN.search, filterfalse(str.isascii, texts))) else texts


def plain_seconds(column: Sequence[Any]) -> list[float | None] | None:
    """A whole column's times at once, or None if a cell is more than seconds or [h:]mm:ss."""
    texts = trimmed(column)
    joined = "".join(texts or ())
    if not texts or not re.fullmatch(r"[0-9.:]*+", joined) or max(map(len, texts)) > _MAX_TIME_CHARACTERS:
        return None
    read = _clock_seconds if ":" in joined else float
    try:
        return [read(text) if text else None for text in texts]
    except ValueError:
        return None


def _clock_seconds(text: str) -> float:
    *larger, seconds = text.split(":")
    hours, minutes = larger if len(larger) > 1 else (0, larger[0] if larger else 0)
    return float(seconds) + int(minutes) * 60 + int(hours) * 3600


def _cleaned(text: str) -> str:
    return whole_characters(text).replace("\N{NO-BREAK SPACE}", " ")


def parsed_list(text: str) -> list[Any] | None:
    """A list as JSON, Python or NumPy writes it, or None. Python itself reads `['a' 'b']` as one string."""
    stack: list[list[Any]] = [[]]
    calls: list[bool] = []
    position, text, after_item = 0, text.strip(), False
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None or len(stack) > MAX_LIST_DEPTH or (token["close"] and not calls):
            return None
        is_item = bool(token["text"] or token["bare"])
        if (is_item and after_item and not token[0][0].isspace()) or token["bare"] == "...":
            return None
        position, after_item = token.end(), is_item
        if token["open"] or token["call"]:
            stack.append([])
            calls.append(bool(token["call"]))
        elif token["close"]:
            inner = stack.pop()
            stack[-1] += inner if calls.pop() else [inner]
        elif token["bare"]:
            if token["bare"][0].isalpha() and token["bare"] not in ("None", "null", "nan"):
                return None
            stack[-1].append(None if token["bare"][0].isalpha() else token["bare"])
        elif token["text"]:
            stack[-1].append(_unquoted(token["text"]))
    return stack[0][0] if not calls and len(stack[0]) == 1 and isinstance(stack[0][0], list) else None


def _unquoted(token: str) -> str:
    if "\\" in token:
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):  # about unknown escapes
                    return parse(token)
            except (ValueError, SyntaxError):
                continue
    return token[1:-1]


def as_list(cell: Any) -> list[Any] | None:
    """The cell's list, if it holds one."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "("):
        return parsed_list(cell)
    return cell if isinstance(cell, list) else None


def seconds_of(
    cell: Any, unit: str = "s", fps: float | None = None, decimal_comma: bool = False
) -> float | None:
    """A time, or None for an empty cell. `unit` is that of bare numbers: `1:30` and `90 s` have theirs."""
    text = text_of(cell)
    if not text:
        return None
    if len(text) > _MAX_TIME_CHARACTERS:
        raise _no_time(text)
    if (
        unit in ("ms", "us", "ns", "frames")
        and decimal_comma
        and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text)
    ):
        raise BadCell(f"is {text}, whose mark could be a decimal one or not. Write it without")
    if not _PLAIN.fullmatch(text):
        text = _with_decimal_point(unicodedata.normalize("NFKC", text).lower(), decimal_comma)
    if _PLAIN.fullmatch(text):
        if unit == "frames" and not fps:
            raise BadCell("counts frames, but the row has no frame rate")
        scale = 1 / (fps or 1) if unit == "frames" else SECONDS_IN[unit]
        seconds = float(text) if scale == 1 else round(float(text) * scale, 9)
    elif match := _CLOCK.fullmatch(text):
        seconds = _clock_seconds(":".join(filter(None, match.groups())))
        seconds *= 60 if unit == "h" and not match[1] else 1
    elif (match := _TIMECODE.fullmatch(text)) and fps and int(match[4]) < fps:
        hours, minutes, whole, frames = map(int, match.groups())
        seconds = ((hours * 3600 + minutes * 60 + whole) * round(fps) + frames) / fps
    elif (match := _SPELT.fullmatch(text)) and any(match.groups()):
        seconds = sum(
            float(n or 0) * size for n, size in zip(match.groups(), (3600, 60, 1, 1e-3), strict=True)
        )
    else:
        raise _no_time(cell.strip())
    if seconds == float("inf"):
        raise _no_time(text)
    return seconds


def is_timecode(cell: Any) -> bool:
    """hh:mm:ss:ff, whose last part counts frames."""
    return isinstance(cell, str) and bool(_TIMECODE.fullmatch(cell.strip()))


def _no_time(text: str) -> BadCell:
    return BadCell(f"is {text[:60]!r}. Write seconds (12.5) or h:mm:ss (0:01:12.5)")


def _with_decimal_point(text: str, decimal_comma: bool) -> str:
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise BadCell(
            f"is {text}, which could mean {text.replace(',', '')} or {text.replace(',', '.')}. "
            "Write it without the comma"
        )
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(next(filter(None, grouped.groups())), "")
    elif re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})+", text):
        text = re.sub("[.,]", "", text)
    return text.replace(",", ".")


def pairs_of(cell: Any) -> list[list[Any]] | None:
    """Unread starts and ends, from `[2, 6]`, `0:02-0:06` or a list of such pairs. None for an empty cell."""
    listed = as_list(cell)
    if listed is None and not text_of(cell):
        return None
    if listed is None:
        pair = _two_times(cell)
        pairs = [pair] if pair else [_two_times(part) for part in cell.split(";")]
    elif len(listed) == 2 and not any(map(_two_times, listed)):
        pairs = [listed]
    else:
        pairs = [_two_times(item) for item in listed]
    found = [pair for pair in pairs if pair]
    if len(found) < len(pairs) or any(time in (None, "") for pair in found for time in pair):
        raise BadCell(f"is {str(cell)[:60]!r}. Write a start and an end, as in [2, 6.5]")
    return found


def _two_times(item: Any) -> list[Any] | None:
    if isinstance(item, str) and len(item) <= 2 * _MAX_TIME_CHARACTERS:
        text = re.sub(r"(?<=\d) (?=(?:s|secs?|seconds|ms|min)\b)", "", item.strip())
        item = _BETWEEN.split(text) if _BETWEEN.search(text) else text.split(",")
        item = item if all(part[:1].isdigit() for part in item) else None
    return item if isinstance(item, list) and len(item) == 2 else None
