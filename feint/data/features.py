"""Tensors that are costly to compute, kept on disk."""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from feint.files import atomic, digest


class FeatureCache:
    """One file per entry, each written atomically, so that ranks and runs can share a folder.

    Args:
        identity: Everything that all entries depend on, such as a digest of the weights.
            Identities and keys are any JSON-like values.
    """

    def __init__(self, folder: Path, identity: object) -> None:
        self.folder = folder / digest(identity)

    def __contains__(self, key: object) -> bool:
        """A damaged entry counts as absent, so that it is computed again."""
        return is_whole(self._path(key))

    def paths(self) -> list[Path]:
        """The entries' files."""
        return list(self.folder.glob("??/*.safetensors"))

    def put(self, key: object, tensors: Mapping[str, Tensor]) -> None:
        stored = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        with atomic(self._path(key)) as temporary:
            temporary.write_bytes(save(stored, {"checksum": _checksum(stored)}))

    def get(self, key: object, names: Iterable[str] | None = None) -> dict[str, Tensor]:
        """An entry's tensors, or only the named ones."""
        with safe_open(self._path(key), "pt") as file:
            return {name: file.get_tensor(name) for name in (file.keys() if names is None else names)}

    def _path(self, key: object) -> Path:
        name = digest(key)
        return self.folder / name[:2] / f"{name}.safetensors"


def is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            expected, names = (file.metadata() or {}).get("checksum"), file.keys()
            return expected is None or expected == _checksum({name: file.get_tensor(name) for name in names})
    except (FileNotFoundError, SafetensorError):
        return False


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    return str(sum(zlib.crc32(value.flatten().view(torch.uint8).numpy().data) for value in tensors.values()))
