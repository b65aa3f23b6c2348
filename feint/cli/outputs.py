"""Checks on the files that a command is about to write, made before its work."""

from collections.abc import Iterable
from pathlib import Path

from feint.errors import InputError


def check_outputs(*outputs: Path | None, json: Path | None = None, inputs: Iterable[Path | None]) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done.

    Args:
        json: The file of figures, which replaces an earlier one but no other kind of file.
    """
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, [*outputs, json]):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to write.")
        if path.resolve() in taken:
            raise InputError(
                f"{path} is named twice, and writing it would lose the other. Choose another name."
            )
        if not (folder := next(parent for parent in path.resolve().parents if parent.exists())).is_dir():
            raise InputError(f"Cannot write {path}: {folder} is a file. Choose another place.")
        taken.add(path.resolve())
    if json and json.suffix.lower() not in (".json", "") and json.is_file() and json.stat().st_size:
        raise InputError(f"{json} already exists, and is no .json file. Choose another name for --json.")
