"""Captions, questions and class labels from users' own files and from data sets as published."""

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal

from feint.config.tables import AS_FOUND, AnnotationConfig
from feint.data.annotations.ids import split_suffix, video_key
from feint.data.annotations.labels import label_captions, one_spelling
from feint.data.annotations.names import is_plural
from feint.data.annotations.parsing import Parsed, bad_rows, parse, say_what_was_read
from feint.data.annotations.roles import is_numeric
from feint.errors import InputError
from feint.records import Annotation, Clip, Question, Sample


@dataclass(frozen=True)
class BadRow:
    """A row that was left out, with what is known of it."""

    video: str
    split: str
    reason: str


@dataclass(frozen=True)
class Reading:
    annotations: list[Annotation]
    """One for each caption, in the file's order. A row without a caption has one whose caption is empty."""
    layout: str
    """The name of the published layout, or empty for a user's own."""
    bad_rows: list[BadRow]
    bad_share: float
    times: list[str]
    """The columns that the clips' times came from."""


def read(
    path: Path,
    settings: AnnotationConfig = AS_FOUND,
    want: Literal["caption", "label"] = "caption",
    max_bad_share: float | None = None,
) -> Reading:
    """Read a file or a folder, and say in one line on stderr what was read.

    Args:
        want: `label` takes the class labels of a table that has captions too.
        max_bad_share: The share of rows that may be left out for a fault, if not that of `settings`.
    """
    settings = settings.for_table(path)
    with _without_collection():
        parts = parse(path, settings, want)
        labels = [part.texts("label") for part in parts]
        names = one_spelling(filter(None, chain.from_iterable(chain.from_iterable(labels))))
        if is_numeric(list(names)):
            raise InputError(
                f"{path}: the classes are numbers, such as {next(iter(names))}, and a caption needs words. "
                f"Give the classes names, or choose their column with {settings.option('label')}."
            )
        classes = {label: (name, label_captions(name, settings.templates)) for label, name in names.items()}
        annotations = [
            row for pair in zip(parts, labels, strict=True) for row in _annotations(*pair, classes)
        ]
        share = settings.max_bad_share if max_bad_share is None else max_bad_share
        bad = bad_rows(parts, path, settings, share, adjustable=bool(max_bad_share))
        captioned = [row for row in annotations if row.caption]
        if not captioned:
            raise InputError(f"{path} holds no captions.")
        counts = {"clip": _count_clips(row.clip for row in captioned), "caption": len(captioned)}
    optional = {
        "question": sum(bool(row.counterfactuals) for row in captioned),
        "class": len(set(names.values())),
        "empty caption": len(annotations) - len(captioned),
    }
    say_what_was_read(path, parts, counts | {what: n for what, n in optional.items() if n}, bad)
    total = sum(len(part.table) + len(part.table.lost) for part in parts)
    rows = [BadRow("", "", fault) for part in parts for fault in part.table.lost]
    for part in parts:
        faults = sorted(part.table.faults.items())
        rows += [BadRow(part.videos[n], part.splits[n], f"{part.table.place(n)}: {why}") for n, why in faults]
    return Reading(annotations, parts[0].layout.name, rows, len(bad) / total, parts[0].time_columns)


def read_annotations(
    path: Path, settings: AnnotationConfig = AS_FOUND, want: Literal["caption", "label"] = "caption"
) -> list[Annotation]:
    return read(path, settings, want).annotations


