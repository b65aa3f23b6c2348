"""Segment labels from tables (one's own, EPIC-KITCHENS, predictions) and from a label for each frame."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from feint.data.annotations.ids import VIDEO_COLUMNS, read_ids, split_suffix, video_key
from feint.data.annotations.reader import END_COLUMNS, START_COLUMNS
from feint.data.annotations.tables import TABLE_SUFFIXES, Row, column_name, read_rows, read_text
from feint.errors import InputError, suggestion
from feint.tools.labelled import GROUP_COLUMNS, LABEL_COLUMNS
from feint.tools.segment.segments import BACKGROUND, Segment
from feint.tools.spelling import one_spelling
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
    source: Path, label_column: str | None = None, known: Iterable[str] = ()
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
    found: dict[str, Labels] = {}
    for path in files:
        name = path.relative_to(source).as_posix() if source.is_dir() else path.name
        for labels in _read_file(path, name, label_column):
            if (first := found.setdefault(name_key(labels.video), labels)) is not labels:
                raise InputError(
                    f"{labels.place}: {first.place} labels {labels.video} too. Keep one of them."
                )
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


def _read_file(path: Path, name: str, label_column: str | None) -> list[Labels]:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        text = read_text(path)
        if not {column_name(cell) for cell in re.split("[,;\t|]", text.partition("\n")[0])[1:]} & {
            *END_COLUMNS
        }:
            runs = list(_frame_runs(path, text))
            return [Labels(_OWN_SUFFIX.sub("", name), str(path), runs, in_frames=True, named_by_file=True)]
    # EPIC-KITCHENS has no label column, and is read by its verbs.
    columns = (column_name(label_column),) if label_column else (*LABEL_COLUMNS, "verb")
    videos: dict[str, Labels] = {}
    for row in read_rows(path, ("start", "end", *columns, *START_COLUMNS, *END_COLUMNS, *VIDEO_COLUMNS)):
        named = any(column in row.values for column in VIDEO_COLUMNS)
        video = from_cell(row.text(*VIDEO_COLUMNS)) if named else name.removesuffix(path.suffix)
        if not video:
            raise InputError(f"{row.place}: the video is missing. Fill it in.")
        fresh = Labels(video, row.place, group=row.text(*GROUP_COLUMNS), named_by_file=not named)
        videos.setdefault(name_key(video), fresh).segments.append(_segment(row, columns))
    return list(videos.values())


def _segment(row: Row, label_columns: tuple[str, ...]) -> Segment:
    start, end = row.seconds(*START_COLUMNS), row.seconds(*END_COLUMNS)
    column = next((name for name in label_columns if name in row.values), None)
    if column is None:
        raise InputError(
            f"{row.place}: no column is named {label_columns[0]}. Name one with --label-column. "
            f"{suggestion(label_columns[0], row.values)}"
        )
    label = from_cell(row.text(column))
    if start is None or end is None or not label:
        missing = "start" if start is None else "end" if end is None else "label"
        raise InputError(
            f"{row.place}: the {missing} is missing. Every row needs a start, an end and a label."
        )
    if end <= start:
        raise InputError(
            f"{row.place}: it ends at {end:g} s, which is not after its start at {start:g} s. Correct it."
        )
    return Segment(start, end, label, place=row.place)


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
