"""95% intervals from resampling whole videos, since questions about one video are not independent.

Each resample gives the videos random weights (the Bayesian bootstrap), and adds one video that the set
might have held: the worst possible for the interval's lower end, and the best for its upper end. Without
that video a small set claims too much, such as [0, 0] for no hits in 20. With it, and one question a video,
a recall gets the Clopper-Pearson interval, and a difference leaves out zero when the exact sign test does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from feint.eval.ranks import as_array

TAIL = 0.025
RESAMPLES = 10_000
MOST_WEIGHTS = 2**23
"""Large sets get fewer resamples, so that their weights number about this many."""
MOST_GROUPS = 4096
"""More videos than this are resampled in random groups, which leaves the intervals as they are."""
PERCENT = (0.0, 100.0)

Limits = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A figure with its value in every resample, beside the worst unseen video and beside the best.

    For two estimates over the same videos, `after - before` is the paired difference.
    """

    value: float
    lows: np.ndarray
    highs: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        place = int(TAIL * len(self.lows))
        low, high = np.partition(self.lows, place)[place], np.partition(self.highs, -1 - place)[-1 - place]
        return min(float(low), self.value), max(float(high), self.value)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.lows - other.highs, self.highs - other.lows)


@dataclass(frozen=True)
class _UnlimitedMean(Estimate):
    """The limits are those observed, so a difference takes its own from the paired values."""

    bootstrap: "Bootstrap"
    values: np.ndarray

    def __sub__(self, other: Estimate) -> Estimate:
        if isinstance(other, _UnlimitedMean):
            return self.bootstrap._unlimited_mean(self.values - other.values)
        return super().__sub__(other)


class Bootstrap:
    """Resamples of a test set's videos. They are seeded, so the same videos always get the same ones.

    Args:
        videos: The video (any id) that each query is about.
        resamples: How many; by default, as many as the set's size makes cheap.
        weights: How much each query counts, if not equally.
    """

    def __init__(
        self, videos: Sequence[Any] | np.ndarray, resamples: int | None = None, weights: Any = None
    ) -> None:
        self._video_of = np.unique(np.asarray(videos), return_inverse=True)[1]
        self._counts = np.ones(len(self._video_of)) if weights is None else as_array(weights).astype(float)
        self.videos = int(self._video_of.max()) + 1
        if self.videos > MOST_GROUPS:
            self._video_of = np.random.default_rng(0).permutation(self.videos)[self._video_of] % MOST_GROUPS
        self._sizes = np.bincount(self._video_of, self._counts)
        resamples = resamples or min(RESAMPLES, MOST_WEIGHTS // len(self._sizes))
        self._weights, unseen = _exponential_weights(resamples, len(self._sizes))
        self._seen = self._weighted(self._sizes)
        # The unseen video is as large as the one that a typical query belongs to.
        self._unseen = unseen * float(self._sizes @ self._sizes / self._sizes.sum())

    def percent(self, hits: Any) -> Estimate:
        """The percentage of queries that are hits, from one truth value, or share of seeds, for each."""
        return self.mean(100.0 * as_array(hits), PERCENT)

    def mean(self, values: Any, limits: Limits | None = None) -> Estimate:
        """The mean of one value per query.

        Args:
            values: For R@1, `100 * (ranks == 1)`.
            limits: The least and the most that a query can score. Unset, they are 0 and 100 if the values
                are all one or the other, and else the lowest and the highest of the videos' means.
        """
        values = as_array(values).astype(np.float64)
        if limits is None and not np.isin(values, PERCENT).all():
            return self._unlimited_mean(values)
        return self._mean(values, limits or PERCENT)

    def effect(self, values: Any) -> Estimate:
        """The mean divided by the standard deviation, or 0 where the values do not vary."""
        values = as_array(values).astype(np.float64)
        mean = float(np.average(values, weights=self._counts))
        spread = float(np.average((values - mean) ** 2, weights=self._counts)) ** 0.5
        if spread <= 1e-6 * abs(mean):
            return Estimate(0.0, np.zeros_like(self._seen), np.zeros_like(self._seen))
        effect, scores = mean / spread, (values - mean) / spread
        # The delta method: to first order, the effect is the mean of each query's influence on it.
        return self._unlimited_mean(effect + scores - effect * (scores**2 - 1) / 2)

    def median(self, values: Any, limits: Limits | None = None) -> Estimate:
        """The median of one value per query. Unset, `limits` are the lowest and the highest value."""
        values = as_array(values)
        levels, level_of = np.unique(values, return_inverse=True)
        # The medians of all resamples lie among the middle levels, so the outer ones can be merged.
        reach = 4 / np.sqrt(self._sizes.sum() ** 2 / (self._sizes @ self._sizes))
        shares = np.bincount(level_of, self._counts).cumsum() / self._counts.sum()
        first, last = np.minimum(shares.searchsorted([0.5 - reach, 0.5 + reach]), len(levels) - 1)
        table = np.zeros((len(self._sizes), last - first + 1), np.float32)
        np.add.at(table, (self._video_of, level_of.clip(first, last) - first), self._counts)
        below, half = self._weights @ table.cumsum(axis=1), (self._seen + self._unseen) / 2
        low, high = limits or (levels[0], levels[-1])
        ladder = np.array([low, *levels[first : last + 1], high], np.float32)

        def medians(needed: np.ndarray) -> np.ndarray:
            return ladder[(needed > 0) + np.count_nonzero(below < needed[:, None], axis=1)]

        return Estimate(float(np.median(values)), medians(half - self._unseen), medians(half))

    def _unlimited_mean(self, values: np.ndarray) -> Estimate:
        by_video = np.bincount(self._video_of, self._counts * values) / self._sizes
        mean = self._mean(values, (by_video.min(), by_video.max()))
        return _UnlimitedMean(mean.value, mean.lows, mean.highs, self, values)

    def _mean(self, values: np.ndarray, limits: Limits) -> Estimate:
        value = float(np.average(values, weights=self._counts))
        excess = self._weighted(np.bincount(self._video_of, self._counts * (values - value)))
        lows, highs = (
            value + (excess + self._unseen * float(limit - value)) / (self._seen + self._unseen)
            for limit in limits
        )
        return Estimate(value, lows, highs)

    def _weighted(self, by_video: np.ndarray) -> np.ndarray:
        # Unlike a matrix product, einsum rounds the same way on any number of threads.
        return np.einsum("rv,v->r", self._weights, by_video.astype(np.float32))


@lru_cache(maxsize=2)
def _exponential_weights(resamples: int, videos: int) -> tuple[np.ndarray, np.ndarray]:
    """(resamples, videos) weights, and the unseen video's: evenly spaced quantiles, which lessens noise."""
    weights = np.random.default_rng(0).standard_exponential((resamples, videos), np.float32)
    return weights, -np.log((np.arange(resamples, dtype=np.float32) + 0.5) / resamples)
