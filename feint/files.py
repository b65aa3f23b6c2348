"""Files that are whole or absent, and the digests that tell when one is out of date."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from feint.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which replaces `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    restore(path)
    try:
        yield temporary
        for written in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            if not written.is_symlink():
                _flush(written)
        if temporary.is_dir() and path.is_dir():
            path.rename(_previous(path))  # a rename cannot replace a folder that holds files
        temporary.replace(path)
    except (OSError, SafetensorError) as error:
        # An error that names another file comes from reading that one.
        if temporary.name not in str(getattr(error, "filename", None) or temporary):
            raise
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from error
    finally:
        remove(temporary)
        restore(path)


def restore(path: Path) -> None:
    """Settle a folder's swap that a kill interrupted: the old one returns unless the new one arrived."""
    if (previous := _previous(path)).is_dir():
        if path.exists():
            remove(previous)
        else:
            previous.rename(path)


def _previous(path: Path) -> Path:
    return path.parent / f".{path.name}.previous"


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file or folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        # Half an emoji, or a file name that is not Unicode, becomes the escape that JSON has for it.
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def digest(value: Any) -> str:
    """A short, stable name for a JSON-like value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(text: str) -> int:
    """A non-negative 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()) >> 1


def shipped(folder: str) -> Path:
    """Where `configs` or `slurm` is: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "shipped" / folder
    return installed if installed.is_dir() else package.parent / folder


def files_below(root: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """Every file with one of these lower-case suffixes, hidden ones aside, in a fixed order."""
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        # Datasets are often linked in, and a link may point back up.
        visited.add(os.path.realpath(folder))
        unvisited = (name for name in subfolders if os.path.realpath(Path(folder, name)) not in visited)
        subfolders[:] = sorted(name for name in unvisited if name[0] != ".")
        for name in sorted(names):
            if name[0] != "." and name[name.rfind(".") :].lower() in suffixes:
                yield Path(folder, name)
