"""Labelled stretches of time, and the rules that make a list of them one label at each moment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

BACKGROUND = "background"
"""The label of time that no segment covers."""


@dataclass(frozen=True, slots=True)
class Segment:
    """The half-open stretch [start, end)."""

    start: float
    end: float
    label: str
    confidence: float | None = None
    place: str = field(default="", compare=False)
    """The file and line that it was read from."""


def flatten(segments: Iterable[Segment], length: float) -> list[Segment]:
    """Maximal runs of one label that cover 0 to `length` exactly once.

    Where segments overlap, the later start wins (of equal starts, the shorter), and the earlier
    one resumes after it. Gaps become background.
    """
    runs: list[Segment] = []
    begun, now = [Segment(0, length, BACKGROUND)], 0.0
    ordered = sorted(segments, key=lambda segment: (segment.start, -segment.end, segment.label))
    for following in [*ordered, Segment(length, length, BACKGROUND)]:
        while now < (until := min(following.start, length)):
            while begun[-1].end <= now:
                begun.pop()
            end = min(begun[-1].end, until)
            if runs and runs[-1].label == begun[-1].label:
                runs[-1] = replace(runs[-1], end=end)
            else:
                runs.append(replace(begun[-1], start=now, end=end))
            now = end
        begun.append(following)
    return runs


def labels_at(runs: Sequence[Segment], times: np.ndarray) -> list[str]:
    """The label of flattened runs at each time."""
    found = np.searchsorted([run.start for run in runs], times, side="right") - 1
    return [runs[number].label for number in found]
