"""Writing a set of WebDataset tars, by one job or many, so that a kill loses at most one shard."""

import io
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from feint.errors import InputError
from feint.files import atomic, file_digest, read_json, remove, write_json
from feint.fingerprints import sha256s
from feint.records import Part

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def sample_key(shard: int, position: int) -> str:
    """Keys are generated: users' ids may repeat, or hold the dots at which webdataset splits names."""
    return f"{shard:06d}_{position:06d}"


class ShardWriter:
    """Shards gather in a hidden folder, each with a receipt, and are published together.

    Args:
        folder: The dataset.
        name: What the set's file names begin with.
        digests: For each shard, a digest of all that decides its content.
    """

    def __init__(self, folder: Path, name: str, digests: Sequence[str]) -> None:
        self.folder, self.name, self.digests = folder, name, digests
        self.work = folder / f".{name}.work"

    @contextmanager
    def claimed(self, part: Part) -> Iterator[None]:
        """Runs that share a dataset take turns, so that the later ones find the work done."""
        path = self.folder / f".{self.name}-{part.index}-of-{part.count}.lock"
        with FileLock(path):
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    def pending(self, part: Part) -> list[int]:
        """The shards of this part that are still to be written."""
        return [shard for shard in range(len(self.digests)) if part.owns(shard) and not self.receipt(shard)]

    def receipt(self, shard: int) -> dict[str, Any] | None:
        """What `write` recorded of a shard, if that is whole and up to date."""
        tar = self._tar(shard)
        try:
            receipt = read_json(tar.with_suffix(".json"))
            current = receipt["digest"] == self.digests[shard] and tar.stat().st_size == receipt["bytes"]
        except (FileNotFoundError, InputError):
            return None
        return receipt if current else None

    def write(self, shard: int, samples: Iterable[Mapping[str, bytes]], notes: Mapping[str, Any]) -> None:
        """Write each sample's members, named by extension. `notes` is read after the last sample."""
        path, offsets = self._tar(shard), []
        with atomic(path) as temporary, tarfile.open(temporary, "w", format=tarfile.USTAR_FORMAT) as tar:
            for position, members in enumerate(samples):
                offsets.append(tar.offset)
                for extension, content in members.items():
                    member = tarfile.TarInfo(f"{sample_key(shard, position)}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
        receipt = {"digest": self.digests[shard], "bytes": path.stat().st_size, "sha256": file_digest(path)}
        write_json(path.with_suffix(".json"), {**receipt, "offsets": offsets, **notes})

    @contextmanager
    def receipts(self) -> Iterator[list[dict[str, Any]] | None]:
        """Lock the dataset, and yield every receipt, or None while another part is unfinished."""
        with FileLock(self.folder / ".lock"):
            receipts = [self.receipt(shard) for shard in range(len(self.digests))]
            yield [receipt for receipt in receipts if receipt] if all(receipts) else None

    def publish(
        self,
        receipts: list[dict[str, Any]],
        columns: Mapping[str, np.ndarray],
        manifest_with: Callable[[dict[str, Any]], dict[str, Any]],
    ) -> None:
        """Move the shards into place, then write their index and the manifest that lists them."""
        columns = {
            "offset": np.array([at for receipt in receipts for at in receipt["offsets"]], "<i8"),
            **columns,
        }
        index = np.rec.fromarrays(list(columns.values()), names=list(columns))  # type: ignore[call-overload]
        index_path = self.folder / f"{self.name}.index.npy"
        with atomic(index_path) as temporary, temporary.open("wb") as file:
            np.save(file, index)
        shards = []
        for shard, receipt in enumerate(receipts):
            path = self._tar(shard).replace(self.folder / self._tar(shard).name)
            sha256s([path], known=[receipt["sha256"]])
            shards.append({"file": path.name, "samples": len(receipt["offsets"])})
            shards[-1] |= {"bytes": receipt["bytes"], "sha256": receipt["sha256"]}
        listing = {
            "file": index_path.name,
            "bytes": index_path.stat().st_size,
            "sha256": file_digest(index_path),
        }
        write_json(self.folder / MANIFEST, manifest_with({"index": listing, "shards": shards}))
        remove(self.work)

    def _tar(self, shard: int) -> Path:
        return self.work / f"{self.name}-{shard:06d}.tar"
