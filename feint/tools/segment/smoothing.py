"""From each window's class probabilities to segments."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from feint.config.segment import Smoothing
from feint.tools.segment.segments import Segment
from feint.tools.viterbi import best_path

MIN_RUN_SECONDS = 0.5
DEFAULT_PENALTY = 1.0
PROBABILITY_FLOOR = 1e-3
"""No single window may rule a class out: trees are surer than they should be."""


def count_transitions(sequences: Iterable[Sequence[int]], classes: int) -> np.ndarray:
    """(C, C) log-probabilities of the class that follows a segment, with one added to each count."""
    counts = np.ones((classes, classes))
    np.fill_diagonal(counts, 0)
    for sequence in sequences:
        for before, after in pairwise(sequence):
            counts[before, after] += before != after
    return np.log(counts / counts.sum(1, keepdims=True) + np.eye(classes))


def viterbi(evidence: np.ndarray, transitions: np.ndarray, penalty: float) -> np.ndarray:
    """The classes that maximise (N, C) log evidence plus, at each switch, its transition less `penalty`."""
    return best_path(evidence, transitions - penalty * (1 - np.eye(len(transitions))))


def average_and_merge(probabilities: np.ndarray, reach: int, shortest: int) -> np.ndarray:
    """Average `reach` windows each way, and give short runs to the likelier neighbour."""
    steps = np.arange(len(probabilities))
    totals = np.pad(probabilities.cumsum(0, np.float64), ((1, 0), (0, 0)))
    averaged = totals[np.minimum(steps + reach + 1, len(steps))] - totals[np.maximum(steps - reach, 0)]
    path = averaged.argmax(1)
    end_of = dict(_runs(path))
    start_of = {end: start for start, end in end_of.items()}
    queue = sorted((end - start, start, end) for start, end in end_of.items())
    while queue[0][0] < shortest and len(end_of) > 1:
        _, start, end = heapq.heappop(queue)
        if end_of.get(start) != end:
            continue
        neighbours = [path[step] for step in (start - 1, end) if 0 <= step < len(path)]
        path[start:end] = label = neighbours[averaged[start:end, neighbours].sum(0).argmax()]
        if start and path[start - 1] == label:
            del end_of[start]
            start = start_of.pop(start)
        if end < len(path) and path[end] == label:
            del start_of[end]
            end = end_of.pop(end)
        end_of[start], start_of[end] = end, start
        heapq.heappush(queue, (end - start, start, end))
    return path


def as_segments(
    path: np.ndarray, probabilities: np.ndarray, edges: np.ndarray, classes: Sequence[str]
) -> list[Segment]:
    """Runs of windows, where window n stands for the time from `edges[n]` to `edges[n + 1]`."""
    return [
        Segment(
            float(edges[start]),
            float(edges[end]),
            classes[path[start]],
            float(probabilities[start:end, path[start]].mean()),
        )
        for start, end in _runs(path)
    ]


def _runs(path: np.ndarray) -> Iterable[tuple[int, int]]:
    return pairwise([0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(path)])


@dataclass(frozen=True)
class Smoother:
    """Everything that turns probabilities into segments."""

    classes: Sequence[str]
    transitions: np.ndarray
    method: Smoothing
    window_seconds: float
    penalty: float = DEFAULT_PENALTY

    def __call__(self, probabilities: np.ndarray, edges: np.ndarray) -> list[Segment]:
        if self.method == "viterbi":
            path = viterbi(np.log(probabilities + PROBABILITY_FLOOR), self.transitions, self.penalty)
        else:
            stride = edges[1] - edges[0]
            reach, shortest = (
                round(seconds / stride) for seconds in (self.window_seconds / 2, MIN_RUN_SECONDS)
            )
            path = average_and_merge(probabilities, reach, shortest)
        return as_segments(path, probabilities, edges, self.classes)
