"""A list of class names, as users type or save one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from feint.data.annotations.tables import read_rows, read_text
from feint.errors import InputError
from feint.eval.classification.scoring import distinct
from feint.files import read_json

MAX_CLASSES = 10_000
_COLUMNS = ("label", "class", "class_name", "label_name", "action", "name", "labels", "classes")
_HEADER = re.compile(
    rf'(^|[,;\t])\s*"?({"|".join(_COLUMNS).replace("_", "[_ ]")})"?\s*([,;\t]|$)', re.I | re.M
)
_NUMBER = re.compile(r"\d+[.:)]?[\s,;]+(?=\S)")


def read_names(source: str | os.PathLike[str] | Sequence[str]) -> tuple[str, ...]:
    """From a file, a folder of class folders, a text with commas between the names, or a list."""
    if not isinstance(source, str | os.PathLike):
        names = list(source)
    elif os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on overlong names)
        names = sorted(path.name for path in Path(source).iterdir() if path.is_dir() and path.name[0] != ".")
    elif isinstance(source, str) and "," in source and not os.path.isfile(source):  # noqa: PTH113
        names = source.split(",")
    elif os.path.isfile(source):  # noqa: PTH113
        names = _in_file(Path(source))
    else:
        raise InputError(f"--labels {source} is not a file, nor names with commas between them.")
    kept = distinct(" ".join(name.split()) for name in names if name.strip())
    if not 2 <= len(kept) <= MAX_CLASSES:
        given = source if isinstance(source, str | os.PathLike) else "the list"
        raise InputError(f"--labels must name 2 to {MAX_CLASSES:,} classes, but {given} has {len(kept):,}.")
    return kept


def _in_file(path: Path) -> list[str]:
    if path.suffix.lower() == ".json":
        return _in_json(read_json(path), path)
    text = None if path.suffix.lower() in (".xlsx", ".parquet", ".jsonl") else read_text(path)
    if text is None or _HEADER.search(text[:500]):
        rows = list(read_rows(path, _COLUMNS))
        column = next((name for name in _COLUMNS if any(row.text(name) for row in rows)), "")
        return [row.text(column) for row in rows]
    lines = [
        kept for line in text.splitlines() if (kept := line.strip(" \t,;")) and not kept.startswith("# ")
    ]
    if len(lines) == 1:
        lines = re.split(r"[,;\t]", lines[0])
    if all(map(_NUMBER.match, lines)):  # as in UCF101's classInd.txt
        lines = [_NUMBER.sub("", line, count=1) for line in lines]
    lines = [line.strip() for line in lines]
    have_cells = [re.search(r"[,;\t]", re.sub(r'"[^"]*"', "", line)) for line in lines]
    if path.suffix.lower() != ".txt" and lines and all(have_cells):
        raise InputError(f"{path} has several columns. Head the one that holds the class names with `label`.")
    return [line.strip('"') for line in lines]


def _in_json(value: object, path: Path) -> list[str]:
    """A list, a mapping between names and numbers either way, or a model's labels.json."""
    if isinstance(value, dict):
        value = value.get("labels") or list(value.values() if all(map(str.isdecimal, value)) else value)
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise InputError(f'{path} must hold a list of class names, such as ["sit", "stand"].')
    return value
