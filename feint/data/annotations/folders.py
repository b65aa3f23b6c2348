"""Folders that hold their own annotations: class folders, or a text or subtitle file beside each video."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from feint.config.data import METADATA_FILES, VIDEO_SUFFIXES
from feint.data.annotations.column_names import SPLITS, meaning
from feint.data.annotations.columnar import Table
from feint.data.annotations.formats import subtitles
from feint.data.annotations.roles import Wanted
from feint.data.annotations.tables import read_table, read_text
from feint.errors import InputError
from feint.files import files_below

CAPTION_SUFFIXES = (".txt", *subtitles.SUFFIXES)
CLASS_FOLDERS, SIDECARS, VIDEOFOLDER = FORMATS = ("class-folders", "sidecars", "videofolder")

# As Audacity and ELAN export their labels.
_TIMED_LINE = re.compile(r"(\d[\d:.,]*)(?:\s*[-,;]\s*|\s+)(\d[\d:.,]*)[\s,;:]+(\S.*)")


def metadata_files(root: Path) -> list[Path]:
    """Those of a Hugging Face videofolder: one at the top, or one for each split."""
    for pattern in ("", "*/", "*/*/"):
        if found := sorted(path for name in METADATA_FILES for path in root.glob(pattern + name)):
            return list({path.parent: path for path in found}.values())
    return []


def split_of(folders: tuple[str, ...]) -> str:
    """That which the first of these folders is named after."""
    return SPLITS.get(folders[0].lower(), "") if folders else ""


def folder_table(root: Path, wanted: Wanted, format: str | None) -> tuple[Table, str]:
    """The table, and what to call this kind of folder."""
    videos = list(files_below(root, VIDEO_SUFFIXES))
    if not videos and wanted == "caption":
        texts = files_below(root, CAPTION_SUFFIXES)
        # Their videos lie elsewhere, and may have any suffix.
        if sidecars := _sidecars([path.with_name(subtitles.subtitled_video(path)) for path in texts]):
            return _of_sidecars(root, list(sidecars), sidecars), "a text file for each video"
    if not videos:
        raise InputError(f"{root} holds no videos and no .tar files. Name a table, or a folder of videos.")
    sidecars = {} if wanted == "label" or format == CLASS_FOLDERS else _sidecars(videos)
    if format == SIDECARS or 2 * len(sidecars) >= len(videos):
        return _of_sidecars(root, videos, sidecars), "a text file beside each video"
    if all(video.parent == root for video in videos):
        raise InputError(
            f"{root}: {videos[0].name} has no class and no caption. Sort the videos into a subfolder for "
            "each class, put a .txt, .srt or .vtt beside each, or list them in a table."
        )
    return _of_classes(root, videos), "class folders"


def _of_classes(root: Path, videos: list[Path]) -> Table:
    paths = [video.relative_to(root) for video in videos]
    is_split = all(split_of(path.parts[:-1]) for path in paths if len(path.parts) > 1)
    records, faults = [], {}
    for row, path in enumerate(paths):
        classes = path.parts[is_split:-1]
        records.append({"video": path.as_posix(), "label": "".join(classes[:1])})
        records[-1] |= {"split": split_of(path.parts[:-1])} if is_split else {}
        if not classes:
            faults[row] = "it has no class. Move it into a subfolder named after its class"
    table = Table.of_records(str(root), records, [str(path) for path in paths], "video")
    table.faults = faults
    return table


def _sidecars(videos: list[Path]) -> dict[Path, Path]:
    """Each video's caption file: subtitles before text, and English before another language."""
    beside: dict[Path, list[Path]] = defaultdict(list)
    for folder in dict.fromkeys(video.parent for video in videos):
        for path in sorted(folder.iterdir()):
            if path.suffix.lower() in CAPTION_SUFFIXES:
                for stem in {path.stem, subtitles.subtitled_video(path)}:
                    beside[folder / stem].append(path)

    def rank(path: Path) -> tuple[bool, bool]:
        language = path.stem.removeprefix(subtitles.subtitled_video(path))
        return path.suffix.lower() == ".txt", not language.startswith(".en") and bool(language)

    found = {video: beside.get(video) or beside.get(video.with_suffix("")) for video in videos}
    return {video: min(paths, key=rank) for video, paths in found.items() if paths}


def _of_sidecars(root: Path, videos: list[Path], sidecars: dict[Path, Path]) -> Table:
    records: list[dict[str, Any]] = []
    places, lost = [], []
    for video in videos:
        path = video.relative_to(root)
        try:
            rows = _captions(sidecars[video]) if video in sidecars else []
        except InputError as error:
            lost.append(str(error).removesuffix("."))
            continue
        own = {"video": path.as_posix()} | ({"split": split} if (split := split_of(path.parts[:-1])) else {})
        records += [row | own for row in rows or [{"caption": ""}]]
        places += [str(sidecars.get(video, video).relative_to(root))] * max(1, len(rows))
    table = Table.of_records(str(root), records, places, "file")
    table.lost = lost
    return table


def _captions(path: Path) -> list[dict[str, Any]]:
    if path.suffix.lower() in subtitles.SUFFIXES:
        cues = read_table(path, meaning)
        for fault in cues.bad_rows():
            raise InputError(fault)
        return [dict(zip(cues.columns, row, strict=True)) for row in zip(*cues.columns.values(), strict=True)]
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    timed = [match for line in lines if (match := _TIMED_LINE.fullmatch(line))]
    if 2 * len(timed) <= len(lines):
        return [{"caption": [line]} for line in lines]
    if len(timed) < len(lines):
        raise InputError(f"{path}: some lines begin with a start and an end, and some do not.")
    return [{"start": match[1], "end": match[2], "caption": [match[3]]} for match in timed]
