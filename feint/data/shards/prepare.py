"""From annotations and videos to clip shards."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

from feint.config.data import PrepareConfig, videos_folder
from feint.config.tables import AS_FOUND, AnnotationConfig
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.shards.clip_writer import ClipWriter, Jpegs, require_enough, stored_frames, stored_settings
from feint.data.shards.dataset import Dataset, sample_json
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.files import digest
from feint.progress import track
from feint.records import WHOLE, Part, Sample

FINGERPRINT_BYTES = 1 << 14


def prepare(
    annotations: Path,
    videos: Path | None,
    out: Path,
    settings: PrepareConfig = PrepareConfig(),
    part: Part = WHOLE,
    overwrite: bool = False,
    ids: set[str] | None = None,
    reading: AnnotationConfig = AS_FOUND,
) -> Dataset | None:
    """Write the dataset, or whatever of it is missing. Returns None while other parts are unfinished.

    Args:
        videos: Without it the dataset holds captions alone, which is enough for negatives.
        overwrite: Replace a dataset that was made from other inputs.
        ids: Keep only the videos with these keys.
    """
    rows = read_annotations(annotations, reading)
    rows = [row for row in rows if ids is None or video_key(row.clip.video) in ids]
    samples = group_by_clip(rows, keep_empty=videos is None)
    if not samples:
        raise InputError(f"None of the listed ids is among the videos of {annotations}.")
    paths = find_videos(samples, videos, settings, annotations) if videos else {}
    stored = stored_settings(settings) | ({} if videos else {"frames": 0})
    # A text-only dataset keeps the file's order; with videos, each file's clips are decoded together.
    shards = _plan(samples, settings.clips_per_shard, by_video=videos is not None)
    files = {video: _fingerprint(path) for video, path in paths.items()}
    digests = [
        digest([stored, [(sample_json(s), files.get(s.clip.video)) for s in shard]]) for shard in shards
    ]
    writer = ClipWriter(out, annotations, digests, settings)

    def write_part() -> None:
        pending = writer.shards.pending(part)
        todo = [sample.clip for shard in pending for sample in shards[shard]]
        frames: Iterator[Jpegs] = repeat([])
        if videos:
            decoded = stored_frames(((paths[clip.video], clip) for clip in todo), settings)
            frames = track(decoded, "Preparing clips", len(todo))
        left_out = []
        for shard in pending:
            left_out += writer.write(shard, zip(shards[shard], frames, strict=False))
            require_enough(left_out, len(samples), settings, annotations)

    empty_captions = len(rows) - sum(len(sample.captions) for sample in samples)
    return writer.complete(write_part, part, overwrite, stored, empty_captions)


def find_videos(
    samples: Sequence[Sample], videos: Path, settings: PrepareConfig, annotations: Path
) -> dict[str, Path | None]:
    """Each id's file. It stops now if too many are missing."""
    folder = VideoFolder(videos_folder(annotations, videos) or videos)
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
