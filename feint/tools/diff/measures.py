"""Speed, duration and extent, measured from optical flow."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import get_args

import numpy as np
import torch
from scipy.ndimage import find_objects, label
from torch import Tensor
from torch.nn import functional

from feint.data.flow import visible_flow
from feint.tools.diff.vocabulary import Quantity

SHORT_SIDE = 96
MAX_FPS = 60
MIN_PAUSE_SECONDS = 0.3
STILL_SHARE = 0.1
"""A step is still if it is slower than this share of the clip's brisk steps."""
MIN_STEP_PIXELS = 0.03
SAME_WITHIN = 0.12
"""Values that differ by less than this share of the larger are no clear difference."""
SAME_WITHIN_SECONDS = 0.15
SAME_WITHIN_SIDES = 0.02
TIMES = ("duration", "length", "start", "finish", "moving", "pause")


@dataclass(frozen=True)
class Motion:
    """A clip's motion. Lengths are in short sides of its frame, so that resolution does not matter."""

    edges: np.ndarray
    """(steps + 2,) the second at which each frame appears, and at which the last ends."""
    steps: np.ndarray
    """(steps,) how far the moving parts go from each frame to the next."""
    tracks: np.ndarray
    """(steps + 1, points, 2) where a grid of points is carried."""

    @classmethod
    def measure(cls, frames: Iterable[np.ndarray], edges: np.ndarray) -> "Motion":
        tracks: list[Tensor] = []
        steps, side = [], 1
        for pair in pairwise(frames):
            field, side = visible_flow(np.stack(pair))[0], min(pair[0].shape[:2])
            tracks = tracks or [_grid(field)]
            tracks.append(_carried(tracks[-1], field))
            # Among the moving pixels only, so that neither the background nor an object's size counts.
            length = torch.hypot(*field)
            steps.append(float(length[length >= STILL_SHARE * length.max()].quantile(0.9)))
        lengths = np.array(steps)
        paths = torch.stack(tracks).numpy() if tracks else np.zeros((1, 1, 2))
        return cls(edges, np.where(lengths > MIN_STEP_PIXELS, lengths, 0) / side, paths / side)

    def between(self, start: float, end: float) -> "Motion":
        """The part between two times, such as one stage."""
        first = min(int(np.searchsorted(self.edges, start)), len(self.steps))
        last = max(first, min(int(np.searchsorted(self.edges, end)) - 1, len(self.steps)))
        return Motion(self.edges[first : last + 2], self.steps[first:last], self.tracks[first : last + 1])

    def values(self) -> dict[Quantity, float]:
        length = float(self.edges[-1] - self.edges[0])
        moving = self._moving()
        if not moving.any():
            still: dict[Quantity, float] = {"length": length, "pause": length, "start": length}
            return dict.fromkeys(get_args(Quantity), 0.0) | still
        first, last = np.flatnonzero(moving)[[0, -1]]
        start, finish = self.edges[[first, last + 1]] - self.edges[0]
        moving_seconds = np.diff(self.edges)[:-1][moving].sum()
        # A cut between shots reads as one huge step.
        distance = np.minimum(self.steps[moving], 3 * np.quantile(self.steps[self.steps > 0], 0.75)).sum()
        shifts = self.tracks - self.tracks[0]
        spans = np.ptp(shifts, axis=0)
        values: dict[Quantity, float] = {
            "speed": distance / moving_seconds,
            "duration": finish - start,
            "length": length,
            "start": start,
            "finish": finish,
            "moving": moving_seconds,
            "pause": self.edges[-2] - self.edges[0] - moving_seconds,
            "distance": distance,
            "range": _farthest(np.hypot(*spans.T)),
            "width": _farthest(spans[:, 0]),
            "height": _farthest(spans[:, 1]),
            "left": _farthest(-shifts[..., 0].min(0)),
            "right": _farthest(shifts[..., 0].max(0)),
        }
        return {name: float(value) for name, value in values.items()}

    def landmarks(self) -> list[float]:
        """The seconds at which the movement starts, is half done and ends."""
        moving = np.flatnonzero(self._moving())
        first, last = (moving[0], moving[-1] + 1) if len(moving) else (0, len(self.steps))
        return self.edges[[first, (first + last) // 2, last]].tolist()

    def _moving(self) -> np.ndarray:
        """Which steps are part of a movement. A repeated frame or a turning point is no pause."""
        if not self.steps.any():
            return np.zeros(len(self.steps), bool)
        moving = self.steps > STILL_SHARE * np.quantile(self.steps[self.steps > 0], 0.75)
        for (run,) in find_objects(label(~moving)[0]):
            is_brief = (
                run.stop - run.start == 1 or self.edges[run.stop] - self.edges[run.start] < MIN_PAUSE_SECONDS
            )
            moving[run] = is_brief and run.start > 0 and run.stop < len(moving)
        return moving


def compare(quantity: Quantity, first: float, second: float) -> int:
    """1 if the first value is clearly the larger, -1 if the second is, and else 0."""
    floor = SAME_WITHIN_SECONDS if quantity in TIMES else 0 if quantity == "speed" else SAME_WITHIN_SIDES
    share = SAME_WITHIN / 2 if quantity in TIMES else SAME_WITHIN  # clocks are more exact than flow
    return int(np.sign(first - second)) if abs(first - second) > max(floor, share * max(first, second)) else 0


def unit(quantity: Quantity) -> str:
    return "s" if quantity in TIMES else "frame sides/s" if quantity == "speed" else "frame sides"


def _grid(field: Tensor) -> Tensor:
    height, width = field.shape[1:]
    return torch.cartesian_prod(torch.arange(0.0, width, 3), torch.arange(0.0, height, 3))


def _carried(points: Tensor, field: Tensor) -> Tensor:
    places = (2 * points + 1) / torch.tensor(field.shape[:0:-1]) - 1
    return points + functional.grid_sample(field[None], places[None, None], align_corners=False)[0, :, 0].T


def _farthest(reaches: np.ndarray) -> float:
    """The mean of the longest few, which is steadier than the one longest."""
    return float(np.sort(reaches)[-8:].mean())
