"""The lines of the question file that a page saves."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feint.records import Annotation


def saved_lines(path: Path, rows: Sequence[Annotation]) -> list[str]:
    """A JSON line for each annotation: the file's own if it is a question file, so that no column is lost."""
    if path.suffix.lower() == ".jsonl":
        text = path.read_text("utf-8-sig", errors="replace")
        lines = [line for line in text.split("\n") if line.strip()]
        if len(lines) == len(rows) and all(map(_holds, lines, rows)):
            return lines
    return [json.dumps(_record(row), ensure_ascii=False) for row in rows]


def identity(row: Annotation) -> dict[str, Any]:
    """The columns that say which caption of which clip a row is."""
    columns = {"video": row.clip.video, "start": row.clip.start, "end": row.clip.end, "caption": row.caption}
    columns["aspect"] = row.aspect or None
    return {name: value for name, value in columns.items() if value is not None}


def _record(row: Annotation) -> dict[str, Any]:
    further = {
        "split": row.split,
        "paraphrase": row.paraphrases,
        "counterfactual": row.counterfactuals,
        "origin": row.origins,
    }
    return identity(row) | {name: value for name, value in further.items() if value}


def _holds(line: str, row: Annotation) -> bool:
    """Whether a line holds this annotation, under the names that the page writes to."""
    try:
        record = json.loads(line)
    except ValueError:
        return False
    if not isinstance(record, dict) or record.get("caption") != row.caption:
        return False
    listed = record.get("counterfactual") or []
    return ([listed] if isinstance(listed, str) else listed) == list(row.counterfactuals)
