"""From annotations and videos to clip shards."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import repeat
from pathlib import Path

import numpy as np

from feint.config.annotations import AS_FOUND, AnnotationConfig
from feint.config.data import PrepareConfig, is_webdataset, videos_folder
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import group_by_clip, read
from feint.data.identity import as_index, from_root, listed_annotations, one_id_per_video
from feint.data.shards.clip_writer import ClipPlan, ClipWriter, Jpegs, stored_frames
from feint.data.shards.dataset import Dataset, sample_json
from feint.data.shards.prepare_tars import TarClips
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.files import digest
from feint.fingerprints import content_digest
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
        ids: Keep only these videos.
    """
    return ClipWriter(out, AnnotatedClips(annotations, videos, settings, ids, reading)).complete(
        part, overwrite
    )


def plan_clips(
    source: str | Path,
    videos: Path | None,
    settings: PrepareConfig,
    ids: set[str] | None,
    reading: AnnotationConfig,
) -> ClipPlan:
    """From tars that hold videos and captions together, or from annotations and a folder of videos."""
    if is_webdataset(source):
        return TarClips(str(source), settings, ids)
    if (videos := videos_folder(source, videos)) is None:
        raise InputError(f"{source} names videos, so say where they are with --videos DIR.")
    return AnnotatedClips(Path(source), videos, settings, ids, reading)


class AnnotatedClips(ClipPlan):
    """Making one stops at once if too many videos are missing."""

    def __init__(
        self,
        annotations: Path,
        videos: Path | None,
        settings: PrepareConfig,
        ids: set[str] | None,
        reading: AnnotationConfig,
    ) -> None:
        super().__init__(annotations, settings, ids)
        self.folder = folder = VideoFolder(videos_folder(annotations, videos) or videos) if videos else None
        self.reading, self.options = (
            read(annotations, reading, max_bad_share=settings.max_unreadable),
            reading,
        )
        self.rows = rows = one_id_per_video(from_root(self.reading.annotations, annotations, folder), folder)
        self.bad_share = self.reading.bad_share
        self.bad_rows = [
            {"start": None, "end": None} | asdict(row)
            for row in self.reading.bad_rows
            if ids is None or video_key(row.video) in ids
        ]
        if ids is not None:
            rows = listed_annotations(rows, ids, folder)[0]
        samples = group_by_clip(rows, keep_empty=folder is None)
        if not samples:
            raise InputError(f"None of the listed ids is among the videos of {annotations}.")
        self.empty_captions = len(rows) - sum(len(sample.captions) for sample in samples)
        self.count = len(samples)
        self.paths = {
            sample.clip.video: folder.find(sample.clip.video) if folder else None for sample in samples
        }
        self.missing = [
            {"video": sample.clip.video, "reason": f"not in {folder.root}"}
            for sample in samples
            if folder and not self.paths[sample.clip.video]
        ]
        self.require_enough(self.missing, self.count)
        self.stored |= {} if folder else {"frames": 0}
        # A text-only dataset keeps the file's order; with videos, each file's clips are decoded together.
        self.shards = _into_shards(samples, settings.clips_per_shard, by_video=folder is not None)
        files = {video: _ends(path) for video, path in self.paths.items()}
        self.digests = [
            digest([self.stored, [(sample_json(s), files[s.clip.video]) for s in shard]])
            for shard in self.shards
        ]

    def advice(self, reasons: Sequence[str]) -> str:
        if self.reading.times and 2 * sum("the video is only" in reason for reason in reasons) > len(reasons):
            return (
                f" If the times are not seconds, add their unit, as in {self.options.option('unit', 'ms')}. "
                f"If the clips are already cut, add {self.options.ignoring(self.reading.times)}."
            )
        if not any(self.paths.values()) and not Path(self.source).is_dir():
            return f" If another column names the videos, give it with {self.options.option('video')}."
        return ""

    @property
    def found(self) -> list[Sample]:
        """The clips whose videos are there, in the dataset's order."""
        return [sample for shard in self.shards for sample in shard if self.paths[sample.clip.video]]

    def index(self) -> np.ndarray:
        """The index that the dataset will have, if all of those decode."""
        return as_index([self.row(sample) for sample in self.found], "split", "captions")

    def content(self, shard: int) -> str | None:
        paths = dict.fromkeys(self.paths[sample.clip.video] for sample in self.shards[shard])
        return content_digest(filter(None, paths)) if self.folder else None

    def write(self, writer: ClipWriter, part: Part) -> None:
        pending = writer.pending(part)
        todo = [sample.clip for shard in pending for sample in self.shards[shard]]
        frames: Iterator[Jpegs] = repeat([])
        if self.folder:
            decoded = stored_frames(((self.paths[clip.video], clip) for clip in todo), self.settings)
            frames = track(decoded, "Preparing clips", len(todo), "clips")
        left_out = []
        for shard in pending:
            left_out += writer.write(shard, zip(self.shards[shard], frames, strict=False))
            self.require_enough(left_out, self.count)


def _into_shards(samples: Sequence[Sample], clips_per_shard: int, by_video: bool) -> list[list[Sample]]:
    groups: dict[object, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[sample.clip.video if by_video else sample.clip].append(sample)
    shards: list[list[Sample]] = [[]]
    for group in groups.values():
        if len(shards[-1]) >= clips_per_shard:
            shards.append([])
        shards[-1] += sorted(group, key=lambda sample: sample.clip.start or 0)
    return shards


def _ends(path: Path | None) -> str | None:
    """A video's size and both its ends: each job of an array can afford these for the others' videos too."""
    if path is None or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        head, size = file.read(FINGERPRINT_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - FINGERPRINT_BYTES))
        return f"{size} {zlib.crc32(head + file.read())}"
