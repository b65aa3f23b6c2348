"""Which of a dataset's clips are trained on and which are held out, decided by video."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from feint.config.data import DataConfig
from feint.data.annotations.ids import read_ids, video_key
from feint.data.annotations.reader import read_annotations
from feint.data.clips import is_dataset
from feint.data.shards.dataset import SPLIT_CODES, Dataset
from feint.errors import InputError
from feint.files import text_hash
from feint.progress import note


@dataclass(frozen=True)
class Splits:
    """Sample numbers, ascending."""

    train: np.ndarray
    validation: np.ndarray


def video_hashes(keys: Iterable[str]) -> np.ndarray:
    """Video keys as a dataset's index holds them."""
    return np.array([text_hash(key) for key in keys], np.int64)


def distinct(hashes: np.ndarray) -> np.ndarray:
    """Ascending. On millions of hashes this is many times faster than `np.unique`."""
    ordered = np.sort(hashes)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def _among(hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`np.isin`, without its sorted copies of `hashes`."""
    if not len(wanted):
        return np.zeros(len(hashes), bool)
    ordered = np.sort(wanted)
    return ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes


def videos_of_test_set(data: DataConfig, name: str) -> np.ndarray:
    """The hashes of the videos in one of the recipe's test sets."""
    source = data.test[name]
    if is_dataset(source):
        hashes = Dataset(source).index()["video"]
    else:
        hashes = video_hashes({video_key(annotation.clip.video) for annotation in read_annotations(source)})
    return (
        np.intersect1d(hashes, video_hashes(read_ids(data.test_ids[name])))
        if name in data.test_ids
        else hashes
    )


def split_dataset(dataset: Dataset, data: DataConfig) -> Splits:
    """`train_ids` says what may be trained on; without it, everything but the test videos may."""
    videos, marks = np.array(dataset.index()["video"]), np.array(dataset.index()["split"])
    if data.train_ids:
        usable = _among(videos, video_hashes(read_ids(data.train_ids)))
    else:
        usable = ~_among(videos, videos[marks == SPLIT_CODES["test"]])
        for name in data.test:
            untested = usable & ~_among(videos, videos_of_test_set(data, name))
            # A test set that holds every clip asks for training scores, and is marked as overlapping.
            if untested.any() and untested.sum() < usable.sum():
                note(f"Not training on {usable.sum() - untested.sum()} clips of videos in data.test.{name}.")
                usable = untested

    held_out = videos[usable & (marks == SPLIT_CODES["validation"])]
    if not len(held_out):
        candidates = distinct(videos[usable])  # in order of hash, so no seed or row order changes the choice
        wanted = min(round(data.validation * len(candidates)), data.max_validation_clips)
        held_out = candidates[: wanted if wanted > 1 else 0]
    is_held_out = usable & _among(videos, held_out)
    train, validation = np.flatnonzero(usable & ~is_held_out), np.flatnonzero(is_held_out)
    if len(train) < 2:
        cause = f"{data.train_ids} lists" if data.train_ids else "the splits and test sets leave"
        raise InputError(
            f"{dataset}: {cause} {len(train)} of its {len(dataset)} clips to train on, and 2 are needed."
        )
    chosen = np.argsort(videos[validation], kind="stable")[: data.max_validation_clips]
    return Splits(train, np.sort(validation[chosen]))
