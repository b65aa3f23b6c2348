"""Which of a dataset's clips are trained on and which are held out, decided by video."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from feint.config.data import DataConfig
from feint.data.annotations.id_lists import read_ids
from feint.data.identity import among, describe_unmatched, distinct, listed_rows, rows_of
from feint.data.shards.dataset import SPLIT_CODES
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError


@dataclass(frozen=True)
class Splits:
    """Sample numbers, ascending."""

    train: np.ndarray
    validation: np.ndarray
    left_out: dict[str, int]
    """How many clips are in neither, by reason."""
    unmatched_ids: str = ""
    """What to say of listed ids that match no clip."""


def split_clips(
    index: np.ndarray, data: DataConfig, tested: Mapping[str, np.ndarray], folder: VideoFolder | None
) -> Splits:
    """`train_ids` says what may be trained on; without it, everything but the test videos may.

    Args:
        index: A dataset's, or its like.
        tested: By test set, the hashes of its videos.
    """
    videos, marks = np.array(index["video"]), np.array(index["split"])
    usable, left_out = np.ones(len(videos), bool), dict[str, int]()

    def leave_out(rows: np.ndarray, reason: str) -> None:
        if count := int((usable & rows).sum()):
            left_out[reason] = count
            usable[rows] = False

    strays = ""
    if data.train_ids:
        listed, unmatched = listed_rows(index, ids := read_ids(data.train_ids, data), folder)
        leave_out(~listed, "not in data.train_ids")
        strays = describe_unmatched(unmatched, len(ids), "the dataset") if unmatched else ""
    else:
        leave_out(is_test := marks == SPLIT_CODES["test"], "marked test")
        leave_out(among(videos, videos[is_test]), "of the same video as a clip marked test")
        for name, hashes in tested.items():
            # A test set that holds every clip asks for training scores, and is marked as overlapping.
            if (usable & ~(rows := rows_of(index, hashes))).any():
                leave_out(rows, f"of videos in data.test.{name}")

    held_out = videos[usable & (marks == SPLIT_CODES["validation"])]
    if not len(held_out):
        candidates = distinct(videos[usable])  # in order of hash, so no seed or row order changes the choice
        wanted = min(round(data.validation * len(candidates)), data.max_validation_clips)
        held_out = candidates[: wanted if wanted > 1 else 0]
    is_held_out = usable & among(videos, held_out)
    train, validation = np.flatnonzero(usable & ~is_held_out), np.flatnonzero(is_held_out)
    if len(train) < 2:
        cause = f"{data.train_ids} lists" if data.train_ids else "the splits and test sets leave"
        raise InputError(
            f"{data.annotations or data.dataset}: {cause} {len(train)} of its {len(videos)} clips "
            "to train on, and 2 are needed."
        )
    chosen = np.argsort(videos[validation], kind="stable")[: data.max_validation_clips]
    if surplus := len(validation) - len(chosen):
        left_out["of held-out videos, beyond data.max_validation_clips"] = surplus
    return Splits(train, np.sort(validation[chosen]), left_out, strays)
