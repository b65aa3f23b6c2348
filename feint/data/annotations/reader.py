"""Captions and questions from users' own files and from benchmarks as published."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from feint.config.tables import AS_FOUND, AnnotationConfig
from feint.data.annotations.ids import VIDEO_COLUMNS, split_suffix, video_key
from feint.data.annotations.labels import label_captions, one_label_per_class
from feint.data.annotations.tables import Row, read_rows, record_row
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.records import Annotation, Clip, Question, Sample

MAX_CAPTION_CHARACTERS = 100_000
FEINT6K_ROWS = 6

CAPTION_COLUMNS = ("caption", "sentence", "captions", "encap")
START_COLUMNS = ("start", "start_time", "start_seconds", "start_timestamp")
END_COLUMNS = ("end", "end_time", "end_seconds", "stop", "stop_timestamp")
SPLITS = {
    "": "",
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}

_COLUMNS = (
    "video",
    "caption",
    *VIDEO_COLUMNS,
    *CAPTION_COLUMNS,
    *START_COLUMNS,
    *END_COLUMNS,
    "counterfactual",
)
_COUNTERFACTUAL_COLUMN = re.compile(r"counterfactual(s|_?\d+)?")


def read_annotations(path: Path, settings: AnnotationConfig = AS_FOUND) -> list[Annotation]:
    """One annotation per caption, in the file's order. The columns tell which layout it is."""
    if path.is_dir():
        return _captioned(_class_folders(path), settings)
    rows = read_rows(path, _COLUMNS)
    first = next(rows, None)
    if first is None:
        raise InputError(f"{path} holds no captions.")
    rows = chain([first], rows)
    if "sentences" in first.values:
        annotations = list(_msrvtt(first, path))
    elif "ending0" in first.values:
        annotations = [_multiple_choice(row) for row in rows]
    elif not first.values.keys() & set(CAPTION_COLUMNS) and first.values.keys() & {"label", "class"}:
        labelled = [Annotation(_clip(r), "", split=_split(r), label=r.text("label", "class")) for r in rows]
        annotations = _captioned(labelled, settings)
    elif {"video_id", "sentence"} <= first.values.keys() and "counterfactual" not in first.values:
        annotations = _sentences(list(rows), path)
    else:
        annotations = [annotation for row in rows for annotation in _own(row)]
    if not any(annotation.caption for annotation in annotations):
        raise InputError(f"{path} holds no captions.")
    return annotations


def group_by_clip(annotations: Iterable[Annotation], keep_empty: bool = False) -> list[Sample]:
    """One sample per clip, in order of first mention. `a` and `a.mp4` name the same video."""
    kept = [annotation for annotation in annotations if annotation.caption or keep_empty]
    names = _one_name_per_video(annotation.clip.video for annotation in kept)
    groups: dict[Clip, list[Annotation]] = defaultdict(list)
    for annotation in kept:
        groups[replace(annotation.clip, video=names[annotation.clip.video])].append(annotation)
    samples = []
    for clip, group in groups.items():
        splits = {annotation.split for annotation in group} - {""}
        if len(splits) > 1:
            raise InputError(f"{clip} is marked as both {' and '.join(sorted(splits))}. Give it one split.")
        questions = (
            Question(clip, a.caption, a.counterfactuals, a.aspect) for a in group if a.counterfactuals
        )
        labels = tuple(dict.fromkeys(a.label for a in group if a.label))
        samples.append(
            Sample(clip, tuple(a.caption for a in group), tuple(questions), "".join(splits), labels)
        )
    return samples


def _class_folders(root: Path) -> list[Annotation]:
    labelled = []
    for path in VideoFolder(root).videos():
        *folders, _ = (video := path.relative_to(root)).parts
        split = SPLITS[folders.pop(0).lower()] if len(folders) > 1 and folders[0].lower() in SPLITS else ""
        if not folders:
            raise InputError(f"{path} has no class. Move it into a subfolder named after its class.")
        labelled.append(Annotation(Clip(video.as_posix()), "", split=split, label=folders[0]))
    if not labelled:
        raise InputError(f"{root} holds no videos and no .tar files.")
    return labelled


def _captioned(labelled: list[Annotation], settings: AnnotationConfig) -> list[Annotation]:
    names = one_label_per_class(row.label for row in labelled)
    return [
        replace(row, caption=caption, label=names[row.label])
        for row in labelled
        for caption in (label_captions(row.label, settings.templates) if row.label else [""])
    ]


def _one_name_per_video(videos: Iterable[str]) -> dict[str, str]:
    spellings: dict[str, list[str]] = defaultdict(list)
    for video in dict.fromkeys(videos):
        spellings[video_key(video)].append(video)
    names: dict[str, str] = {}
    for group in spellings.values():
        distinct_files = len({split_suffix(video)[1] for video in group} - {""}) > 1
        names |= {video: video if distinct_files else group[0] for video in group}
    return names


def _require(row: Row, columns: Sequence[str]) -> None:
    if not any(name in row.values for name in columns):
        raise InputError(
            f"{row.place}: there is no {columns[0]} column. Found: {', '.join(row.values)[:300]}."
        )


