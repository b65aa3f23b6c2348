"""Where the true answer ranks. Rank 1 is best, ties count against the truth, and NaN is an error.

Scores and embeddings may be arrays or tensors on any device; ranks come back as int64 arrays.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feint.errors import InputError

BLOCK_SCORES = 2**23
"""Scores held at once when ranking from embeddings."""


class Ranking(NamedTuple):
    """Each query's rank, and whether a wrong answer scored exactly what the truth did."""

    ranks: np.ndarray
    tied: np.ndarray


def as_array(values: Any) -> np.ndarray:
    """An array or a tensor as an array, with no loss of precision that could make a tie."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    return np.asarray(values)


def finite(values: Any, name: str = "The scores") -> np.ndarray:
    """The values as an array, provided that all are finite."""
    array = as_array(values)
    if not (sound := np.isfinite(array)).all():
        first = [int(index) for index in np.unravel_index(sound.argmin(), array.shape)]
        raise InputError(
            f"{name} hold NaN or infinity in {array.size - sound.sum()} of {array.size} places, first at "
            f"{first}, and cannot be ranked. Check the model that made them for overflow or broken weights."
        )
    return array


def rcad_ranking(scores: Any, counts: Any) -> Ranking:
    """`rcad_ranks`, with the ties."""
    scores, counts = finite(scores), as_array(counts).astype(np.int64)
    if len(scores) != counts.sum() or (counts < 1).any():
        raise ValueError(f"{len(scores)} scores do not fit questions with {counts.sum()} candidates.")
    starts = counts.cumsum() - counts
    truth = np.repeat(scores[starts], counts, axis=0)
    ranks, level = (
        np.add.reduceat(hits, starts, dtype=np.int64) for hits in (scores >= truth, scores == truth)
    )
    return Ranking(ranks, level > 1)


def rcad_ranks(scores: Any, counts: Any) -> np.ndarray:
    """(Q,) ranks of each question's true caption among its candidates.

    Args:
        scores: (sum of counts,) scores, question after question, each with its true caption first.
            Further axes are kept, so one call can rank the candidates against many videos.
        counts: (Q,) candidates of each question, the true one included.
    """
    return rcad_ranking(scores, counts).ranks


def text_to_video_ranks(scores: Any, owners: Any) -> np.ndarray:
    """(captions,) ranks of each caption's own clip among all clips.

    Args:
        scores: (captions, clips), higher is better.
        owners: (captions,) index of each caption's clip.
    """
    return _ranks(finite(scores), as_array(owners))


def video_to_text_ranks(scores: Any, owners: Any) -> np.ndarray:
    """Ranks of each clip's group of captions among all groups, each scored by its best caption.

    The arguments are those of `text_to_video_ranks`. A clip with no caption is no query and gets no rank.
    """
    order, queries, starts = _groups(as_array(owners))
    best = np.maximum.reduceat(finite(scores)[order], starts)  # (groups, clips)
    return _ranks(best.T[queries], np.arange(len(queries)))


def retrieval_rankings(
    texts: Any, videos: Any, owners: Any, dual_softmax_scale: float | None = None, wordings: Any = None
) -> tuple[Ranking, Ranking]:
    """Text-to-video and video-to-text rankings from embeddings, without ever holding all the scores.

    Args:
        texts: (captions, D) unit-length embeddings.
        videos: (clips, D) unit-length embeddings.
        owners: (captions,) index of each caption's clip.
        dual_softmax_scale: If given, scores are multiplied by it and then by their softmax over the queries.
        wordings: (captions,) ids, equal where captions read the same. Every clip with a wording is then a
            right answer for it, and the best right answer is ranked among the wrong ones. Without them only
            a caption's own clip is right, as in the published benchmarks.
    """
    texts, videos = finite(texts, "The text embeddings"), finite(videos, "The video embeddings")
    owners = as_array(owners)
    wordings = np.arange(len(owners)) if wordings is None else as_array(wordings)
    clips_of = _Relation(wordings, owners)
    to_video = [
        _among(_take_best(scores, *clips_of[wordings[rows]]), scores)
        for rows, scores in _score_blocks(texts, videos, dual_softmax_scale)
    ]

    order, _, starts = _groups(_caption_groups(owners, wordings))
    wordings_of, columns_of = _Relation(owners, wordings), _Relation(wordings[order], np.arange(len(order)))
    queries, to_text = np.unique(owners), []
    for rows, scores in _score_blocks(videos[queries], texts[order], dual_softmax_scale):
        query, wording = wordings_of[queries[rows]]
        pair, column = columns_of[wording]
        truth = _take_best(scores, query[pair], column)
        to_text.append(_among(truth, np.maximum.reduceat(scores, starts, axis=1)))
    return joined(to_video), joined(to_text)


def joined(parts: list[Ranking]) -> Ranking:
    return Ranking(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def distinct_rows(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and where each row is among them.

    A matrix product may round equal rows differently, which would break their tie at random.
    """
    places: dict[bytes, int] = {}
    inverse = np.array([places.setdefault(row.tobytes(), len(places)) for row in embeddings])
    return embeddings[np.unique(inverse, return_index=True)[1]], inverse


