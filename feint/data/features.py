"""Tensors that are costly to compute, kept on disk."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from safetensors import safe_open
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
        return self._path(key).is_file()

    def put(self, key: object, tensors: Mapping[str, Tensor]) -> None:
        with atomic(self._path(key)) as temporary:
            temporary.write_bytes(save({name: value.cpu().contiguous() for name, value in tensors.items()}))

    def get(self, key: object, names: Iterable[str] | None = None) -> dict[str, Tensor]:
        """An entry's tensors, or only the named ones."""
        with safe_open(self._path(key), "pt") as file:
            return {name: file.get_tensor(name) for name in (file.keys() if names is None else names)}

    def remember(self, key: object, compute: Callable[[], Mapping[str, Tensor]]) -> dict[str, Tensor]:
        if key not in self:
            self.put(key, compute())
        return self.get(key)

    def _path(self, key: object) -> Path:
        name = digest(key)
        return self.folder / name[:2] / f"{name}.safetensors"


def file_key(path: Path) -> list[object]:
    """A cache key that changes when the file does."""
    status = path.stat()
    return [path.resolve(), status.st_size, status.st_mtime_ns]
