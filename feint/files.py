"""Files that are whole or absent, and the digests that tell when one is out of date."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feint.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield temporary
        for written in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            _flush(written)
        if temporary.is_dir() and path.is_dir():
            # A rename cannot replace a folder that holds files.
            previous = path.rename(temporary.with_suffix(".old" + PARTIAL_SUFFIX))
            temporary.rename(path)
            remove(previous)
        else:
            temporary.replace(path)
    finally:
        remove(temporary)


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
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def refuse_overwrite(path: Path, overwrite: bool) -> None:
    """Stop before a command replaces a result, unless the user asked for that."""
    if not overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


def refuse_replacing(folder: Path, overwrite: bool, marker: str, kind: str) -> None:
    """Even `overwrite` replaces only a folder of this kind, which is one that holds the file `marker`."""
    refuse_overwrite(folder, overwrite)
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not (folder / marker).exists()):
        raise InputError(f"{folder} is not {kind}, so it is not replaced. Choose another name.")


def digest(value: Any) -> str:
    """A short, stable name for a JSON-like value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(text: str) -> int:
    """A non-negative 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def shipped(folder: str) -> Path:
    """Where `configs` or `slurm` is: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "shipped" / folder
    return installed if installed.is_dir() else package.parent / folder
