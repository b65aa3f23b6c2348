"""Order recovery and retrieval, one figure for each video so that differences can be paired."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from feint.config.temporal import Search
from feint.models.encoder import unit
from feint.tools.temporal.ordering import kendall_distance, recover_order

ORDERED_FRAMES = 12
GIVEN_FRAMES = 2


def order_distances(videos: Iterable[Tensor], search: Search) -> np.ndarray:
    """Kendall distances for 12 evenly spaced frames of each video's embeddings, given the first two.

    Only the frames that were placed count. Videos with fewer than four frames are left out.
    """
    distances = []
    for frames in videos:
        if len(frames) >= GIVEN_FRAMES + 2:
            count = min(ORDERED_FRAMES, len(frames))
            chosen = unit(frames[(2 * torch.arange(count) + 1) * len(frames) // (2 * count)]).numpy()
            distances.append(
                kendall_distance(recover_order(chosen, range(GIVEN_FRAMES), search)[GIVEN_FRAMES:])
            )
    return np.array(distances)


def video_vectors(videos: Iterable[Tensor]) -> np.ndarray:
    """(N, D): the mean of each video's frames, at unit length."""
    return unit(torch.stack([unit(frames).mean(0) for frames in videos])).numpy()


def average_precisions(vectors: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """In percent, for each video as a query on all the others; 0 if it is alone in its class.

    Tied videos share their last rank, so identical vectors score no better than chance.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    precisions = np.zeros(len(vectors))
    for query, vector in enumerate(vectors):
        costs, relevant = np.delete(-(vectors @ vector), query), np.delete(classes == classes[query], query)
        if relevant.any():
            hits = np.sort(costs[relevant])
            precisions[query] = np.mean(
                hits.searchsorted(hits, "right") / np.sort(costs).searchsorted(hits, "right")
            )
    return 100 * precisions


def chance_precision(labels: Sequence[str]) -> float:
    """The expected mean of `average_precisions` for random rankings."""
    others = len(labels) - 1
    sizes = np.unique(labels, return_counts=True)[1]
    first_hit = (1 / np.arange(1, others + 1)).mean()
    expected = first_hit + (sizes - 2) / max(1, others - 1) * (1 - first_hit)
    return float(100 * (expected * sizes * (sizes > 1)).sum() / len(labels))
