"""May this be written here? feint replaces only its own output of the same kind, and never an input."""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from feint.errors import InputError
from feint.files import PARTIAL_SUFFIX, atomic, remove, restore

FORMAT_SUFFIXES = re.compile(
    r"\.(csv|tsv|xlsx?|jsonl?|ya?ml|xml|parquet|arrow|np[yz]|pt|pth|ckpt|pkl|h5|safetensors|onnx|tar|zip|gz|"
    r"html?|md|pdf|py|srt|vtt|png|jpe?g|svg|gif|mp4|m4v|mov|mkv|webm|avi|mpe?g|mts)",
    re.IGNORECASE,
)
SIGNATURE_BYTES = 1 << 20
"""How much of each end of a file is searched for its signature."""


@dataclass(frozen=True)
class Kind:
    """A kind of file or folder that feint writes, and how one is known again."""

    name: str
    signature: bytes = b""
    """A pattern that the file holds, or the folder's marker."""
    suffixes: tuple[str, ...] = ()
    """The formats that a file's name may promise."""
    marker: str | None = None
    """For a folder: globs, parted by |, one of which a file in it matches."""
    members: str = ""
    """For a folder: a pattern for the names that feint writes. All else in it is the user's, and is kept."""
    shares_folder: bool = False
    """Whether it may be written into a folder that holds other things, its inputs too."""
    disposable: bool = False
    """Whether an earlier one is replaced without --overwrite."""

    def recognises(self, path: Path) -> bool:
        files = (
            [file for name in self.marker.split("|") for file in path.glob(name)] if self.marker else [path]
        )
        return any(file.is_file() and re.search(self.signature, _ends(file)) for file in files)

    def owns(self, name: str) -> bool:
        return re.fullmatch(self.members, name) is not None


def json_figures(*keys: str) -> Kind:
    """The JSON file of a command whose figures have one of these top-level keys, or are empty."""
    signature = rb'\A\{\}\n\Z|\n  "(%s)": ' % "|".join(keys).encode()
    return Kind("this command's figures", signature, (".json",), disposable=True)


def html_page(template: str, mark: str) -> Kind:
    """A page rendered from `template`, which `mark` tells from feint's other pages."""
    policy = """content="default-src 'none'; style-src 'unsafe-inline';"""
    signature = re.escape(policy).encode() + rb"(?s:.*)" + mark.encode()
    return Kind(f"a {template} page that feint wrote", signature, (".html", ".htm"))


PICTURE = Kind("a picture that feint drew", rb"tEXtSoftware\0feint", (".png",))
VIDEO = Kind("a video that feint wrote", rb"Written by feint", (".mp4",))
INDEX = Kind("an index", rb'(?s)\A.{8}\{.{0,400}"owners":', (".safetensors",))
MODEL = Kind(
    "an exported model",
    rb'\n  "trained_videos": ',
    marker="provenance.json",
    members=r"README\.md|(config|preprocessing|provenance|trained_on|(pre)?processor_config)\.json"
    r"|(modules|config_sentence_transformers|sentence_bert_config|labels)\.json"
    r"|tokenizer(_config)?\.json|(model|temporal_head)\.safetensors"
    r"|(video|text)\.onnx(\.data)?|model\.(ckpt|pth?)",
)


def check_output(
    path: Path | None, kind: Kind, *, overwrite: bool = False, inputs: Iterable[Path | str | None] = ()
) -> None:
    """Refuse, before the work, what would fail or lose something after it. None is no output.

    Args:
        inputs: The files and folders that the command reads, and its other outputs.
    """
    if path is None:
        return
    target = path.resolve()
    restore(target)
    for source in (Path(source).resolve() for source in inputs if source):
        if source == target and not kind.shares_folder:
            raise InputError(
                f"{path} is named twice, and writing it would lose the other. Choose another name."
            )
        if target in source.parents and kind.owns(source.relative_to(target).parts[0]):
            raise InputError(
                f"Writing {path} would replace {source}, which is an input. Choose another name."
            )
    if not kind.marker and target.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if (
        FORMAT_SUFFIXES.fullmatch(path.suffix)
        and not target.is_dir()
        and path.suffix.lower() not in kind.suffixes
    ):
        ending = f"a name that ends in {' or '.join(kind.suffixes)}" if kind.suffixes else "another name"
        what = "a folder" if kind.marker else f"not a {path.suffix} file"
        raise InputError(f"Cannot write {path}: the output is {what}. Choose {ending}.")
    places = [*([target] if kind.shares_folder and target.is_dir() else []), *target.parents]
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir() or not (os.access(nearest, os.W_OK) or kind.recognises(target)):
        raise InputError(f"Cannot write {path}: {nearest} is not a folder open to you. Choose another place.")
    if not (taken := _in_the_way(path, kind)):
        return
    if not kind.recognises(target):
        what = "" if taken == path else "part of "
        raise InputError(f"{taken} is not {what}{kind.name}, so it is not replaced. Choose another name.")
    if not (overwrite or kind.disposable):
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def replacing(path: Path, kind: Kind) -> Iterator[Path]:
    """Yield a file's temporary name or an empty folder, which takes the place of `path` once it is whole.

    Whether it may is for `check_output` to say, before the work. The user's own files in a folder are kept.
    """
    target = path.resolve()
    for leftover in target.parent.glob(f".{glob.escape(target.name)}.*{PARTIAL_SUFFIX}"):
        remove(leftover)
    with atomic(target) as temporary:
        if kind.marker:
            temporary.mkdir()
        yield temporary
        for entry in target.iterdir() if kind.marker and target.is_dir() else ():
            kept = temporary / entry.name
            if kind.owns(entry.name) or kept.exists():
                continue
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, kept, symlinks=True)
            else:
                shutil.copy2(entry, kept, follow_symlinks=False)


def _in_the_way(path: Path, kind: Kind) -> Path | None:
    """What writing would replace. An empty file or folder holds nothing to lose."""
    if not path.is_dir():
        is_empty = not kind.marker and path.is_file() and not path.stat().st_size
        return path if path.exists() and not is_empty else None
    if kind.shares_folder:
        return next((entry for entry in sorted(path.iterdir()) if kind.owns(entry.name)), None)
    return path if any(path.iterdir()) else None


def _ends(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
        file.seek(max(len(head), path.stat().st_size - SIGNATURE_BYTES))
        return head + file.read()
