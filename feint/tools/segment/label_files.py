"""Segment labels from tables (one's own, EPIC-KITCHENS, predictions) and from a label for each frame."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from feint.config.annotations import PLAIN_TABLE, TableConfig
from feint.data.annotations.column_names import time_role
from feint.data.annotations.id_lists import read_ids
from feint.data.annotations.ids import split_suffix, video_key
from feint.data.annotations.label_rows import read_segment_rows
from feint.data.annotations.labels import one_spelling
from feint.data.annotations.tables import TABLE_SUFFIXES, read_text
from feint.errors import InputError, suggestion
from feint.progress import note, printable
from feint.tools.labelled import held_out_furthest
from feint.tools.segment.segments import BACKGROUND, Segment
from feint.tools.spreadsheet import from_cell

FPS_ADVICE = "Pass --fps, the frames a second: 15 for Breakfast and GTEA, 30 for 50Salads."

_OWN_SUFFIX = re.compile(r"\.(txt|npy)$", re.IGNORECASE)
_NOT_LABELS = (".vtt", ".png", ".npy", ".md", ".bundle")


@dataclass
class Labels:
    """What one file says of one video."""

    video: str
    place: str
    segments: list[Segment] = field(default_factory=list)
    in_frames: bool = False
    """Whether times count frames and not seconds."""
    group: str = ""
    named_by_file: bool = False
    split: str = ""

    @property
    def end(self) -> float:
        return max(segment.end for segment in self.segments)

    def in_seconds(self, fps: float | None) -> "Labels":
        if not self.in_frames:
            return self
        if not fps:
            raise InputError(f"{self.place} holds a label for each frame, and no times. {FPS_ADVICE}")
        timed = [replace(run, start=run.start / fps, end=run.end / fps) for run in self.segments]
        return replace(self, segments=timed, in_frames=False)


def name_key(name: str) -> str:
    """The form in which the names of videos, feature files and label files are compared."""
    return video_key(_OWN_SUFFIX.sub("", name))


def read_labels(
    source: Path,
    label_column: str | None = None,
    known: Iterable[str] = (),
    reading: TableConfig = PLAIN_TABLE,
) -> dict[str, Labels]:
    """Each video's labels by `name_key`, from a file or a folder of them, spelt as `known` ones are."""
    if (source / "groundTruth").is_dir():
        source = source / "groundTruth"
    files = [source]
    if source.is_dir():
        files = [
            path
            for path in sorted(source.rglob("[!.]*"))
            if path.is_file()
            and path.name != "mapping.txt"
            and not split_suffix(path.name)[1]  # a video
            and path.suffix.lower() not in _NOT_LABELS
        ]
    if label_column:
        reading = replace(reading, columns=replace(reading.columns, label=label_column))
    named = {path: path.relative_to(source).as_posix() if source.is_dir() else path.name for path in files}
    tables = {
        path: name.removesuffix(path.suffix) for path, name in named.items() if _is_table(path, reading)
    }
    by_frame = [_of_frames(path, name) for path, name in named.items() if path not in tables]
    if by_frame:
        counts = f"{len(by_frame):,} files, {sum(len(one.segments) for one in by_frame):,} segments"
        note(printable(f"{source}: a label for each frame; {counts}"))
    found: dict[str, Labels] = {}
    for labels in [*by_frame, *(_of_tables(source, tables, reading) if tables else [])]:
        if (first := found.setdefault(name_key(labels.video), labels)) is not labels:
            raise InputError(f"{labels.place}: {first.place} labels {labels.video} too. Keep one of them.")
    if not found:
        raise InputError(
            f"{source} holds no labels. Give video,start,end,label rows or a label for each frame."
        )
    names = one_spelling((run.label for one in found.values() for run in one.segments), [BACKGROUND, *known])
    groups = one_spelling(one.group for one in found.values())
    for one in found.values():
        one.segments, one.group = (
            [replace(run, label=names[run.label]) for run in one.segments],
            groups[one.group],
        )
    return found


def listed_videos(ids: Path, known: Collection[str]) -> set[str]:
    """The keys in a list of videos, such as a `.bundle` file, all of which must be known."""
    listed = sorted({name_key(name) for name in read_ids(ids)})
    found = matching_keys(listed, known)
    for key in (key for key in listed if key not in found):
        raise InputError(
            f"{ids} lists {key}, which fits no one labelled video. {suggestion(key, list(known)[:50])}"
        )
    return set(found.values())


def matching_keys(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each name, the equal known key, or else the only one that differs in case or leading folders."""
    by_file = defaultdict(list)
    for key in known:
        by_file[key.rpartition("/")[2].casefold()].append(key)
    found = {}
    for name in names:
        fitting = [
            key
            for key in by_file[name.rpartition("/")[2].casefold()]
            if all(
                a == b for a, b in zip(*(k.casefold().split("/")[::-1] for k in (key, name)), strict=False)
            )
        ]
        if name in known or len(fitting) == 1:
            found[name] = name if name in known else fitting[0]
    return found


def mark_listed(labels: Mapping[str, Labels], lists: Mapping[str, Path | None]) -> None:
    """Put the videos in each split's list of ids, if it has one, into that split."""
    listed = {side: listed_videos(ids, labels) for side, ids in lists.items() if ids}
    for side, keys in listed.items():
        for key in sorted(keys):
            if sum(key in others for others in listed.values()) > 1:
                raise InputError(f"{' and '.join(map(str, lists.values()))} both list {key}. Keep it in one.")
            labels[key].split = side


def _is_table(path: Path, reading: TableConfig) -> bool:
    if path.suffix.lower() in TABLE_SUFFIXES or {"start", "end", "times"} & reading.columns.given().keys():
        return True
    cells = re.split("[,;\t|]", read_text(path).partition("\n")[0][:10_000])
    return len(cells) > 1 and any(map(time_role, cells))


def _of_tables(source: Path, tables: Mapping[Path, str], reading: TableConfig) -> list[Labels]:
    videos: dict[tuple[Path, str], Labels] = {}
    for row in read_segment_rows(source, tables, reading):
        assert row.clip.start is not None and row.clip.end is not None
        video = from_cell(row.clip.video)
        fresh = Labels(video, row.place, group=row.group, named_by_file=video == tables[row.file])
        one = videos.setdefault((row.file, name_key(video)), fresh)
        one.segments.append(Segment(row.clip.start, row.clip.end, from_cell(row.label), place=row.place))
        one.split = held_out_furthest(one.split, row.split)
    return list(videos.values())


def _of_frames(path: Path, name: str) -> Labels:
    runs = list(_frame_runs(path, read_text(path)))
    return Labels(_OWN_SUFFIX.sub("", name), str(path), runs, in_frames=True, named_by_file=True)


def _frame_runs(path: Path, text: str) -> Iterator[Segment]:
    lines = text.rstrip().splitlines()
    has_header = text.startswith("#")
    lines = lines[has_header:]
    one_line = len(lines) == 1
    labels = lines[0].split() if one_line else [line.strip() for line in lines]
    if not labels:
        raise InputError(f"{path} holds no labels. Write one label a line, a line for each frame.")
    start = 0
    for label, run in groupby(labels):
        place = f"{path}, frame {start + 1}" if one_line else f"{path}, line {start + 1 + has_header}"
        if not label:
            raise InputError(f"{place} is empty. Write background for a frame with no label.")
        yield Segment(start, start := start + len(list(run)), label, place=place)
