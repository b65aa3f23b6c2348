"""95% intervals from resampling whole videos, since questions about one video are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feint.eval.ranks import as_array

RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A figure with its value in every resample.

    For two estimates over the same videos, `after - before` is the paired difference.
    """

    value: float
    draws: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.percentile(self.draws, [2.5, 97.5])
        return float(low), float(high)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)


class Bootstrap:
    """Resamples of a test set's videos. They are seeded, so the same videos always get the same ones.

    Args:
        videos: The video (any id) that each query is about.
    """

    def __init__(self, videos: Sequence[Any] | np.ndarray, resamples: int = RESAMPLES) -> None:
        _, self._video_of, sizes = np.unique(np.asarray(videos), return_inverse=True, return_counts=True)
        count, random = len(sizes), np.random.default_rng(0)
        self._times_drawn = np.empty((resamples, count), np.uint8)
        for row in self._times_drawn:
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)
        self._queries_drawn = self._totals(np.ones(len(self._video_of)))

    def mean(self, values: Any) -> Estimate:
        """The mean of one value per query. For R@1 pass `100 * (ranks == 1)`, or its mean over seeds."""
        values = as_array(values).astype(np.float64)
        return Estimate(float(values.mean()), self._totals(values) / self._queries_drawn)

    def effect(self, values: Any) -> Estimate:
        """The mean divided by the standard deviation, or 0 where the values do not vary."""
        first, second = (self.mean(as_array(values).astype(np.float64) ** power) for power in (1, 2))
        means, squares = np.append(first.draws, first.value), np.append(second.draws, second.value)
        variances = squares - means**2
        effects = means / np.sqrt(np.where(variances > 1e-12 * squares, variances, np.inf))
        return Estimate(float(effects[-1]), effects[:-1])

    def median(self, values: Any) -> Estimate:
        """The median of one value per query."""
        values = as_array(values)
        order = np.argsort(values)
        ordered, video_of = values[order], self._video_of[order]
        levels, starts = np.unique(ordered, return_index=True)
        draws = np.empty(len(self._times_drawn))
        for index, (times, total) in enumerate(zip(self._times_drawn, self._queries_drawn, strict=True)):
            seen = np.add.reduceat(times.take(video_of), starts, dtype=np.int64).cumsum()
            draws[index] = levels[seen.searchsorted([(total + 1) // 2, total // 2 + 1])].sum() / 2
        return Estimate(float(np.median(values)), draws)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("rv,v->r", self._times_drawn, np.bincount(self._video_of, values))
