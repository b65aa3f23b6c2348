"""The clips of each step, as a pure function of the step's number."""

import numpy as np


class Sampler:
    """Global batches that depend on no count of ranks or workers, and need no state to resume.

    Each epoch shuffles the shards, then the clips within each window of shards, so that reading
    stays local. The clips that do not fill a last batch, different ones each epoch, sit it out.

    Args:
        numbers: The samples to train on, ascending.
        shard_starts: Each shard's first sample number, and then the total.
    """

    def __init__(
        self, numbers: np.ndarray, shard_starts: np.ndarray, batch_size: int, window: int, seed: int
    ) -> None:
        self.numbers, self.window, self.seed = numbers, window, seed
        self.batch_size = min(batch_size, len(numbers))
        self.steps_per_epoch = len(numbers) // self.batch_size
        self._bounds = np.searchsorted(numbers, shard_starts)
        self._latest: tuple[tuple[int, int], np.ndarray] | None = None

    def batch(self, step: int) -> tuple[int, np.ndarray]:
        """The epoch that a step belongs to, and its sample numbers. Both count from 0."""
        epoch, position = divmod(step, self.steps_per_epoch)
        shards = np.random.default_rng([self.seed, epoch]).permutation(len(self._bounds) - 1)
        sizes = np.add.reduceat(np.diff(self._bounds)[shards], np.arange(0, len(shards), self.window))
        ends = np.cumsum(sizes)
        places = position * self.batch_size + np.arange(self.batch_size)
        windows = np.searchsorted(ends, places, side="right")
        pieces = [
            self._shuffled(epoch, window, shards)[places[windows == window] - (ends[window] - sizes[window])]
            for window in np.unique(windows).tolist()
        ]
        return epoch, np.concatenate(pieces)

    def _shuffled(self, epoch: int, window: int, shards: np.ndarray) -> np.ndarray:
        if self._latest is None or self._latest[0] != (epoch, window):
            members = shards[window * self.window : (window + 1) * self.window]
            numbers = np.concatenate(
                [self.numbers[self._bounds[shard] : self._bounds[shard + 1]] for shard in members]
            )
            self._latest = (
                (epoch, window),
                np.random.default_rng([self.seed, epoch, window + 1]).permutation(numbers),
            )
        return self._latest[1]


def share(total: int, rank: int, ranks: int) -> slice:
    """One rank's part of `total` items. The parts are in order, and differ in size by one at most."""
    return slice(total * rank // ranks, total * (rank + 1) // ranks)
