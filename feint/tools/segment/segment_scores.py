"""Segmental F1, edit score and frame accuracy, as the field has computed them since MS-TCN."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from feint.tools.segment.segments import BACKGROUND, Segment

OVERLAPS = (0.1, 0.25, 0.3, 0.5)
_ROUNDING = 1e-9  # decimal times such as 0.1 and 0.3 must not miss a threshold that they meet exactly

Runs = Sequence[Segment]


def score(videos: Iterable[tuple[Runs, Runs]], background: Collection[str] = (BACKGROUND,)) -> dict[str, Any]:
    """Figures in percent for the flattened (truth, prediction) of each video.

    Counts and time are pooled over the videos, and the edit score is their mean. F1 is None where
    neither side holds anything but background.
    """
    counts = np.zeros((len(OVERLAPS), 3), int)
    edits, agreed, total = [], 0.0, 0.0
    for truth, predicted in videos:
        agreed += sum(shared for pairs in _overlaps(truth, predicted) for _, shared in pairs)
        total += truth[-1].end
        true, found = ([run for run in runs if run.label not in background] for runs in (truth, predicted))
        edits.append(edit_score([run.label for run in true], [run.label for run in found]))
        counts += [(hits, len(found) - hits, len(true) - hits) for hits in _hits(true, found)]
    rows = dict(zip(map(str, OVERLAPS), counts.tolist(), strict=True))
    return {
        "f1": {
            key: 200 * tp / (2 * tp + fp + fn) if tp + fp + fn else None for key, (tp, fp, fn) in rows.items()
        },
        "edit": float(np.mean(edits)),
        "accuracy": 100 * agreed / total,
        "counts": {key: dict(zip(("tp", "fp", "fn"), row, strict=True)) for key, row in rows.items()},
        "videos": len(edits),
        "background": sorted(background),
    }


def edit_score(truth: Sequence[str], predicted: Sequence[str]) -> float:
    """100 × (1 − Levenshtein distance / the longer length)."""
    shorter, longer = sorted((truth, predicted), key=len)
    if not longer:
        return 100.0
    codes = {label: code for code, label in enumerate(set(longer))}
    labels, steps = np.array([codes[label] for label in longer]), np.arange(len(longer) + 1)
    row = steps
    for label in shorter:
        direct = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (labels != codes.get(label, -1)))]
        row = np.minimum.accumulate(direct - steps) + steps  # insertions, for the whole row at once
    return float(100 * (1 - row[-1] / len(longer)))


def _overlaps(truth: Runs, predicted: Runs) -> Iterator[list[tuple[int, float]]]:
    """For each predicted run, the numbers of the true runs with its label and the time they share."""
    starts, ends = [run.start for run in truth], [run.end for run in truth]
    for run in predicted:
        touched = range(bisect_right(ends, run.start), bisect_left(starts, run.end))
        yield [
            (n, min(ends[n], run.end) - max(starts[n], run.start))
            for n in touched
            if truth[n].label == run.label
        ]


def _hits(truth: Runs, predicted: Runs) -> list[int]:
    """True positives at each threshold. A prediction claims only its best match, with no second choice."""
    best = np.zeros(len(truth))
    for run, pairs in zip(predicted, _overlaps(truth, predicted), strict=True):
        ious = {
            n: shared / (max(run.end, truth[n].end) - min(run.start, truth[n].start)) for n, shared in pairs
        }
        if ious:
            match = max(ious, key=ious.__getitem__)
            best[match] = max(best[match], ious[match])
    return [int((best >= overlap - _ROUNDING).sum()) for overlap in OVERLAPS]


def table(rows: dict[str, dict[str, Any]]) -> str:
    """Named results of `score`, one a line."""
    width = max(map(len, rows))
    headings = [*(f"F1@{overlap}" for overlap in OVERLAPS), "edit", "accuracy"]
    lines = [" " * width + "".join(f"{heading:>10}" for heading in headings)]
    for name, figures in rows.items():
        values = [*figures["f1"].values(), figures["edit"], figures["accuracy"]]
        cells = ("undefined" if value is None else f"{value:.1f}" for value in values)
        lines.append(f"{name:<{width}}" + "".join(f"{cell:>10}" for cell in cells))
    return "\n".join(lines)
