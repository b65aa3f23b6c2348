"""Video ids: the form in which two files' ids are compared."""

import re
import unicodedata
from pathlib import Path

from feint.config.data import VIDEO_SUFFIXES
from feint.config.tables import AS_FOUND, TableConfig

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


def youtube_id(key: str) -> str | None:
    """For an ActivityNet id, the name under which its video is downloaded."""
    return key[2:] if re.fullmatch(r"v_[\w-]{11}", key) else None


def read_ids(path: Path, settings: TableConfig = AS_FOUND) -> set[str]:
    from feint.data.annotations.id_lists import read_ids

    return read_ids(path, settings)
