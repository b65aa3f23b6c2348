"""Video ids: the form in which two files' ids are compared."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from feint.config.data import VIDEO_SUFFIXES

_FEINT6K_FOLDER = re.compile(r"^(msrvtt|vatex)video/")
_YOUTUBE_CUT = re.compile(r"([\w-]{11})_(\d{6})_(\d{6})")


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


def one_name_per_video(videos: Iterable[str]) -> dict[str, str]:
    """For each id that spells an earlier one otherwise, that one. `a.mp4` and `a.mov` stay two videos."""
    distinct = list(dict.fromkeys(videos))
    joined = "\n" + "\n".join(distinct) + "\n"
    suffix = split_suffix(distinct[0])[1] if distinct else ""
    is_uniform = joined.count(f"{suffix}\n") == len(distinct) if suffix else "." not in joined
    if is_uniform and joined.isascii() and not any(odd in joined for odd in ("\\", "\n./", "video/")):
        return {}  # as nearly always, and then there is no need for a million keys
    spellings: dict[str, list[str]] = defaultdict(list)
    for video in distinct:
        spellings[video_key(video)].append(video)
    several = (group for group in spellings.values() if len(group) > 1)
    one_file = (group for group in several if len({split_suffix(video)[1] for video in group} - {""}) < 2)
    return {video: group[0] for group in one_file for video in group[1:]}


def youtube_cut(video: str) -> tuple[str, float, float] | None:
    """For an id of the form YOUTUBE_START_END, as in VATEX and Kinetics, those three; times are seconds."""
    match = _YOUTUBE_CUT.fullmatch(video_key(video))
    return (match[1], float(match[2]), float(match[3])) if match else None


def youtube_id(key: str) -> str | None:
    """For an ActivityNet id, the name under which its video is downloaded."""
    return key[2:] if re.fullmatch(r"v_[\w-]{11}", key) else None