class _Relation:
    """Pairs of a key and an item. Indexed by keys, it gives their pairs: the key's place, and the item."""

    def __init__(self, keys: np.ndarray, items: np.ndarray) -> None:
        order = np.lexsort((items, keys))
        keys, items = keys[order], items[order]
        new = np.append(True, (keys[1:] != keys[:-1]) | (items[1:] != items[:-1]))
        self._keys, self._items = keys[new], items[new]

    def __getitem__(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = self._keys.searchsorted(keys)
        counts = self._keys.searchsorted(keys, "right") - first
        places = np.repeat(np.arange(len(keys)), counts)
        return places, self._items[np.arange(len(places)) + (first - counts.cumsum() + counts)[places]]


def _caption_groups(owners: np.ndarray, wordings: np.ndarray) -> np.ndarray:
    """Each caption's group. Clips with the very same wordings make one group, and so one wrong answer."""
    order, _, starts = _groups(owners)
    numbers: dict[frozenset[int], int] = {}
    groups = np.empty(len(owners), np.int64)
    for own in np.split(order, starts[1:]):
        groups[own] = numbers.setdefault(frozenset(wordings[own].tolist()), len(numbers))
    return groups


def _take_best(scores: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each row's best score among its right answers, which are struck out of `scores`."""
    best = np.maximum.reduceat(scores[rows, columns], rows.searchsorted(np.arange(len(scores))))
    scores[rows, columns] = -np.inf
    return best


def _among(truth: np.ndarray, wrong: np.ndarray) -> Ranking:
    truth = truth[:, None]
    return Ranking(1 + np.count_nonzero(wrong >= truth, axis=1), (wrong == truth).any(axis=1))


def _ranks(scores: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return np.count_nonzero(scores >= scores[np.arange(len(scores)), answers][:, None], axis=1)


def _groups(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order that puts each clip's captions together, the clips that have any, and where theirs start."""
    order = np.argsort(owners, kind="stable")
    return order, *np.unique(owners[order], return_index=True)


def _score_blocks(
    queries: np.ndarray, gallery: np.ndarray, scale: float | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some queries' indices with their (queries, gallery) scores."""
    distinct, inverse = distinct_rows(gallery)
    step = max(1, BLOCK_SCORES // len(gallery))
    blocks = np.split(np.arange(len(queries)), range(step, len(queries), step))

    def scaled(rows: np.ndarray) -> np.ndarray:
        # In double precision the softmax of cosines times 100 cannot underflow into ties.
        return (queries[rows] @ distinct.T).astype(np.float64) * (scale or 1)

    if scale is not None:
        totals = sum(np.exp(scaled(rows) - scale).sum(axis=0) for rows in blocks)
    for rows in blocks:
        if scale is None:
            scores = (queries[rows] @ distinct.T).astype(np.result_type(queries, np.float32), copy=False)
        else:
            scores = scaled(rows)
            scores *= np.exp(scores - scale) / totals
        yield rows, scores if len(distinct) == len(gallery) else scores.take(inverse, axis=1)
