"""Writing a dataset's clip shards and its manifest, whatever the clips come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from feint.config.data import PrepareConfig
from feint.data.identity import IDENTITY_COLUMNS, as_index, describe_unmatched, identity_row, listed_rows
from feint.data.shards.dataset import SPLIT_CODES, Dataset, frame_member, sample_json
from feint.data.shards.shard_writer import FORMAT_VERSION, MANIFEST, ShardWriter
from feint.data.video.decoding import decode_packed
from feint.data.video.lookup import VideoFolder
from feint.data.video.workers import available_cores
from feint.errors import InputError
from feint.files import digest, remove
from feint.outputs import Kind, check_output
from feint.progress import note
from feint.records import WHOLE, Clip, Part, Sample, Unreadable

LISTED_IN_MESSAGE = 10

Jpegs = list[bytes] | Unreadable
LeftOut = list[dict[str, Any]]

DATASET = Kind(
    "a dataset",
    rb'\A(\{\n  "format_version": \d+,\n  "digest"|.NUMPY)',
    marker=f"{MANIFEST}|clips.index.npy",
    members=r"manifest\.json|(clips|negatives-[\w-]+)(-\d{6}\.tar|\.index\.npy)",
    shares_folder=True,
)


class OtherDatasetError(InputError):
    """A folder's dataset is whole, but was made from other inputs."""


def stored_frames(clips: Iterable[tuple[Path | None, Clip]], settings: PrepareConfig) -> Iterator[Jpegs]:
    """Each clip's frames as a shard holds them."""
    pack, workers = partial(jpeg_frames, settings.quality), settings.workers or available_cores()
    return decode_packed(clips, settings.frames, settings.size, pack, workers)


def jpeg_frames(quality: int, frames: list[np.ndarray]) -> list[bytes]:
    distinct = {id(frame): frame for frame in frames}
    encoded = {
        key: simplejpeg.encode_jpeg(frame, quality, colorsubsampling="420") for key, frame in distinct.items()
    }
    return [encoded[id(frame)] for frame in frames]


class ClipPlan(ABC):
    """What a dataset is to hold, known before any video is decoded."""

    digests: Sequence[str]
    """For each shard, a digest of its settings, its captions and which videos it shows."""
    folder: VideoFolder | None = None
    empty_captions = 0
    bad_rows: Sequence[dict[str, Any]] = ()
    bad_share = 0.0
    """Of the annotations' rows. It counts against the share of clips that may be left out."""

    def __init__(self, source: Path | str, settings: PrepareConfig, ids: set[str] | None) -> None:
        self.source, self.settings, self.ids = source, settings, ids
        self.stored = {"frames": settings.frames, "size": settings.size, "quality": settings.quality}

    @abstractmethod
    def write(self, writer: "ClipWriter", part: Part) -> None:
        """Write those of the part's shards that are missing."""

    def content(self, shard: int) -> str | None:
        """A digest of every byte of a shard's videos, if they are at hand."""
        return None

    def row(self, sample: Sample) -> list[int]:
        """A clip's row in the index."""
        return [
            *identity_row(sample.clip.video, self.folder),
            SPLIT_CODES[sample.split],
            len(sample.captions),
        ]

    def describes(self, dataset: Dataset) -> bool:
        """Whether the dataset was made from these inputs. The first release recorded no videos' content."""
        manifest = dataset.manifest
        return manifest["digest"] == digest(self.digests) and (
            "videos" not in manifest
            or manifest["videos"] == digest([self.content(shard) for shard in range(len(self.digests))])
        )

    def advice(self, reasons: Sequence[str]) -> str:
        """Sentences on the options that might remove these reasons for leaving clips out."""
        return ""

    def require_enough(self, left_out: Sequence[dict[str, Any]], total: int) -> None:
        allowed = (self.settings.max_unreadable - self.bad_share) / (1 - self.bad_share)
        if len(left_out) > allowed * total or len(left_out) == total:
            rows = f" beside {len(self.bad_rows)} bad rows" * bool(self.bad_rows)
            raise InputError(
                f"{self.source}: {len(left_out)} of {total} clips cannot be read{rows}, and at most "
                f"{self.settings.max_unreadable:.0%} may be left out. Fix them, or raise max_unreadable."
                f"{self.advice([entry['reason'] for entry in left_out])}{_listed(left_out)}"
            )


