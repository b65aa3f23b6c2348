"""Lists of video ids: a table with a video column, a JSON list, or one id a line."""

import re
from pathlib import Path

from feint.config.annotations import AS_FOUND, Columns, CompanionConfig, TableConfig
from feint.data.annotations.cells import parsed_list
from feint.data.annotations.clip_tables import bad_rows, parse, say_what_was_read
from feint.data.annotations.column_names import meaning
from feint.data.annotations.formats.delimited import DELIMITERS, MAX_LINES_ABOVE_HEADER
from feint.data.annotations.ids import video_key
from feint.data.annotations.tables import BINARY_SUFFIXES, read_text
from feint.errors import InputError
from feint.progress import note_once, printable


def read_ids(path: Path, settings: TableConfig = AS_FOUND) -> set[str]:
    """The listed videos' keys. Of `settings`, only the video column's name counts, if the list has it."""
    column = settings.columns.video
    ids = None if path.suffix.lower() in BINARY_SUFFIXES else _bare_list(read_text(path), column)
    if ids is not None and not ids:
        raise InputError(f"{path} lists no video ids.")
    if ids is not None:
        keys = {video_key(video) for video in ids}
        note_once(printable(f"{path}: a list; {len(keys):,} video id{'s' * (len(keys) > 1)}"))
        return keys
    parts = parse(path, CompanionConfig(beside=Columns(video=column)), "video")
    bad_rows(parts, path, settings, 0)  # a lost id could be a test video's
    keys = {video_key(video) for part in parts for video in part.videos}
    say_what_was_read(path, parts, {"video id": len(keys)}, [])
    return keys


def _bare_list(text: str, column: str | None) -> list[str] | None:
    """The ids, or None if this is a table with a header."""
    if text.lstrip()[:1] in ("[", "{") and not re.match(r"\s*\[[^\s\"'\d{\]]", text):
        listed = parsed_list(text)
        return listed if listed is not None and all(isinstance(item, str) for item in listed) else None
    lines = [line.strip() for line in text.splitlines() if line.strip(f" {DELIMITERS}")]
    for at, line in enumerate(lines[:MAX_LINES_ABOVE_HEADER]):
        cells = [cell.strip(' "') for cell in re.split(f"[{DELIMITERS}]", line[:10_000])]
        # Below other ids, `clip` is an id too. Below a title it is a header.
        is_first = len(cells) > 1 or all(re.search(r"[\s=#:]", above) for above in lines[:at])
        if is_first and any(cell == column or meaning(cell) == "video" for cell in cells):
            return None
    return [line.strip('"') for line in lines]
