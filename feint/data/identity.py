"""Which video is this? Its path below the videos folder, however an annotation or a list of ids spells it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.config.data import VIDEO_SUFFIXES
from feint.data.annotations.ids import split_suffix, video_key, youtube_cut
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.files import files_below, text_hash
from feint.progress import note
from feint.records import Annotation, Clip

IDENTITY_COLUMNS = ("video", "id", "name")
"""In a dataset's index: hashes of the identity, of the id as it was written, and of its last part."""
SHOWN_IDS = 3


def identity(video: str, folder: VideoFolder | None) -> str:
    """With no folder, or no such file in it, the id is all that there is to go by."""
    return (folder and folder.identity(video)) or video_key(video)


def spellings(video: str, folder: VideoFolder | None) -> set[str]:
    """All that a stored dataset or model may know this video by: the first release kept ids as written."""
    own, name = identity(video, folder), video_key(video).rpartition("/")[2]
    return {own, video_key(video), *([name] if folder and folder.identities(name) == {own} else [])}


def identity_row(video: str, folder: VideoFolder | None) -> list[int]:
    """A clip's values in IDENTITY_COLUMNS."""
    own = identity(video, folder)
    return [text_hash(key) for key in (own, video_key(video), own.rpartition("/")[2])]


def video_hashes(keys: Iterable[str]) -> np.ndarray:
    """Video keys as a dataset's index holds them."""
    return np.array([text_hash(key) for key in keys], np.int64)


def one_id_per_video(rows: Sequence[Annotation], folder: VideoFolder | None) -> list[Annotation]:
    """The rows, with each file called as the first of them calls it."""
    rows = _already_cut(rows, folder) if folder else rows
    first: dict[str, str] = {}
    ids = {
        video: video if youtube_cut(video) else first.setdefault(identity(video, folder), video)
        for video in dict.fromkeys(row.clip.video for row in rows)
    }
    return [
        row if (name := ids[row.clip.video]) == row.clip.video or video_key(name) == video_key(row.clip.video)
        else replace(row, clip=replace(row.clip, video=name))
        for row in rows
    ]  # fmt: skip


def from_root(rows: list[Annotation], source: Path, folder: VideoFolder | None) -> list[Annotation]:
    """An annotated folder's ids start at that folder, which may be one of several below the videos folder."""
    if not (folder and source.is_dir() and any(files_below(source, VIDEO_SUFFIXES))):
        return rows
    below = source.resolve().relative_to(folder.root.resolve())
    return [replace(row, clip=replace(row.clip, video=(below / row.clip.video).as_posix())) for row in rows]


def _already_cut(rows: Sequence[Annotation], folder: VideoFolder) -> Sequence[Annotation]:
    """Where a video is missing but its clip lies there as ID_START_END, that file is the clip, whole."""
    cuts = {}
    for clip in {
        row.clip for row in rows if row.clip.end is not None and not folder.identities(row.clip.video)
    }:
        stem = split_suffix(clip.video)[0]
        for name in (f"{stem}_{clip.start or 0:{form}}_{clip.end:{form}}" for form in (".10g", "06.10g")):
            if folder.identities(name):
                cuts[clip] = Clip(name)
    if cuts:
        example = min(cut.video for cut in cuts.values())
        note(f"{len(cuts):,} clips are already cut, and are read whole from files such as {example}.")
    return [replace(row, clip=cuts[row.clip]) if row.clip in cuts else row for row in rows] if cuts else rows


def listed_annotations(
    rows: Sequence[Annotation], ids: Collection[str], folder: VideoFolder | None
) -> tuple[list[Annotation], list[str]]:
    """The rows of the listed videos, and the ids that match none."""
    videos = list(dict.fromkeys(row.clip.video for row in rows))
    chosen, unmatched = listed_rows(as_index([identity_row(video, folder) for video in videos]), ids, folder)
    kept = {video for video, is_chosen in zip(videos, chosen, strict=True) if is_chosen}
    return [row for row in rows if row.clip.video in kept], unmatched


def as_index(rows: Sequence[Sequence[int]], *further: str) -> np.ndarray:
    """Rows that begin as `identity_row` does, with named columns like a dataset's index."""
    return np.array(list(map(tuple, rows)), [(name, "<i8") for name in (*IDENTITY_COLUMNS, *further)])


def listed_rows(
    index: np.ndarray, ids: Collection[str], folder: VideoFolder | None
) -> tuple[np.ndarray, list[str]]:
    """Which rows of an index show the listed videos, and the ids that match none."""
    pairs = [(video, key) for video in ids for key in spellings(video, folder)]
    hashes = video_hashes(key for _, key in pairs)
    chosen, known = rows_of(index, hashes), among(hashes, hashes_in(index))
    unmatched = set(ids) - {video for (video, _), found in zip(pairs, known, strict=True) if found}
    if unmatched and folder is None and "name" in (index.dtype.names or ()):
        # An id may leave out its subfolder, as it may where the videos are at hand.
        bare = {text_hash(video): video for video in unmatched}
        named = among(index["name"], np.array(list(bare)))
        owners: dict[int, int] = {}
        for name, video in zip(index["name"][named].tolist(), index["video"][named].tolist(), strict=True):
            if owners.setdefault(name, video) != video:
                raise InputError(f"The id {bare[name]} fits videos in two folders. Write its path in full.")
        chosen, unmatched = chosen | named, unmatched - {bare[name] for name in owners}
    return chosen, sorted(unmatched)


def describe_unmatched(unmatched: Sequence[str], listed: int, source: object) -> str:
    shown = ", ".join(unmatched[:SHOWN_IDS]) + ", ..." * (len(unmatched) > SHOWN_IDS)
    return f"{len(unmatched):,} of the {listed:,} listed ids match no video of {source}: {shown}"


def rows_of(index: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Which rows of an index show one of these videos."""
    return np.logical_or.reduce([among(index[column], hashes) for column in _columns(index)])


def hashes_in(index: np.ndarray) -> np.ndarray:
    return np.concatenate([index[column] for column in _columns(index)])


def _columns(index: np.ndarray) -> list[str]:
    return [column for column in ("video", "id") if column in (index.dtype.names or ())]


def distinct(hashes: np.ndarray) -> np.ndarray:
    """Ascending. On millions of hashes this is many times faster than `np.unique`."""
    ordered = np.sort(hashes)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def among(hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`np.isin`, without its sorted copies of `hashes`."""
    if not len(wanted):
        return np.zeros(len(hashes), bool)
    ordered = np.sort(wanted)
    return ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes
