"""Digests of what files hold. They follow a file that moves, and notice an edit that keeps its size."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from feint.files import digest, file_digest
from feint.journal import cache_folder
from feint.progress import working

REMEMBERED_FROM_BYTES = 1 << 23
"""Less is read again, which is as quick as looking it up."""

_MODEL_FILE = re.compile(
    r".*\.(safetensors|bin|pth?|ckpt|model|onnx)|.*(config|token|process|modules|labels|trained_on|amrlib).*\.json"
    r"|(vocab|merges)\.\w+"
)


def sha256s(paths: Sequence[Path], known: list[str] | None = None) -> list[str]:
    """Each file's SHA-256, or "" if it cannot be read. Large files are read again only once they are touched.

    Args:
        known: The answer, from the writer of the files, to be remembered.
    """
    stamps = {path: _stamp(path) for path in paths}
    if sum(stamp[0] for stamp in stamps.values()) < REMEMBERED_FROM_BYTES:
        return known or [_sha256(path) for path in paths]
    name = digest([(path.resolve(), stamps[path]) for path in paths])
    memo = cache_folder(None, "checksums") / name[:2] / name
    with suppress(OSError, ValueError):
        *saved, check = memo.read_text().split(",")
        if check == digest(saved):
            return saved
    with working(f"Checking the content of {paths[0].parent}"):
        found = known or [_sha256(path) for path in paths]
    if not all(found):  # a read may fail only once
        return found
    with suppress(OSError):  # a home folder may be read-only on a cluster's nodes
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(",".join([*found, digest(found)]))
    return found


def content_digest(paths: Iterable[Path]) -> str:
    """Of these files' contents, in this order, whatever their names."""
    return digest(sha256s(list(paths)))


def model_digest(path: Path) -> str:
    """Of a file, or of those in a model's folder that decide what it computes: not its card, nor notes."""
    if path.is_file():
        return content_digest([path])
    if not (path / "config.json").exists() and (path / "model").is_dir():  # a run's folder
        path = path / "model"
    files = sorted(
        file
        for depth in range(4)
        for file in path.glob("[!.]*/" * depth + "[!.]*")
        if _MODEL_FILE.fullmatch(file.name)
    )
    return digest([[file.relative_to(path) for file in files], sha256s(files)])


def _stamp(path: Path) -> tuple[int, ...]:
    """No program can set the time of a file's last change of status, as it can that of its content."""
    try:
        status = path.stat()
    except OSError:
        return (0,)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _sha256(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError:
        return ""
