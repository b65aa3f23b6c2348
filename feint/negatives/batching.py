"""Batches of texts that need no padding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from more_itertools import chunked

from feint.device import card_count


def equal_length_batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Positions of the rows, in batches of one length each, so that no work goes on padding."""
    batch_tokens = 16384 if card_count() else 1024
    by_length = defaultdict(list)
    for row, length in enumerate(lengths):
        by_length[length].append(row)
    for length, rows in sorted(by_length.items()):
        size = max(1, batch_tokens // max(length, 1))
        yield from chunked(rows, size)
