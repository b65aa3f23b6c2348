"""Writing a dataset's clip shards and its manifest, whatever the clips come from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from feint.config.data import PrepareConfig
from feint.data.annotations.ids import video_key
from feint.data.shards.dataset import SPLIT_CODES, Dataset, frame_member, sample_json
from feint.data.shards.writer import FORMAT_VERSION, MANIFEST, ShardWriter
from feint.data.video.decoding import decode_packed
from feint.data.video.workers import available_cores
from feint.errors import InputError
from feint.files import digest, remove, text_hash
from feint.progress import note
from feint.records import Clip, Part, Sample, Unreadable

LISTED_IN_MESSAGE = 10

Jpegs = list[bytes] | Unreadable
LeftOut = list[dict[str, Any]]


def stored_settings(settings: PrepareConfig) -> dict[str, int]:
    """Those that decide what a shard holds."""
    return {"frames": settings.frames, "size": settings.size, "quality": settings.quality}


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


class ClipWriter:
    """The clips of one dataset.

    Args:
        source: What messages call the clips' origin.
        digests: For each shard, a digest of all that decides its content.
    """

    def __init__(
        self, out: Path, source: Path | str, digests: Sequence[str], settings: PrepareConfig
    ) -> None:
        self.out, self.source, self.settings = out, source, settings
        self.shards = ShardWriter(out, "clips", digests)

    def complete(
        self,
        write_part: Callable[[], None],
        part: Part,
        overwrite: bool,
        stored: dict[str, int],
        empty_captions: int = 0,
    ) -> Dataset | None:
        """Call `write_part` unless the dataset is up to date. None means that other parts are to come."""
        if self._is_current(overwrite):
            return Dataset(self.out)
        with self.shards.claimed(part):
            if self._is_current(overwrite):  # another run has written it meanwhile
                return Dataset(self.out)
            write_part()
            with self.shards.receipts() as receipts:
                if receipts:
                    self._publish(receipts, stored, empty_captions)
        return Dataset(self.out) if self._is_current(overwrite) else None

    def write(self, shard: int, clips: Iterable[tuple[Sample, Jpegs]]) -> LeftOut:
        """Write a shard of the clips that could be read, and return the others."""
        left_out: LeftOut = []
        rows, labels = [], list[str]()

        def members() -> Iterator[dict[str, bytes]]:
            for sample, jpegs in clips:
                if isinstance(jpegs, Unreadable):
                    left_out.append({**asdict(sample.clip), "reason": jpegs.reason})
                    continue
                video = text_hash(video_key(sample.clip.video))
                rows.append([video, SPLIT_CODES[sample.split], len(sample.captions)])
                labels.extend(sample.labels)
                yield {"json": sample_json(sample)} | {
                    frame_member(at): jpeg for at, jpeg in enumerate(jpegs)
                }

        self.shards.write(shard, members(), {"left_out": left_out, "rows": rows, "labels": labels})
        return left_out

    def _is_current(self, overwrite: bool) -> bool:
        out, begun = self.out, self.shards.work.exists()
        if out.is_file():
            raise InputError(f"{out} is a file, but a dataset is a folder. Choose another name.")
        if not (out / MANIFEST).exists():
            if any(out.glob("clips-*.tar")) and not (overwrite or begun):
                raise InputError(f"{out} holds clips-*.tar files, but is no dataset. Choose another folder.")
            return False
        dataset = Dataset(out)
        try:
            if dataset.digest != digest(self.shards.digests):
                raise InputError(
                    f"{out} holds a dataset made from other annotations, videos or settings. "
                    "Choose another folder, or pass --overwrite."
                )
            dataset.verify()
        except InputError:
            if overwrite:
                return False
            raise
        return True

    def _publish(self, receipts: list[dict[str, Any]], stored: dict[str, int], empty_captions: int) -> None:
        left_out = [entry for receipt in receipts for entry in receipt["left_out"]]
        rows = [row for receipt in receipts for row in receipt["rows"]]
        if not (rows or left_out):
            raise InputError(f"{self.source} holds no samples, or none with the listed ids.")
        require_enough(left_out, len(rows) + len(left_out), self.settings, self.source)
        self._remove_previous()
        video, split, captions = np.array(rows, np.int64).T
        counts = {"clips": len(rows), "captions": int(captions.sum()), "left_out": len(left_out)}
        head = {
            "format_version": FORMAT_VERSION,
            "digest": digest(self.shards.digests),
            "settings": stored,
            "counts": counts | {"empty_captions": empty_captions},
            "left_out": left_out,
            "labels": sorted({label for receipt in receipts for label in receipt.get("labels", ())}),
        }
        columns = {
            "video": video.astype("<i8"),
            "split": split.astype("u1"),
            "captions": captions.astype("<u4"),
        }
        self.shards.publish(receipts, columns, lambda files: head | {"clips": files, "negatives": {}})
        if left_out:
            note(f"Left out {len(left_out)} clips, all listed in {self.out / MANIFEST}:{_listed(left_out)}")

    def _remove_previous(self) -> None:
        if (self.out / MANIFEST).exists():
            previous = Dataset(self.out)
            remove(self.out / MANIFEST)
            for listing in [previous.manifest["clips"], *previous.corpora.values()]:
                for entry in [listing["index"], *listing["shards"]]:
                    (self.out / Path(entry["file"]).name).unlink(missing_ok=True)


def require_enough(
    left_out: Sequence[dict[str, Any]], total: int, settings: PrepareConfig, annotations: Path | str
) -> None:
    if len(left_out) > settings.max_unreadable * total or len(left_out) == total:
        raise InputError(
            f"{annotations}: {len(left_out)} of {total} clips cannot be read, and at most "
            f"{settings.max_unreadable:.0%} may be left out. "
            f"Fix them, or raise max_unreadable.{_listed(left_out)}"
        )


def _listed(left_out: Sequence[dict[str, Any]]) -> str:
    lines = [f"\n  {entry['video']}: {entry['reason']}" for entry in left_out[:LISTED_IN_MESSAGE]]
    rest = len(left_out) - LISTED_IN_MESSAGE
    return "".join(lines) + (f"\n  and {rest} more" if rest > 0 else "")
