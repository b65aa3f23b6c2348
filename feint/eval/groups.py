"""Parts of a test set that are scored on their own: its aspects and its actions."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.eval.bootstrap import Bootstrap
from feint.eval.figures import Figures

LISTED_ACTIONS = 30
MIN_ACTION_VIDEOS = 3


class Group(NamedTuple):
    rows: np.ndarray
    bootstrap: Bootstrap


def commonest(
    names: Sequence[str],
    videos: np.ndarray,
    most: int = LISTED_ACTIONS,
    fewest_videos: int = MIN_ACTION_VIDEOS,
) -> dict[str, Group]:
    """The questions under each of the commonest names, given each question's name and video."""
    groups = {}
    for name, _ in Counter(filter(None, names)).most_common(most):
        rows = np.flatnonzero([other == name for other in names])
        if len(set(videos[rows])) >= fewest_videos:
            groups[name] = Group(rows, Bootstrap(videos[rows]))
    return groups


def recalls(groups: dict[str, Group], hits: np.ndarray) -> Figures:
    return {
        name: {"r1": bootstrap.percent(hits[rows]), "questions": len(rows)}
        for name, (rows, bootstrap) in groups.items()
    }