def _clip(row: Row) -> Clip:
    _require(row, VIDEO_COLUMNS)
    video = row.text(*VIDEO_COLUMNS)
    if not video:
        raise InputError(f"{row.place}: the video is empty. Name one, or remove the row.")
    start, end = row.seconds(*START_COLUMNS), row.seconds(*END_COLUMNS)
    if end is not None and end <= (start or 0):
        raise InputError(
            f"{row.place}: the clip ends at {end:g} s, which is not after its start at {start or 0:g} s."
        )
    return Clip(video, start, end)


def _split(row: Row) -> str:
    split = row.text("split")
    if split.lower() not in SPLITS:
        raise InputError(
            f"{row.place}: split is {split!r}. Write train, validation or test, or leave it empty."
        )
    return SPLITS[split.lower()]


def _texts(row: Row, name: str) -> list[str]:
    """A cell that holds one text or a list, which in a table is written as JSON or by pandas."""
    value = row.values.get(name)
    if (
        isinstance(value, str)
        and name != "caption"
        and re.fullmatch(r"""\s*\[(["'].*)?\]\s*""", value, re.DOTALL)
    ):
        try:
            value = ast.literal_eval(value.strip())
        except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
            raise InputError(
                f'{row.place}: {name} looks like a list, but is not one like ["a", "b"].'
            ) from error
    texts = [
        Row(row.place, {name: item}).text(name) for item in (value if isinstance(value, list) else [value])
    ]
    if any(len(text) > MAX_CAPTION_CHARACTERS for text in texts):
        raise InputError(f"{row.place}: {name} is longer than {MAX_CAPTION_CHARACTERS:,} characters.")
    return [text.replace("\N{NO-BREAK SPACE}", " ") for text in texts]


def _own(row: Row) -> list[Annotation]:
    clip = _clip(row)
    _require(row, CAPTION_COLUMNS)
    single, listed = (
        [text for name in names if row.values.get(name) for text in _texts(row, name)]
        for names in (CAPTION_COLUMNS[:2], CAPTION_COLUMNS[2:])
    )
    counterfactuals = tuple(
        text
        for name in row.values
        if _COUNTERFACTUAL_COLUMN.fullmatch(name)
        for text in _texts(row, name)
        if text
    )
    if counterfactuals:
        captions = single or listed
        if len(captions) != 1 or not captions[0]:
            raise InputError(f"{row.place}: a row with a counterfactual needs exactly one true caption.")
    else:
        captions = [text for text in single if text not in listed] + listed
    return [
        Annotation(clip, text, counterfactuals, row.text("aspect"), _split(row)) for text in captions or [""]
    ]


def _msrvtt(document: Row, path: Path) -> Iterator[Annotation]:
    """MSRVTT_data.json. Its times refer to the YouTube source, and the published clips are already cut."""
    records = {name: document.values.get(name, []) for name in ("videos", "sentences")}
    if not all(isinstance(listed, list) for listed in records.values()):
        raise InputError(f"{path}: an MSR-VTT file holds `videos` and `sentences` as lists.")
    videos = (record_row(f"{path}, videos[{n}]", record) for n, record in enumerate(records["videos"]))
    splits = {row.text("video_id"): _split(row) for row in videos}
    for number, record in enumerate(records["sentences"]):
        for annotation in _own(record_row(f"{path}, sentences[{number}]", record)):
            yield replace(annotation, split=splits.get(annotation.clip.video, ""))


def _multiple_choice(row: Row) -> Annotation:
    """A contrast set: `ending0`, `ending1`, ... and the number of the true one under `label`."""
    _require(row, ["label"])
    endings = {
        name.removeprefix("ending"): row.text(name) for name in row.values if name.startswith("ending")
    }
    caption = endings.pop(row.text("label"), "")
    if not caption:
        raise InputError(
            f"{row.place}: label is {row.text('label')!r}, which is not the number of an ending."
        )
    return Annotation(_clip(row), caption, tuple(filter(None, endings.values())))


def _sentences(rows: list[Row], path: Path) -> list[Annotation]:
    """MSR-VTT 1k-A and Feint6K share their columns; Feint6K has six rows a question, the true one first."""
    blocks = [rows[first : first + FEINT6K_ROWS] for first in range(0, len(rows), FEINT6K_ROWS)]
    one_video_each = all(
        row.text("video_id") in ("", block[0].text("video_id")) for block in blocks for row in block
    )
    if "feint6k" not in path.name.lower() and not (one_video_each and len(rows) >= FEINT6K_ROWS):
        return [annotation for row in rows for annotation in _own(row)]
    if len(blocks[-1]) < FEINT6K_ROWS:
        raise InputError(
            f"{blocks[-1][0].place}: a Feint6K question has {FEINT6K_ROWS} rows, but the last has "
            f"{len(blocks[-1])}. If these are plain captions, name the column caption."
        )
    for row in rows:
        if not row.text("sentence"):
            raise InputError(f"{row.place}: the sentence is empty, but a Feint6K question needs all six.")
    return [
        Annotation(_clip(true), true.text("sentence"), tuple(row.text("sentence") for row in false))
        for true, *false in blocks
    ]
