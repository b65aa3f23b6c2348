"""Features of texts on disk, found by the text itself and stored many to a file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from feint.data.features import FeatureCache, is_whole
from feint.errors import InputError
from feint.files import digest, text_hash


class TextFeatures:
    """(rows, W) features of each text. Files are only ever added, so ranks and runs can share a folder.

    Args:
        identity: Everything that the features depend on, other than the text.
    """

    def __init__(self, folder: Path, identity: object) -> None:
        self._files = FeatureCache(folder, identity)
        self._listed: dict[Path, np.ndarray] = {}
        self._paths: list[Path] = []
        self._index = np.empty((4, 0), np.int64)  # by key: the key, its file, its first row, its rows

    def missing(self, texts: Iterable[str]) -> list[str]:
        """The distinct texts that are not stored, in their order."""
        self._read_new_files()
        distinct = list(dict.fromkeys(texts))
        return [text for text, at in zip(distinct, self._places(distinct), strict=True) if at < 0]

    def put(self, texts: Sequence[str], features: Sequence[Tensor]) -> None:
        keys, lengths = torch.from_numpy(_keys(texts)), torch.tensor([len(rows) for rows in features])
        self._files.put(digest(texts), {"keys": keys, "lengths": lengths, "rows": torch.cat(list(features))})

    def get(self, texts: Sequence[str]) -> list[Tensor]:
        if ((places := self._places(texts)) < 0).any():
            if self.missing(texts):
                raise InputError(f"{self._files.folder} lost features while in use. Run the command again.")
            places = self._places(texts)  # another rank wrote them
        _, files, firsts, lengths = self._index[:, places]
        found = {}
        for number in np.unique(files):
            with safe_open(self._paths[number], "pt") as file:
                rows = file.get_slice("rows")
                for at in np.flatnonzero(files == number).tolist():
                    found[at] = rows[firsts[at] : firsts[at] + lengths[at]]
        return [found[at] for at in range(len(texts))]

    def _places(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's column of the index, or -1."""
        keys, known = _keys(texts), self._index[0]
        if not len(known):
            return np.full(len(keys), -1)
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, places, -1)

    def _read_new_files(self) -> None:
        new = [path for path in self._files.paths() if path not in self._listed and is_whole(path)]
        for path in new:
            with safe_open(path, "np") as file:
                keys, lengths = file.get_tensor("keys"), file.get_tensor("lengths")
            self._listed[path] = np.stack([keys, np.cumsum(lengths) - lengths, lengths])
        if new:
            self._paths = sorted(self._listed)  # so that all take the same copy of a text stored twice
            index = np.hstack([np.insert(self._listed[path], 1, n, 0) for n, path in enumerate(self._paths)])
            self._index = index[:, np.argsort(index[0], kind="stable")]


def _keys(texts: Sequence[str]) -> np.ndarray:
    return np.array([text_hash(text) for text in texts], np.int64)
