"""From a WebDataset of videos to clip shards, in one pass that keeps only a few videos on disk."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, tee
from pathlib import Path
from typing import Any

from feint.config.data import PrepareConfig
from feint.data.dataset import Dataset
from feint.data.decoding import decode_packed
from feint.data.foreign import Entry, Tar, list_tars, read_tar
from feint.data.ids import video_key
from feint.data.prepare import is_current, jpeg_frames, publish, require_enough, shard_members
from feint.data.shards import FORMAT_VERSION, ShardWriter
from feint.errors import InputError
from feint.files import digest
from feint.progress import track
from feint.records import WHOLE, Clip, Part, Unreadable

ASSUMED_VIDEO_BYTES = 1 << 20
"""Shards are planned before any tar is read, so each takes a stretch of bytes, not a count of clips."""


def prepare_tars(
    source: str,
    out: Path,
    settings: PrepareConfig = PrepareConfig(),
    part: Part = WHOLE,
    overwrite: bool = False,
    ids: set[str] | None = None,
) -> Dataset | None:
    """Like `prepare`, from a folder, pattern or URL of tars. Parts share the work by tar."""
    tars = list_tars(source)
    stretch = settings.clips_per_shard * ASSUMED_VIDEO_BYTES
    stored = {"frames": settings.frames, "size": settings.size, "quality": settings.quality}
    common = digest([stored, stretch, ids and sorted(ids)])
    digests: list[str] = []
    shards = []
    for tar in tars:
        shards.append(range(len(digests), len(digests) + max(1, math.ceil(tar.size / stretch))))
        digests += [digest([common, Path(tar.location).name, tar.size, tar.version, n]) for n in shards[-1]]
    if is_current(out, digest(digests), overwrite):
        return Dataset(out)

    writer = ShardWriter(out, "clips", digests)
    mine = [number for number in range(len(tars)) if part.owns(number)]
    for number in track(mine, "Preparing tars", len(mine)):
        if not all(map(writer.receipt, shards[number])):
            _convert(tars[number], shards[number], writer, settings, ids)

    with writer.receipts() as receipts:
        if receipts:
            left_out = [entry for receipt in receipts for entry in receipt["left_out"]]
            total = len(left_out) + sum(len(receipt["rows"]) for receipt in receipts)
            if not total:
                raise InputError(f"{source} holds no samples" + (" with the listed ids." if ids else "."))
            require_enough(left_out, total, settings, source)
            head = {"format_version": FORMAT_VERSION, "digest": digest(digests), "settings": stored}
            publish(writer, receipts, head, left_out, empty_captions=0)
    return Dataset(out) if is_current(out, digest(digests), overwrite) else None


def _convert(
    tar: Tar, shards: Sequence[int], writer: ShardWriter, settings: PrepareConfig, ids: set[str] | None
) -> None:
    def shard_at(offset: int) -> int:
        return shards[offset * len(shards) // tar.size if tar.size else 0]

    missing = {shard for shard in shards if not writer.receipt(shard)}
    with tempfile.TemporaryDirectory(prefix="feint-") as spool:
        entries = _listed(read_tar(tar, Path(spool), lambda offset: shard_at(offset) in missing), ids)
        for shard, group in groupby(_decoded(entries, settings), lambda pair: shard_at(pair[0].offset)):
            notes: dict[str, list[Any]] = {"left_out": [], "rows": []}
            writer.write(
                shard, shard_members(((entry.sample, jpegs) for entry, jpegs in group), notes), notes
            )
    for shard in missing:
        if not writer.receipt(shard):  # no sample starts in its stretch
            writer.write(shard, [], {"left_out": [], "rows": []})


def _listed(entries: Iterator[Entry], ids: set[str] | None) -> Iterator[Entry]:
    for entry in entries:
        if ids is None or video_key(entry.sample.clip.video) in ids:
            yield entry
        elif entry.video:
            entry.video.unlink()


def _decoded(
    entries: Iterator[Entry], settings: PrepareConfig
) -> Iterator[tuple[Entry, list[bytes] | Unreadable]]:
    ahead, behind = tee(entries)
    jobs = ((entry.video, Clip("")) for entry in ahead)  # each file is its whole clip
    pack = partial(jpeg_frames, settings.quality)
    frames = decode_packed(jobs, settings.frames, settings.size, pack, settings.workers)
    for jpegs, entry in zip(frames, behind, strict=True):
        if entry.video:
            entry.video.unlink()
        yield entry, Unreadable(entry.problem) if entry.problem else jpegs
