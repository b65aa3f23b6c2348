"""Which moments of a clip its frames come from."""

Moments = int | tuple[float, ...]
"""Shares of a clip's length in rising order, or a count: the middles of that many equal parts."""

PARTS = 24
"""As many as a dataset stores by default, so that it holds the very frames that `end_to_end` names."""


def shares(moments: Moments) -> tuple[float, ...]:
    return tuple((n + 0.5) / moments for n in range(moments)) if isinstance(moments, int) else moments


def end_to_end(count: int) -> Moments:
    """Evenly from the first of the clip's parts to the last. Its very edges are often black or mid-fade."""
    if not 1 < count < PARTS:
        return count
    return tuple((round(n * (PARTS - 1) / (count - 1)) + 0.5) / PARTS for n in range(count))