@contextmanager
def _without_collection() -> Iterator[None]:
    """Millions of new objects, none in a cycle, would set off the garbage collector for most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _annotations(
    part: Parsed, labels: list[list[str]], classes: dict[str, tuple[str, tuple[str, ...]]]
) -> list[Annotation]:
    headers, faults = part.roles.get("caption", []), part.table.faults
    by_column = [part.listed(header) for header in sorted(headers, key=is_plural)]
    captions = by_column[0] if len(by_column) == 1 else _merged(by_column, len(part.table))
    counterfactuals, paraphrases, origins, aspects = map(
        part.texts, ("counterfactual", "paraphrase", "origin", "aspect")
    )
    found: list[Annotation] = []
    place, clip = None, Clip("")
    for row, here in enumerate(zip(part.videos, part.starts, part.ends, strict=True)):
        if row in faults:
            continue
        if here != place:
            place, clip = here, Clip(*here)
        texts, split, aspect = captions[row], part.splits[row], "".join(aspects[row][:1])
        own = [classes[label] for label in labels[row] if label] if labels[row] else ()
        label = own[0][0] if own else ""
        if counterfactuals[row] and (false := tuple(filter(None, counterfactuals[row]))):
            # Beside a list of all the clip's captions, a single one is the question's.
            true = next((texts[row] for texts in by_column if texts[row]), [])
            if len(true) != 1 or not true[0]:
                faults[row] = "a row with a counterfactual needs exactly one true caption"
                continue
            question = Annotation(clip, true[0], false, aspect, split, label)
            fitting = tuple(origins[row]) if len(origins[row]) == len(false) else ()
            found.append(
                replace(question, paraphrases=tuple(filter(None, paraphrases[row])), origins=fitting)
            )
            continue
        for name, templated in own:
            found += [Annotation(clip, text, (), aspect, split, name) for text in templated]
        for text in (texts + paraphrases[row] if paraphrases[row] else texts) or ([] if own else [""]):
            found.append(Annotation(clip, text, (), aspect, split, label))
    return found


def _merged(by_column: Sequence[list[list[str]]], rows: int) -> list[list[str]]:
    """Each row's captions. One that a later column repeats is kept there."""
    merged: list[list[str]] = [[]] * rows
    for column in by_column:
        pairs = zip(merged, column, strict=True)
        merged = [[text for text in earlier if text not in later] + later for earlier, later in pairs]
    return merged


def _count_clips(clips: Iterable[Clip]) -> int:
    places = {(clip.video, clip.start, clip.end) for clip in clips}
    videos = {video for video, _, _ in places}
    if len({video[-4:] if "." in video else "" for video in videos}) == 1:
        return len(places)
    names = _one_name_per_video(videos)
    return len({(names[video], start, end) for video, start, end in places})


def group_by_clip(annotations: Iterable[Annotation], keep_empty: bool = False) -> list[Sample]:
    """One sample per clip, in order of first mention. `a` and `a.mp4` name the same video."""
    with _without_collection():
        kept = [annotation for annotation in annotations if annotation.caption or keep_empty]
        names = _one_name_per_video(annotation.clip.video for annotation in kept)
        groups: dict[tuple[str, float | None, float | None], list[Annotation]] = defaultdict(list)
        for annotation in kept:
            clip = annotation.clip
            groups[names[clip.video], clip.start, clip.end].append(annotation)
        return [_sample(Clip(*place), group) for place, group in groups.items()]


def _sample(clip: Clip, group: list[Annotation]) -> Sample:
    splits = {a.split for a in group if a.split}
    if len(splits) > 1:
        raise InputError(f"{clip} is marked as both {' and '.join(sorted(splits))}. Give it one split.")
    questions = [
        Question(clip, a.caption, a.counterfactuals, a.aspect, paraphrases=a.paraphrases)
        for a in group
        if a.counterfactuals
    ]
    labels = {a.label: None for a in group if a.label}
    return Sample(clip, tuple([a.caption for a in group]), tuple(questions), "".join(splits), tuple(labels))


def _one_name_per_video(videos: Iterable[str]) -> dict[str, str]:
    spellings: dict[str, list[str]] = defaultdict(list)
    for video in dict.fromkeys(videos):
        spellings[video_key(video)].append(video)
    names: dict[str, str] = {}
    for group in spellings.values():
        distinct_files = len(group) > 1 and len({split_suffix(video)[1] for video in group} - {""}) > 1
        for video in group:
            names[video] = video if distinct_files else group[0]
    return names
