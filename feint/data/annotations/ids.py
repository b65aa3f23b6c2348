"""Video ids: the form in which two files' ids are compared, and lists of them."""

import re
import unicodedata
from pathlib import Path

from feint.data.annotations.tables import (
    DELIMITERS,
    MAX_LINES_ABOVE_HEADER,
    column_name,
    is_workbook,
    read_rows,
    read_text,
)
from feint.errors import InputError

VIDEO_COLUMNS = (
    "video",
    "video_id",
    "videoid",
    "video_name",
    "video_path",
    "clip",
    "path",
    "file",
    "filename",
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".ogv", ".ts", ".webm", ".wmv"}
)

_FEINT6K_FOLDER = re.compile(r"^(msrvtt|vatex)video/")
_VATEX_ID = re.compile(r"([\w-]{11})_(\d{6})_(\d{6})")


def split_suffix(video: str) -> tuple[str, str]:
    """An id without and with only its video extension, in lower case; `a.b` has none."""
    stem, dot, suffix = video.rpartition(".")
    suffix = dot + suffix.lower()
    return (stem, suffix) if suffix in VIDEO_SUFFIXES else (video, "")


def video_key(video: str) -> str:
    """An id without what varies between files: extension, Feint6K's folder, slashes and accents' encoding."""
    plain = (
        unicodedata.normalize("NFC", video)
        .replace("\\", "/")
        .replace("\N{NO-BREAK SPACE}", " ")
        .removeprefix("./")
    )
    return _FEINT6K_FOLDER.sub("", split_suffix(plain)[0])


def vatex_source(video: str) -> tuple[str, float, float] | None:
    """For a VATEX id, the YouTube id that it was cut from and its start and end in seconds."""
    match = _VATEX_ID.fullmatch(video_key(video))
    return (match[1], float(match[2]), float(match[3])) if match else None


def read_ids(path: Path) -> set[str]:
    """The keys of the videos in a table with a video column, or in a bare list with one id a line."""
    ids = None if is_workbook(path) else _bare_list(read_text(path))
    if ids is None:
        ids = [row.text(*VIDEO_COLUMNS) for row in read_rows(path, VIDEO_COLUMNS)]
    if not any(ids):
        raise InputError(f"{path} lists no video ids.")
    return {video_key(video.strip('"')) for video in ids if video}


def _bare_list(text: str) -> list[str] | None:
    """The lines, or None if they are JSON or a table with a header."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    cells = re.split(f"[{DELIMITERS}]", ",".join(lines[:MAX_LINES_ABOVE_HEADER]))
    has_header = any(column_name(cell.strip(' "')) in VIDEO_COLUMNS for cell in cells)
    return None if has_header or cells[0].startswith(("[", "{")) else lines
