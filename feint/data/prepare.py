"""From annotations and videos to clip shards."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from feint.config.data import PrepareConfig
from feint.data.annotations import group_by_clip, read_annotations
from feint.data.dataset import SPLIT_CODES, Dataset, frame_member, sample_json
from feint.data.decoding import decode_packed
from feint.data.folder import VideoFolder
from feint.data.ids import video_key
from feint.data.shards import FORMAT_VERSION, MANIFEST, ShardWriter
from feint.errors import InputError
from feint.files import digest, remove, text_hash
from feint.progress import note, track
from feint.records import WHOLE, Part, Sample, Unreadable

LISTED_IN_MESSAGE = 10
FINGERPRINT_BYTES = 1 << 14


def prepare(
    annotations: Path,
    videos: Path | None,
    out: Path,
    settings: PrepareConfig = PrepareConfig(),
    part: Part = WHOLE,
    overwrite: bool = False,
    ids: set[str] | None = None,
) -> Dataset | None:
    """Write the dataset, or whatever of it is missing. Returns None while other parts are unfinished.

    Args:
        videos: Without it the dataset holds captions alone, which is enough for negatives.
        overwrite: Replace a dataset that was made from other inputs.
        ids: Keep only the videos with these keys.
    """
    rows = [row for row in read_annotations(annotations) if ids is None or video_key(row.clip.video) in ids]
    samples = group_by_clip(rows, keep_empty=videos is None)
    if not samples:
        raise InputError(f"None of the listed ids is among the videos of {annotations}.")
    paths = _find_videos(samples, videos, settings, annotations) if videos else {}
    stored = {"frames": settings.frames if videos else 0, "size": settings.size, "quality": settings.quality}
    # A text-only dataset keeps the file's order; with videos, each file's clips are decoded together.
    shards = _plan(samples, settings.clips_per_shard, by_video=videos is not None)
    files = {video: _fingerprint(path) for video, path in paths.items()}
    digests = [
        digest([stored, [(sample_json(s), files.get(s.clip.video)) for s in shard]]) for shard in shards
    ]
    if is_current(out, digest(digests), overwrite):
        return Dataset(out)

    writer = ShardWriter(out, "clips", digests)
    pending = writer.pending(part)
    todo = [sample for shard in pending for sample in shards[shard]]
    frames: Iterator[list[bytes] | Unreadable] = repeat([])
    if videos:
        jobs = ((paths[sample.clip.video], sample.clip) for sample in todo)
        frames = decode_packed(
            jobs, settings.frames, settings.size, partial(jpeg_frames, settings.quality), settings.workers
        )
        frames = track(frames, "Preparing clips", len(todo))
    left_out: list[dict[str, Any]] = []
    for shard in pending:
        notes: dict[str, list[Any]] = {"left_out": [], "rows": []}
        decoded = zip(shards[shard], islice(frames, len(shards[shard])), strict=True)
        writer.write(shard, shard_members(decoded, notes), notes)
        left_out += notes["left_out"]
        require_enough(left_out, len(samples), settings, annotations)

    with writer.receipts() as receipts:
        if receipts:
            left_out = [entry for receipt in receipts for entry in receipt["left_out"]]
            require_enough(left_out, len(samples), settings, annotations)
            empty_captions = len(rows) - sum(len(sample.captions) for sample in samples)
            head = {"format_version": FORMAT_VERSION, "digest": digest(digests), "settings": stored}
            publish(writer, receipts, head, left_out, empty_captions)
    return Dataset(out) if is_current(out, digest(digests), overwrite) else None


def _find_videos(
    samples: Sequence[Sample], videos: Path, settings: PrepareConfig, annotations: Path
) -> dict[str, Path | None]:
    folder = VideoFolder(videos)
    paths = {sample.clip.video: folder.find(sample.clip.video) for sample in samples}
    missing = [
        {"video": s.clip.video, "reason": f"not in {videos}"} for s in samples if not paths[s.clip.video]
    ]
    require_enough(missing, len(samples), settings, annotations)
    return paths


def _plan(samples: Sequence[Sample], clips_per_shard: int, by_video: bool) -> list[list[Sample]]:
    groups: dict[object, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[sample.clip.video if by_video else sample.clip].append(sample)
    shards: list[list[Sample]] = [[]]
    for group in groups.values():
        if len(shards[-1]) >= clips_per_shard:
            shards.append([])
        shards[-1] += sorted(group, key=lambda sample: sample.clip.start or 0)
    return shards


def _fingerprint(path: Path | None) -> str | None:
    """A video's size and both its ends. Unlike its date, these survive a copy to a node's own disk."""
    if path is None or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        head, size = file.read(FINGERPRINT_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - FINGERPRINT_BYTES))
        return f"{size} {zlib.crc32(head + file.read())}"


def is_current(out: Path, wanted: str, overwrite: bool) -> bool:
    if out.is_file():
        raise InputError(f"{out} is a file, but a dataset is a folder. Choose another name.")
    if not (out / MANIFEST).exists():
        return False
    dataset = Dataset(out)
    try:
        if dataset.digest != wanted:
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


def jpeg_frames(quality: int, frames: list[np.ndarray]) -> list[bytes]:
    distinct = {id(frame): frame for frame in frames}
    encoded = {
        key: simplejpeg.encode_jpeg(frame, quality, colorsubsampling="420") for key, frame in distinct.items()
    }
    return [encoded[id(frame)] for frame in frames]


def shard_members(
    decoded: Iterable[tuple[Sample, list[bytes] | Unreadable]], notes: dict[str, list[Any]]
) -> Iterator[dict[str, bytes]]:
    for sample, jpegs in decoded:
        if isinstance(jpegs, Unreadable):
            notes["left_out"].append({**asdict(sample.clip), "reason": jpegs.reason})
            continue
        notes["rows"].append(
            [text_hash(video_key(sample.clip.video)), SPLIT_CODES[sample.split], len(sample.captions)]
        )
        yield {
            "json": sample_json(sample),
            **{frame_member(position): jpeg for position, jpeg in enumerate(jpegs)},
        }


def _listed(left_out: Sequence[dict[str, Any]]) -> str:
    lines = [f"\n  {entry['video']}: {entry['reason']}" for entry in left_out[:LISTED_IN_MESSAGE]]
    rest = len(left_out) - LISTED_IN_MESSAGE
    return "".join(lines) + (f"\n  and {rest} more" if rest > 0 else "")


def require_enough(
    left_out: Sequence[dict[str, Any]], total: int, settings: PrepareConfig, annotations: Path | str
) -> None:
    if len(left_out) > settings.max_unreadable * total or len(left_out) == total:
        raise InputError(
            f"{annotations}: {len(left_out)} of {total} clips cannot be read, and at most "
            f"{settings.max_unreadable:.0%} may be left out. "
            f"Fix them, or raise max_unreadable.{_listed(left_out)}"
        )


def publish(
    writer: ShardWriter,
    receipts: list[dict[str, Any]],
    head: dict[str, Any],
    left_out: list[dict[str, Any]],
    empty_captions: int,
) -> None:
    if (writer.folder / MANIFEST).exists():
        previous = Dataset(writer.folder)
        remove(writer.folder / MANIFEST)
        for listing in [previous.manifest["clips"], *previous.corpora.values()]:
            for entry in [listing["index"], *listing["shards"]]:
                (writer.folder / Path(entry["file"]).name).unlink(missing_ok=True)
    video, split, captions = np.array([row for receipt in receipts for row in receipt["rows"]], np.int64).T
    counts = {"clips": len(video), "captions": int(captions.sum()), "left_out": len(left_out)}
    head = head | {"counts": counts | {"empty_captions": empty_captions}, "left_out": left_out}
    columns = {"video": video.astype("<i8"), "split": split.astype("u1"), "captions": captions.astype("<u4")}
    writer.publish(receipts, columns, lambda files: head | {"clips": files, "negatives": {}})
    if left_out:
        note(f"Left out {len(left_out)} clips, all listed in {writer.folder / MANIFEST}:{_listed(left_out)}")
