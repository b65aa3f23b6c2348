"""Viterbi decoding."""

import numpy as np


def best_path(evidence: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The states with the most (steps, S) evidence and (from, to) moves; the first of equals."""
    best, came_from = evidence[0], np.empty(evidence.shape, np.int32)
    for step in range(1, len(evidence)):
        arriving = best[:, None] + moves
        came_from[step] = arriving.argmax(0)
        best = arriving.max(0) + evidence[step]
    path = np.full(len(evidence), best.argmax())
    for step in range(len(evidence) - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path
