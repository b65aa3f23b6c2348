"""From a WebDataset of videos to clip shards, in one pass that keeps only a few videos on disk."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby, tee
from pathlib import Path

from feint.config.data import PrepareConfig
from feint.data.annotations.ids import video_key
from feint.data.shards.clip_writer import ClipPlan, ClipWriter, Jpegs, stored_frames
from feint.data.shards.foreign import FAILED_DOWNLOAD, Tar, TarSample, list_tars, read_tar
from feint.files import digest
from feint.progress import note, track
from feint.records import WHOLE, Clip, Part, Unreadable

ASSUMED_VIDEO_BYTES = 1 << 20
"""Shards are planned before any tar is read, so each takes a stretch of bytes, not a count of clips."""


class TarClips(ClipPlan):
    """The clips in a folder, pattern or URL of tars. Parts share the work by tar."""

    def __init__(self, source: str, settings: PrepareConfig, ids: set[str] | None = None) -> None:
        super().__init__(source, settings, ids)
        self.tars = list_tars(source)
        stretch = settings.clips_per_shard * ASSUMED_VIDEO_BYTES
        common = digest([self.stored, stretch, ids and sorted(ids)])
        self.digests: list[str] = []
        self.shards = []
        for tar in self.tars:
            shards = range(len(self.digests), len(self.digests) + max(1, math.ceil(tar.size / stretch)))
            self.digests += [
                digest([common, Path(tar.location).name, tar.size, tar.version, n]) for n in shards
            ]
            self.shards.append(shards)

    def write(self, writer: ClipWriter, part: Part) -> None:
        mine, missing = list(filter(part.owns, range(len(self.tars)))), set(writer.pending(WHOLE))
        failed: list[TarSample] = []
        for number in track(mine, "Preparing tars", len(mine), "tars"):
            if own := missing.intersection(self.shards[number]):
                _convert(self.tars[number], self.shards[number], own, writer, failed)
        if failed:
            note(f"{self.source}: skipped {len(failed):,} records of downloads that had failed.")


def _convert(
    tar: Tar, shards: Sequence[int], missing: set[int], writer: ClipWriter, failed: list[TarSample]
) -> None:
    def shard_at(offset: int) -> int:
        return shards[offset * len(shards) // tar.size if tar.size else 0]

    wanted = frozenset(missing)
    with tempfile.TemporaryDirectory(prefix="feint-") as spool:
        entries = _listed(
            read_tar(tar, Path(spool), lambda offset: shard_at(offset) in wanted), writer.plan.ids, failed
        )
        for shard, group in groupby(
            _decoded(entries, writer.plan.settings), lambda pair: shard_at(pair[0].offset)
        ):
            writer.write(shard, ((entry.sample, jpegs) for entry, jpegs in group))
            missing.remove(shard)
    for shard in missing:  # no sample starts in its stretch
        writer.write(shard, [])


def _listed(
    entries: Iterator[TarSample], ids: set[str] | None, failed: list[TarSample]
) -> Iterator[TarSample]:
    for entry in entries:
        if entry.problem == FAILED_DOWNLOAD:
            failed.append(entry)
        elif ids is None or video_key(entry.sample.clip.video) in ids:
            yield entry
        elif entry.video:
            entry.video.unlink()


def _decoded(entries: Iterator[TarSample], settings: PrepareConfig) -> Iterator[tuple[TarSample, Jpegs]]:
    ahead, behind = tee(entries)
    jobs = ((entry.video, Clip("")) for entry in ahead)  # each file is its whole clip
    for jpegs, entry in zip(stored_frames(jobs, settings), behind, strict=True):
        if entry.video:
            entry.video.unlink()
        yield entry, Unreadable(entry.problem) if entry.problem else jpegs
