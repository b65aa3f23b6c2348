"""From a WebDataset of videos to clip shards, in one pass that keeps only a few videos on disk."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby, tee
from pathlib import Path

from feint.config.data import PrepareConfig
from feint.data.annotations.ids import video_key
from feint.data.shards.clip_writer import ClipWriter, Jpegs, stored_frames, stored_settings
from feint.data.shards.dataset import Dataset
from feint.data.shards.foreign import Entry, Tar, list_tars, read_tar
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
    stored = stored_settings(settings)
    common = digest([stored, stretch, ids and sorted(ids)])
    digests: list[str] = []
    shards = []
    for tar in tars:
        shards.append(range(len(digests), len(digests) + max(1, math.ceil(tar.size / stretch))))
        digests += [digest([common, Path(tar.location).name, tar.size, tar.version, n]) for n in shards[-1]]
    writer = ClipWriter(out, source, digests, settings)

    def write_part() -> None:
        mine = [number for number in range(len(tars)) if part.owns(number)]
        for number in track(mine, "Preparing tars", len(mine)):
            if not all(map(writer.shards.receipt, shards[number])):
                _convert(tars[number], shards[number], writer, ids)

    return writer.complete(write_part, part, overwrite, stored)


def _convert(tar: Tar, shards: Sequence[int], writer: ClipWriter, ids: set[str] | None) -> None:
    def shard_at(offset: int) -> int:
        return shards[offset * len(shards) // tar.size if tar.size else 0]

    missing = {shard for shard in shards if not writer.shards.receipt(shard)}
    with tempfile.TemporaryDirectory(prefix="feint-") as spool:
        entries = _listed(read_tar(tar, Path(spool), lambda offset: shard_at(offset) in missing), ids)
        for shard, group in groupby(
            _decoded(entries, writer.settings), lambda pair: shard_at(pair[0].offset)
        ):
            writer.write(shard, ((entry.sample, jpegs) for entry, jpegs in group))
    for shard in missing:
        if not writer.shards.receipt(shard):  # no sample starts in its stretch
            writer.write(shard, [])


def _listed(entries: Iterator[Entry], ids: set[str] | None) -> Iterator[Entry]:
    for entry in entries:
        if ids is None or video_key(entry.sample.clip.video) in ids:
            yield entry
        elif entry.video:
            entry.video.unlink()


def _decoded(entries: Iterator[Entry], settings: PrepareConfig) -> Iterator[tuple[Entry, Jpegs]]:
    ahead, behind = tee(entries)
    jobs = ((entry.video, Clip("")) for entry in ahead)  # each file is its whole clip
    for jpegs, entry in zip(stored_frames(jobs, settings), behind, strict=True):
        if entry.video:
            entry.video.unlink()
        yield entry, Unreadable(entry.problem) if entry.problem else jpegs
