"""The files of a dataset, checked against its manifest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feint.data.shards import MANIFEST
from feint.errors import InputError
from feint.files import read_json


class Store:
    """A dataset's folder."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.folder = Path(location)

    def has_manifest(self) -> bool:
        return (self.folder / MANIFEST).is_file()

    def manifest(self) -> Any:
        if not self.has_manifest():
            raise InputError(f"{self.location} is not a dataset: it has no {MANIFEST}. Run `feint prepare`.")
        return read_json(self.folder / MANIFEST)

    def path(self, listing: Mapping[str, Any]) -> Path:
        """A local path to the file that the manifest lists. A tar cut short would still read, so sizes count."""
        if Path(listing["file"]).name != listing["file"]:
            raise InputError(
                f"{self.location}/{MANIFEST} lists {listing['file']}, which is outside the dataset."
            )
        path = self.folder / listing["file"]
        size = path.stat().st_size if path.is_file() else None
        if size != listing["bytes"]:
            state = (
                "is missing"
                if size is None
                else f"has {size} bytes where the manifest says {listing['bytes']}"
            )
            raise InputError(f"{path} {state}. Copy it again, or prepare the dataset with --overwrite.")
        return path
