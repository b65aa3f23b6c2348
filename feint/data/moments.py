"""Which moments of a clip its frames come from."""

from collections.abc import Sequence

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


def jittered(moments: Moments, phases: Sequence[float]) -> tuple[float, ...]:
    """Each moment moved within its own stretch, by a phase from 0 to 1. A clip's ends stay its ends."""
    if isinstance(moments, int):
        return tuple((n + phase) / moments for n, phase in enumerate(phases))
    step = (moments[-1] - moments[0]) / (len(moments) - 1)
    inner = (at + (phase - 0.5) * step for at, phase in zip(moments[1:-1], phases, strict=False))
    return (moments[0], *sorted(inner), moments[-1])
