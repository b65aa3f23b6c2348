"""The files of a dataset, here or behind an fsspec URL, checked against its manifest."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from feint.data.shards.cache import LIMIT_VARIABLE, ShardCache
from feint.data.shards.remote import explained, file_system
from feint.data.shards.shard_writer import MANIFEST
from feint.errors import InputError
from feint.files import read_json
from feint.fingerprints import sha256s

Listing = Mapping[str, Any]
"""A file's entry in the manifest: `file`, `bytes` and `sha256`."""

REMOTE_SIZES_CHECKED = 64
REMEDY = "Copy it again, or replace the dataset with `feint prepare --overwrite`."


def open_store(location: str) -> "Store":
    return RemoteStore(location) if "://" in location else Store(location)


class Store:
    """A dataset's folder."""

    is_remote = False

    def __init__(self, location: str) -> None:
        self.location = location

    @property
    def folder(self) -> Path:
        """Where to write."""
        return Path(self.location)

    def has_manifest(self) -> bool:
        return (self.folder / MANIFEST).is_file()

    def manifest(self) -> Any:
        if not self.has_manifest():
            raise InputError(f"{self.location} is not a dataset: it has no {MANIFEST}. Run `feint prepare`.")
        try:
            return read_json(self.folder / MANIFEST)
        except InputError as error:
            raise InputError(f"{error} {REMEDY}") from error

    def path(self, listing: Listing) -> Path:
        """A lasting local path to a listed file. A tar cut short would still read, so sizes count."""
        path = self.folder / self._name(listing)
        _require_size(path, path.stat().st_size if path.is_file() else None, listing)
        return path

    def open(self, listing: Listing) -> BinaryIO:
        return self.path(listing).open("rb")

    def verify(self, listings: Sequence[Listing], contents: bool) -> None:
        for listing in listings:
            path = self.path(listing)
            if contents and sha256s([path]) != [listing["sha256"]]:
                raise InputError(f"{path} has changed since it was written: its checksum differs. {REMEDY}")

    def require_room(self, shards: Sequence[Listing], window: int) -> None:
        """Stop if shuffling `window` shards at a time would fetch them over and over."""

    def _name(self, listing: Listing) -> str:
        if not re.fullmatch(r"\w[\w.-]*", name := listing["file"]):
            raise InputError(f"{self.location}/{MANIFEST} lists {name}, which is outside the dataset.")
        return name


class RemoteStore(Store):
    """A read-only dataset whose shards are fetched as they are needed, each against its checksum."""

    is_remote = True

    def __init__(self, location: str) -> None:
        super().__init__(location.rstrip("/"))
        self.cache = ShardCache.of_this_machine()

    @property
    def folder(self) -> Path:
        raise InputError(
            f"{self.location} is remote, so it cannot be added to. "
            "Run `feint prepare` and `feint negatives` on a local folder, and upload that."
        )

    def has_manifest(self) -> bool:
        system, root = file_system(self.location)
        with explained(self.location):
            return system.exists(f"{root}/{MANIFEST}")

    def manifest(self) -> Any:
        system, root = file_system(self.location)
        with explained(f"{self.location}/{MANIFEST}"):
            return json.loads(system.cat_file(f"{root}/{MANIFEST}"))

    def path(self, listing: Listing) -> Path:
        """For the indices, which are small and mapped into memory, and so are never evicted."""
        kept = ShardCache(self.cache.folder / "indices", math.inf)
        self._open(kept, listing).close()
        return kept.folder / listing["sha256"]

    def open(self, listing: Listing) -> BinaryIO:
        return self._open(self.cache, listing)

    def verify(self, listings: Sequence[Listing], contents: bool) -> None:
        """Each size is a request, so a spread of them is asked for. Contents are checked as they arrive."""
        spread = listings[:: -math.ceil(len(listings) / REMOTE_SIZES_CHECKED)]
        system, root = file_system(self.location)
        for listing in spread:
            with explained(url := f"{self.location}/{self._name(listing)}"):
                size = system.size(f"{root}/{listing['file']}")
            if size is not None:  # a server need not say
                _require_size(url, size, listing)

    def require_room(self, shards: Sequence[Listing], window: int) -> None:
        # A batch may straddle two windows.
        needed = sum(sorted(shard["bytes"] for shard in shards)[-2 * window :])
        if needed > self.cache.limit_bytes:
            raise InputError(
                f"Shuffling {window} shards of {self.location} at a time needs {needed / 1e9:.3g} GB "
                f"of local disk, but {LIMIT_VARIABLE} is {self.cache.limit_bytes / 1e9:g}. "
                "Raise it, or lower train.shuffle_shards."
            )

    def _open(self, cache: ShardCache, listing: Listing) -> BinaryIO:
        if not re.fullmatch("[0-9a-f]{64}", str(listing.get("sha256"))):
            raise InputError(f"{self.location}/{MANIFEST} has no valid checksum for {listing['file']}.")
        return cache.open(f"{self.location}/{self._name(listing)}", listing["bytes"], listing["sha256"])


def _require_size(file: object, size: int | None, listing: Listing) -> None:
    if size != listing["bytes"]:
        state = (
            "is missing" if size is None else f"has {size} bytes where the manifest says {listing['bytes']}"
        )
        raise InputError(f"{file} {state}. {REMEDY}")