class ClipWriter:
    """The clips of one dataset."""

    def __init__(self, out: Path, plan: ClipPlan) -> None:
        self.out, self.plan = out, plan
        self.shards = ShardWriter(out, "clips", plan.digests)

    def complete(self, part: Part = WHOLE, overwrite: bool = False) -> Dataset | None:
        """Write the part unless the dataset is up to date. None means that other parts are to come."""
        if self.is_current(overwrite):
            return Dataset(self.out)
        before = self._manifest()
        with self.shards.claimed(part):
            if self._manifest() == before:  # or else another run has written it meanwhile
                self.plan.write(self, part)
                with self.shards.receipts() as receipts:
                    if receipts:
                        self._publish(receipts)
                        return Dataset(self.out)
        return Dataset(self.out) if self.is_current(overwrite) else None

    def is_current(self, overwrite: bool) -> bool:
        """Whether the folder holds this very dataset, whole. Any other is an error, or is to go."""
        out = self.out
        check_output(out, DATASET, overwrite=True, inputs=[self.plan.source])
        if not (out / MANIFEST).exists() and (self.shards.work.exists() or not DATASET.recognises(out)):
            return False
        if not self.plan.stored["frames"] and _holds_frames(out):
            raise InputError(f"{out} holds frames, which captions alone do not replace. Choose another name.")
        try:
            if not self.plan.describes(dataset := Dataset(out)):
                raise OtherDatasetError(
                    f"{out} holds a dataset made from other annotations, videos or settings. "
                    "Choose another folder, or replace it with `feint prepare --overwrite`."
                )
            dataset.verify(contents=True)
        except InputError:
            if overwrite:
                return False
            raise
        return True

    def pending(self, part: Part) -> list[int]:
        """The shards of this part that are still to be written."""
        return [
            shard
            for shard in filter(part.owns, range(len(self.plan.digests)))
            if (self.shards.receipt(shard) or {}).get("videos", "") != self.plan.content(shard)
        ]

    def write(self, shard: int, clips: Iterable[tuple[Sample, Jpegs]]) -> LeftOut:
        """Write a shard of the clips that could be read, and return the others."""
        left_out: LeftOut = []
        rows, labels = [], list[str]()

        def members() -> Iterator[dict[str, bytes]]:
            for sample, jpegs in clips:
                if isinstance(jpegs, Unreadable):
                    left_out.append({**asdict(sample.clip), "split": sample.split, "reason": jpegs.reason})
                    continue
                rows.append(self.plan.row(sample))
                labels.extend(sample.labels)
                yield {"json": sample_json(sample)} | {
                    frame_member(at): jpeg for at, jpeg in enumerate(jpegs)
                }

        notes = {"left_out": left_out, "rows": rows, "labels": labels, "videos": self.plan.content(shard)}
        self.shards.write(shard, members(), notes)
        return left_out

    def _manifest(self) -> tuple[int, int] | None:
        path = self.out / MANIFEST
        return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None

    def _publish(self, receipts: list[dict[str, Any]]) -> None:
        plan = self.plan
        left_out = [entry for receipt in receipts for entry in receipt["left_out"]]
        index = as_index([row for receipt in receipts for row in receipt["rows"]], "split", "captions")
        if not (len(index) or left_out):
            raise InputError(f"{plan.source} holds no samples, or none with the listed ids.")
        plan.require_enough(left_out, len(index) + len(left_out))
        unread = as_index([identity_row(entry["video"], plan.folder) for entry in left_out])
        unmatched = listed_rows(index, plan.ids or (), plan.folder)[1]
        unmatched = listed_rows(unread, unmatched, plan.folder)[1]
        head = {
            "format_version": FORMAT_VERSION,
            "digest": digest(plan.digests),
            "videos": digest([receipt["videos"] for receipt in receipts]),
            "settings": plan.stored,
            "counts": {
                "clips": len(index),
                "captions": int(index["captions"].sum()),
                "left_out": len(left_out) + len(plan.bad_rows) + len(unmatched),
                "empty_captions": plan.empty_captions,
            },
            "left_out": [*left_out, *plan.bad_rows],
            "unmatched_ids": unmatched,
            "labels": sorted({label for receipt in receipts for label in receipt["labels"]}),
        }
        corpora = self._remove_previous(head["digest"], head["counts"])
        columns = {name: index[name] for name in IDENTITY_COLUMNS}
        columns |= {"split": index["split"].astype("u1"), "captions": index["captions"].astype("<u4")}
        self.shards.publish(receipts, columns, lambda files: head | {"clips": files, "negatives": corpora})
        if unmatched:
            note(describe_unmatched(unmatched, len(plan.ids or ()), plan.source))
        if left_out:
            found = f"Found {len(index):,} of {len(index) + len(left_out):,} clips"
            note(f"{found}. Left out {len(left_out):,}, listed in {self.out / MANIFEST}:{_listed(left_out)}")

    def _remove_previous(self, *captions: object) -> dict[str, Any]:
        """Returns the corpora that stay, since the new dataset has the same clips and captions."""
        corpora: dict[str, Any] = {}
        with suppress(InputError):
            previous = Dataset(self.out).manifest
            corpora = previous["negatives"] if (previous["digest"], previous["counts"]) == captions else {}
        remove(self.out / MANIFEST)
        for file in self.out.iterdir():
            if DATASET.owns(file.name) and not (corpora and file.name.startswith("negatives-")):
                file.unlink()
        return corpora


def _holds_frames(dataset: Path) -> bool:
    try:
        return Dataset(dataset).stored_frames > 0
    except InputError:
        return True


def _listed(left_out: Sequence[dict[str, Any]]) -> str:
    lines = [f"\n  {entry['video']}: {entry['reason']}" for entry in left_out[:LISTED_IN_MESSAGE]]
    rest = len(left_out) - LISTED_IN_MESSAGE
    return "".join(lines) + (f"\n  and {rest} more" if rest > 0 else "")
