"""Putting shuffled frames back in order, and measuring how near that came."""

import zlib
from collections.abc import Sequence

import numpy as np

from feint.config.temporal import Search

MAX_FRAMES = 2000
WALKS = 256
# Chosen on validation clips; the result changes little from half to twice these.
PULL_OF_LAST = 12.0
PUSH_OF_REST = 9.0
NOISE_FLOOR = 0.2
"""Of the typical distance between nearest frames: below it, nearer means little."""


def recover_order(
    embeddings: np.ndarray, first: Sequence[int] = (), search: Search = "consensus"
) -> list[int]:
    """The row numbers of (N, D) unit-length embeddings in their likeliest order in time.

    Args:
        first: Rows known to come first. Without any, the order starts from the frame that is least
            like the others, and may run backwards.
    """
    # Rows often arrive in their true order, which must not be what breaks ties.
    random = np.random.default_rng(zlib.crc32(embeddings.tobytes()))
    shuffle = random.permutation(len(embeddings))
    rows = embeddings[shuffle].astype(np.float64)
    similarity = rows @ rows.T
    start = shuffle.argsort()[list(first)].tolist() or [int(similarity.sum(1).argmin())]
    order = _greedy(similarity, start) if search == "greedy" else _consensus(similarity, start, random)
    return shuffle[order].tolist()


def kendall_distance(ranks: Sequence[int]) -> float | None:
    """The percentage of pairs in the wrong order, given each placed frame's true rank: 50 is chance."""
    count, column = len(ranks), np.array(ranks)[:, None]
    return float(200 * np.triu(column > column.T).sum() / (count * (count - 1))) if count > 1 else None


def _greedy(similarity: np.ndarray, order: list[int]) -> list[int]:
    """Append the frame most like the last two."""
    while len(order) < len(similarity):
        scores = similarity[order[-2:]].sum(0)
        scores[order] = -np.inf
        order = [*order, int(scores.argmax())]
    return order


def _consensus(similarity: np.ndarray, start: list[int], random: np.random.Generator) -> list[int]:
    """Frames by their mean position in many random walks, so that one wrong turn costs little.

    A walk prefers a frame near the last one and far from those still unplaced, which would
    otherwise be stranded until the end.
    """
    count, walks = len(similarity), np.arange(WALKS)
    distance = np.maximum(1 - similarity, 0)
    nearest = np.median((distance + 2 * np.eye(count)).min(1))
    cost = np.log(distance + NOISE_FLOOR * nearest + 1e-6).astype(np.float32)
    np.fill_diagonal(cost, 0)
    placed = np.zeros((WALKS, count), bool)
    placed[:, start] = True
    last, to_rest = np.full(WALKS, start[-1]), ~placed @ cost
    positions = np.zeros(count)
    positions[start] = np.arange(-len(start), 0)
    for position in range(len(start), count):
        scores = PUSH_OF_REST * to_rest / max(1, count - position - 1) - PULL_OF_LAST * cost[last]
        # The largest of exp(score) / noise is a draw from the softmax of the scores.
        scores -= np.log(random.standard_exponential(scores.shape, np.float32) + 1e-30)
        last = np.where(placed, -np.inf, scores).argmax(1)
        placed[walks, last] = True
        to_rest -= cost[last]
        positions += position * np.bincount(last, minlength=count)
    return positions.argsort(kind="stable").tolist()
