"""Captioned clips to evaluate on, from a dataset or straight from annotations and videos."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from feint.config.data import videos_folder
from feint.config.tables import AS_FOUND, AnnotationConfig
from feint.data.annotations.ids import read_ids, split_suffix, video_key
from feint.data.annotations.labels import with_class_questions
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.shards.dataset import Dataset
from feint.data.shards.writer import MANIFEST
from feint.data.video.decoding import decode_clips
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.records import Sample, Unreadable


class Clips(ABC):
    """Samples and a way to their frames."""

    samples: list[Sample]
    left_out: int = 0
    """Clips that were expected but are not among `samples`, because `prepare` could not read them."""

    @abstractmethod
    def frames(
        self, indices: Iterable[int], count: int, short_side: int | None = None
    ) -> Iterator[np.ndarray | Unreadable]:
        """uint8 (count, H, W, 3) for each index into `samples`, shrunk to `short_side` if that helps."""

    @abstractmethod
    def source(self, index: int) -> object:
        """Equal for samples whose frames are the same, across sets."""


class FolderClips(Clips):
    def __init__(self, samples: list[Sample], videos: Path) -> None:
        folder = VideoFolder(videos)
        self.samples = samples
        self.paths = [folder.find(sample.clip.video) for sample in samples]

    def frames(
        self, indices: Iterable[int], count: int, short_side: int | None = None
    ) -> Iterator[np.ndarray | Unreadable]:
        return decode_clips(
            ((self.paths[index], self.samples[index].clip) for index in indices), count, short_side
        )

    def source(self, index: int) -> object:
        clip = self.samples[index].clip
        return self.paths[index], video_key(clip.video), clip.start, clip.end


class DatasetClips(Clips):
    def __init__(self, dataset: Dataset, numbers: Sequence[int], left_out: int = 0) -> None:
        self.dataset, self.numbers, self.left_out = dataset, numbers, left_out
        self.samples = list(with_class_questions([dataset.sample(n) for n in numbers], dataset.labels))

    def frames(
        self, indices: Iterable[int], count: int, short_side: int | None = None
    ) -> Iterator[np.ndarray]:
        return (self.dataset.frames(self.numbers[index], count) for index in indices)

    def source(self, index: int) -> object:
        return self.dataset.digest, self.numbers[index]


def is_dataset(source: str | Path) -> bool:
    """Datasets are URLs and folders; annotations are files, and folders that hold videos."""
    path = Path(source)
    if "://" in str(source) or (path / MANIFEST).is_file():
        return True
    return path.is_dir() and not any(split_suffix(file.name)[1] for file in path.rglob("*"))


def open_clips(
    source: str | Path,
    videos: Path | None,
    ids: Path | None = None,
    reading: AnnotationConfig = AS_FOUND,
) -> Clips:
    """The clips of a dataset or an annotation file, or those of them that the file `ids` lists."""
    keys = read_ids(ids) if ids else None

    def listed(video: str) -> bool:
        return keys is None or video_key(video) in keys

    clips: Clips
    if is_dataset(source):
        dataset = Dataset(source)
        numbers = [n for n in range(len(dataset)) if keys is None or listed(dataset.sample(n).clip.video)]
        clips = DatasetClips(
            dataset, numbers, sum(listed(entry["video"]) for entry in dataset.manifest["left_out"])
        )
    else:
        read = with_class_questions(group_by_clip(read_annotations(Path(source), reading)))
        samples = [sample for sample in read if listed(sample.clip.video)]
        if (videos := videos_folder(source, videos)) is None:
            raise InputError(f"{source} names videos, so say where they are with --videos DIR.")
        clips = FolderClips(samples, videos)
    if not clips.samples:
        raise InputError(f"None of the ids in {ids} is among the videos of {source}.")
    if keys is not None:
        clips.left_out = max(
            clips.left_out, len(keys - {video_key(sample.clip.video) for sample in clips.samples})
        )
    return clips
