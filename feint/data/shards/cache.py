"""Local copies of remote shards, within a size limit, shared by all the processes of a machine."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from feint.config.fields import convert
from feint.data.shards.remote import explained, streamed
from feint.errors import InputError
from feint.files import PARTIAL_SUFFIX

FOLDER_VARIABLE = "FEINT_SHARD_CACHE"
LIMIT_VARIABLE = "FEINT_SHARD_CACHE_GB"
DEFAULT_LIMIT_GB = 20
RETRY_DELAYS_SECONDS = (1.0, 5.0, 20.0)
BLOCK_BYTES = 1 << 23


class ShardCache:
    """Files are named by their checksums. The one unused for longest makes room for a new one."""

    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self.folder, self.limit_bytes = folder, limit_bytes

    @classmethod
    def of_this_machine(cls) -> "ShardCache":
        """Set by the environment, because disks differ between machines while a recipe stays the same."""
        limit = convert(os.environ.get(LIMIT_VARIABLE, DEFAULT_LIMIT_GB), float, LIMIT_VARIABLE)
        folder = Path(os.environ.get(FOLDER_VARIABLE) or tempfile.gettempdir(), f"feint-shards-{os.getuid()}")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise InputError(f"{folder} belongs to another user. Set {FOLDER_VARIABLE} to a folder of yours.")
        return cls(folder, 1e9 * limit)

    def open(self, url: str, size: int, sha256: str) -> BinaryIO:
        """The file at `url`, fetched if need be. It stays readable even if it is evicted meanwhile."""
        path = self.folder / sha256
        with suppress(FileNotFoundError):
            return _touched(path)
        # Readers of one shard wait for a single download; 256 locks serve any number of shards.
        with FileLock(self.folder / "locks" / sha256[:2]):
            with suppress(FileNotFoundError):
                return _touched(path)
            for delay in RETRY_DELAYS_SECONDS:
                with suppress(InputError):
                    return self._fetch(url, size, path)
                time.sleep(delay)
            return self._fetch(url, size, path)

    def _fetch(self, url: str, size: int, path: Path) -> BinaryIO:
        partial = path.with_suffix(PARTIAL_SUFFIX)
        with FileLock(self.folder / "locks" / "room"):
            partial.unlink(missing_ok=True)
            self._make_room(size)
            file = partial.open("w+b")
            file.truncate(size)  # so that other downloads count this one in full
        try:
            _copy_checked(url, file, size, path.name)
        except BaseException:
            partial.unlink(missing_ok=True)
            file.close()
            raise
        with FileLock(self.folder / "locks" / "room"), suppress(FileNotFoundError):
            partial.rename(path)
        return file

    def _make_room(self, size: int) -> None:
        files = []
        for path in self.folder.glob("[0-9a-f]" * 64 + "*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        excess = size + sum(taken for _, taken, _ in files) - self.limit_bytes
        for _, taken, path in sorted(files):
            if excess > 0:
                path.unlink(missing_ok=True)
                excess -= taken


def _touched(path: Path) -> BinaryIO:
    os.utime(path)
    return path.open("rb")


def _copy_checked(url: str, file: BinaryIO, size: int, sha256: str) -> None:
    checksum = hashlib.sha256()
    with streamed(url) as source:
        while file.tell() <= size:
            with explained(url):
                block = source.read(BLOCK_BYTES)
            if not block:
                break
            checksum.update(block)
            file.write(block)
    if checksum.hexdigest() != sha256:
        raise InputError(f"{url} does not have the checksum that the manifest lists. Upload it again.")
    file.flush()
    os.fsync(file.fileno())
    file.seek(0)
