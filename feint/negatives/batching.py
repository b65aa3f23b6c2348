"""What the models of this package share: the device, and batches without padding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def equal_length_batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Positions of the rows, in batches of one length each, so that no work goes on padding."""
    batch_tokens = 16384 if torch.cuda.is_available() else 1024
    by_length = defaultdict(list)
    for row, length in enumerate(lengths):
        by_length[length].append(row)
    for length, rows in sorted(by_length.items()):
        size = max(1, batch_tokens // max(length, 1))
        yield from (rows[start : start + size] for start in range(0, len(rows), size))
