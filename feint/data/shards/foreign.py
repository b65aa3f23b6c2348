"""Reading WebDatasets that others wrote, as video2dataset does: KEY.mp4, KEY.txt and KEY.json in tars."""

import json
import re
import shutil
import tarfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from glob import has_magic
from itertools import count, groupby
from pathlib import Path
from typing import Any

from feint.data.annotations.cells import whole_characters
from feint.data.annotations.column_names import SPLITS
from feint.data.annotations.ids import split_suffix
from feint.data.annotations.layouts import is_failed_download
from feint.data.shards.remote import explained, file_system, streamed
from feint.errors import InputError
from feint.records import Clip, Sample

MAX_TEXT_BYTES = 1 << 22
MAX_TARS = 1_000_000
BLOCK_BYTES = 1 << 20
CAPTION_KEYS = ("caption", "sentence", "captions", "encap")
FAILED_DOWNLOAD = "its download failed"

_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_VERSION_KEYS = ("mtime", "ETag", "LastModified", "Last-Modified", "updated")


@dataclass(frozen=True)
class Tar:
    location: str
    size: int
    version: str
    """Its date or tag, which changes when it does."""


@dataclass(frozen=True)
class TarSample:
    """A sample of a tar."""

    offset: int
    sample: Sample
    video: Path | None
    """A temporary copy under a generated name, for the caller to delete."""
    problem: str | None


def list_tars(source: str) -> list[Tar]:
    """The tars in a folder, or those that a name fits: `a.tar`, `*.tar` or `{000..099}.tar`."""
    system, path = file_system(source)
    with explained(source):
        if numbers := _RANGE.search(path):
            first, last = numbers.groups()
            if int(last) - int(first) >= MAX_TARS:
                raise InputError(f"{source} names more than {MAX_TARS} tars.")
            names = [
                path.replace(numbers[0], str(number).zfill(len(first)), 1)
                for number in range(int(first), int(last) + 1)
            ]
        elif not path.lower().endswith(".tar"):
            names = [
                name
                for name in system.ls(path.rstrip("/") + "/", detail=False)
                if name.lower().endswith(".tar")
            ]
        else:
            names = system.glob(path) if has_magic(path) and not Path(path).exists() else [path]
        tars = []
        for name in sorted(names):
            info = system.info(name)
            version = " ".join(str(info[key]) for key in _VERSION_KEYS if key in info)
            tars.append(
                Tar(system.unstrip_protocol(name) if "://" in source else name, info["size"] or 0, version)
            )
    if not tars:
        raise InputError(f"{source} holds no .tar files. Name an annotation file, or a WebDataset's folder.")
    return tars


def read_tar(
    tar: Tar, spool: Path, wanted: Callable[[int], bool] = lambda offset: True
) -> Generator[TarSample, None, None]:
    """The samples that start at wanted offsets, in one pass. Members' names never become paths."""
    numbers = count()
    with (
        streamed(tar.location) as file,
        explained(tar.location),
        tarfile.open(fileobj=file, mode="r|", errors="replace") as archive,
    ):
        for key, members in groupby(_files(archive), lambda member: _key_and_kind(member.name)[0]):
            offset, video, texts = None, None, {}
            for member in members:
                offset, kind = member.offset if offset is None else offset, _key_and_kind(member.name)[1]
                content: Any = archive.extractfile(member)
                if kind in ("txt", "json"):
                    texts[kind] = content.read(MAX_TEXT_BYTES + 1)
                elif (suffix := split_suffix(f".{kind}")[1]) and video is None and wanted(offset):
                    video = spool / f"{next(numbers)}{suffix}"
                    with video.open("wb") as copy:
                        shutil.copyfileobj(content, copy, BLOCK_BYTES)
            if offset is not None and wanted(offset):
                yield _entry(offset, key, video, texts)
        # tarfile takes a cut or a damaged header for the end. The true end is blocks of zeros.
        rest = archive.fileobj.read(BLOCK_BYTES)
        if not rest or any(rest):
            raise InputError(
                f"{tar.location} is cut short or damaged at byte {archive.offset}. Copy it again."
            )


def _files(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    for member in archive:
        # A sparse member can unpack to any size; macOS adds a hidden twin to each file.
        if member.isreg() and not member.issparse() and not member.name.rpartition("/")[2].startswith("."):
            yield member


def _key_and_kind(name: str) -> tuple[str, str]:
    """Split at the last dot, so that keys with dots stay apart."""
    key, _, kind = name.removeprefix("./").rpartition(".")
    return key, kind.lower()


def _entry(offset: int, key: str, video: Path | None, texts: dict[str, bytes]) -> TarSample:
    try:
        if any(len(text) > MAX_TEXT_BYTES for text in texts.values()):
            raise ValueError(f"over {MAX_TEXT_BYTES} bytes")
        metadata = dict(json.loads(texts.get("json", b"{}")))
        caption = texts.get("txt", b"").decode("utf-8-sig").strip()
    except (ValueError, TypeError, RecursionError) as error:
        return TarSample(offset, Sample(Clip(key), ()), video, f"its text cannot be read ({error})")
    listed: Any = caption or next((metadata[name] for name in CAPTION_KEYS if metadata.get(name)), [])
    captions = [
        whole_characters(text.strip())
        for text in (listed if isinstance(listed, list) else [listed])
        if isinstance(text, str)
    ]
    split = SPLITS.get(str(metadata.get("split")).lower(), "")
    sample = Sample(_clip(key, metadata), tuple(filter(None, captions)), split=split)
    problem = "it has no video" if video is None else None if sample.captions else "it has no caption"
    is_failed = video is None and is_failed_download(metadata.get("status"))
    return TarSample(offset, sample, video, FAILED_DOWNLOAD if is_failed else problem)


def _clip(key: str, metadata: dict[str, Any]) -> Clip:
    """video2dataset names a video's cuts KEY_0, KEY_1... They share an id, and so are held out together."""
    video, _, cut = key.rpartition("_")
    match metadata.get("clips"):
        case [[int() | float() as start, int() | float() as end]] if (
            video and cut.isdecimal() and start < end
        ):
            return Clip(video, start, end)
        case [_] if video and cut.isdecimal():
            return Clip(video)
    return Clip(key)
