"""A clip shown in other ways: as a counterfactual to train on, or as a control to test with."""

from functools import cache
from typing import Literal, get_args

import numpy as np
from torch import Tensor

View = Literal["plain", "reversed", "mirrored", "shuffled", "shuffled_backwards", "one_frame"]
VIEWS: tuple[View, ...] = get_args(View)
COUNTERFACTUAL: tuple[View, ...] = ("reversed", "mirrored")
"""Those of which a negative can be true, as its `true_when` says."""


def frame_order(view: View, count: int) -> list[int]:
    """Which frames the view shows, in turn."""
    if view == "one_frame":
        return [count // 2] * count
    order = list(_shuffle(count) if view.startswith("shuffled") else range(count))
    return order[::-1] if view in ("reversed", "shuffled_backwards") else order


def seen_as(view: View, frames: Tensor) -> Tensor:
    """(..., T, 3, H, W) frames as the view shows them."""
    if view == "plain":
        return frames
    return (
        frames.flip(-1) if view == "mirrored" else frames[..., frame_order(view, frames.shape[-4]), :, :, :]
    )


@cache
def _shuffle(count: int) -> tuple[int, ...]:
    """Of many shuffles, the one that says least about time: neither forwards nor backwards, and jumpy."""
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(count), (256, 1)), axis=1)
    centred = shuffles - (count - 1) / 2
    trend = np.abs(centred @ np.arange(count))
    neighbours = (np.abs(np.diff(shuffles)) == 1).sum(axis=1)
    in_place = (shuffles == np.arange(count)).sum(axis=1)
    return tuple(shuffles[np.lexsort((trend, neighbours + in_place))[0]].tolist())
