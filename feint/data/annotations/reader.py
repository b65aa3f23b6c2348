"""Captions, questions and class labels from users' own files and from data sets as published."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, repeat
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Literal

from feint.config.annotations import AS_FOUND, AnnotationConfig
from feint.data.annotations.bulk import records, without_collection
from feint.data.annotations.cells import single_texts
from feint.data.annotations.clip_tables import Parsed, bad_rows, parse, say_what_was_read
from feint.data.annotations.column_names import is_plural
from feint.data.annotations.ids import one_name_per_video
from feint.data.annotations.labels import label_captions, one_spelling
from feint.data.annotations.roles import is_numeric
from feint.errors import InputError
from feint.records import Annotation, Clip, Question, Sample

_CAPTION = attrgetter("caption")
_VIDEO = attrgetter("clip.video")
_PLACE = attrgetter("clip.video", "clip.start", "clip.end")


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
    with without_collection():
        parts = parse(path, settings, want)
        labels = [part.texts("label") for part in parts]
        names = one_spelling(filter(None, chain.from_iterable(chain.from_iterable(labels))))
        if is_numeric(list(names)):
            raise InputError(
                f"{path}: the classes are numbers, such as {next(iter(names))}, and a caption needs words. "
                f"Give the classes names, or choose their column with {settings.option('label')}."
            )
        classes = {label: (name, label_captions(name, settings.templates)) for label, name in names.items()}
        annotations = list(chain.from_iterable(map(_annotations, parts, labels, repeat(classes))))
        share = settings.max_bad_share if max_bad_share is None else max_bad_share
        bad = bad_rows(parts, path, settings, share, adjustable=bool(max_bad_share))
        captioned = list(filter(_CAPTION, annotations))
        if not captioned:
            raise InputError(f"{path} holds no captions.")
        counts = {"clip": len(set(_places(captioned))), "caption": len(captioned)}
    optional = {
        "question": sum(map(bool, map(attrgetter("counterfactuals"), captioned))),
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


def _annotations(
    part: Parsed, labels: list[list[str]], classes: dict[str, tuple[str, tuple[str, ...]]]
) -> list[Annotation]:
    headers, faults = part.roles.get("caption", []), part.table.faults
    clips = records(Clip, len(part.table), video=part.videos, start=part.starts, end=part.ends)
    is_plain = len(headers) == 1 and not part.roles.keys() & {
        "label",
        "counterfactual",
        "paraphrase",
        "aspect",
    }
    if is_plain and not is_plural(headers[0]) and (single := single_texts(part.table[headers[0]])):
        found = records(Annotation, len(clips), clip=clips, caption=single, split=part.splits)
        return [annotation for row, annotation in enumerate(found) if row not in faults] if faults else found
    by_column = [part.listed(header) for header in sorted(headers, key=is_plural)]
    captions = by_column[0] if len(by_column) == 1 else _merged(by_column, len(part.table))
    counterfactuals, paraphrases, origins, aspects = map(
        part.texts, ("counterfactual", "paraphrase", "origin", "aspect")
    )
    # Beside a list of all the clip's captions, a single one is the question's.
    true = by_column[0] if by_column else captions
    rows: list[tuple[Clip, str, tuple[str, ...], str, str, str, tuple[str, ...], tuple[str, ...]]] = []
    for row, clip in enumerate(clips):
        if row in faults:
            continue
        texts, split, aspect = captions[row], part.splits[row], aspects[row][0] if aspects[row] else ""
        own = [classes[label] for label in labels[row] if label] if labels[row] else ()
        label = own[0][0] if own else ""
        if counterfactuals[row] and (false := tuple(filter(None, counterfactuals[row]))):
            if len(texts := true[row] or texts) != 1 or not texts[0]:
                faults[row] = "a row with a counterfactual needs exactly one true caption"
                continue
            reworded = tuple(filter(None, paraphrases[row]))
            fitting = tuple(origins[row]) if len(origins[row]) == len(false) else ()
            rows.append((clip, texts[0], false, aspect, split, label, reworded, fitting))
            continue
        for name, templated in own:
            rows += [(clip, text, (), aspect, split, name, (), ()) for text in templated]
        for text in (texts + paraphrases[row] if paraphrases[row] else texts) or ([] if own else [""]):
            rows.append((clip, text, (), aspect, split, label, (), ()))
    order = ("clip", "caption", "counterfactuals", "aspect", "split", "label", "paraphrases", "origins")
    return records(
        Annotation, len(rows), **{name: map(itemgetter(at), rows) for at, name in enumerate(order)}
    )


def _merged(by_column: Sequence[list[list[str]]], rows: int) -> list[list[str]]:
    """Each row's captions. One that a later column repeats is kept there."""
    merged: list[list[str]] = [[]] * rows
    for column in by_column:
        pairs = zip(merged, column, strict=True)
        merged = [[*filterfalse(set(later).__contains__, earlier), *later] for earlier, later in pairs]
    return merged


def _places(annotations: Sequence[Annotation]) -> Iterator[tuple[str, float | None, float | None]]:
    """Equal for annotations of one clip."""
    places = map(_PLACE, annotations)
    if renamed := one_name_per_video(map(_VIDEO, annotations)):
        return ((renamed.get(video, video), start, end) for video, start, end in places)
    return places


def group_by_clip(annotations: Iterable[Annotation], keep_empty: bool = False) -> list[Sample]:
    """One sample per clip, in order of first mention. `a` and `a.mp4` name the same video."""
    with without_collection():
        kept = list(annotations if keep_empty else filter(_CAPTION, annotations))
        groups: dict[tuple[str, float | None, float | None], list[Annotation]] = defaultdict(list)
        for place, annotation in zip(_places(kept), kept, strict=True):
            groups[place].append(annotation)
        if any(any(map(attrgetter(name), kept)) for name in ("counterfactuals", "label")):
            return [_sample(Clip(*place), group) for place, group in groups.items()]
        # The first row of each clip may spell its video otherwise than the first row of that video.
        clips = [g[0].clip if g[0].clip.video == place[0] else Clip(*place) for place, g in groups.items()]
        splits = map(_split, clips, groups.values()) if any(map(attrgetter("split"), kept)) else repeat("")
        captions = [tuple(map(_CAPTION, group)) for group in groups.values()]
        return records(Sample, len(clips), clip=clips, captions=captions, split=splits)


def _split(clip: Clip, group: list[Annotation]) -> str:
    splits = {a.split for a in group if a.split}
    if len(splits) > 1:
        raise InputError(f"{clip} is marked as both {' and '.join(sorted(splits))}. Give it one split.")
    return "".join(splits)


def _sample(clip: Clip, group: list[Annotation]) -> Sample:
    questions = [
        Question(clip, a.caption, a.counterfactuals, a.aspect, paraphrases=a.paraphrases)
        for a in group
        if a.counterfactuals
    ]
    labels = {a.label: None for a in group if a.label}
    return Sample(clip, tuple(map(_CAPTION, group)), tuple(questions), _split(clip, group), tuple(labels))
