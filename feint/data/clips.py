"""Captioned clips to evaluate on, from a dataset or straight from annotations and videos."""

import filecmp
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from feint.config.annotations import AS_FOUND, AnnotationConfig
from feint.config.data import METADATA_FILES, VIDEO_SUFFIXES, DataConfig, videos_folder
from feint.data.annotations.folders import CAPTION_SUFFIXES, metadata_files
from feint.data.annotations.id_lists import read_ids
from feint.data.annotations.ids import video_key, youtube_cut
from feint.data.annotations.labels import with_class_questions
from feint.data.annotations.layouts import LAYOUTS
from feint.data.annotations.reader import group_by_clip, read
from feint.data.identity import (
    describe_unmatched,
    from_root,
    hashes_in,
    listed_annotations,
    listed_rows,
    one_id_per_video,
    spellings,
)
from feint.data.moments import Moments
from feint.data.shards.dataset import Dataset
from feint.data.shards.shard_writer import MANIFEST
from feint.data.video.decoding import decode_clips
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.files import digest, files_below, text_hash
from feint.fingerprints import content_digest
from feint.progress import note
from feint.records import Sample, Unreadable


class Clips(ABC):
    """Samples and a way to their frames."""

    samples: list[Sample]
    left_out: int = 0
    """Clips that were expected but are not among `samples`, because they or their rows could not be read."""
    published: str = ""
    """The retrieval benchmark that the clips were read as, if any."""

    @abstractmethod
    def frames(
        self, indices: Iterable[int], moments: Moments, short_side: int | None = None
    ) -> Iterator[np.ndarray | Unreadable]:
        """uint8 (T, H, W, 3) for each index into `samples`, shrunk to `short_side` if that helps."""

    @abstractmethod
    def source(self, index: int) -> object:
        """Equal for samples whose frames are the same, across sets."""

    @abstractmethod
    def content(self, index: int, moments: Moments) -> object:
        """What the features of those frames are cached under, wherever they lie; None if there are none."""

    @abstractmethod
    def video_hashes(self, index: int) -> list[int]:
        """All that a dataset or a model may know a sample's video by."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever the samples or their footage do, and not when they move."""

    def all_video_hashes(self) -> np.ndarray:
        return np.array(
            [one for index in range(len(self.samples)) for one in self.video_hashes(index)], np.int64
        )


class FolderClips(Clips):
    trained_from: VideoFolder | None = None
    """The videos folder, if these clips lie in a folder of their own. Both may have a `walk/1.mp4`."""

    def __init__(self, samples: list[Sample], videos: Path | VideoFolder) -> None:
        self.folder = videos if isinstance(videos, VideoFolder) else VideoFolder(videos)
        self.samples = samples
        self.paths = [self.folder.find(sample.clip.video) for sample in samples]

    def frames(
        self, indices: Iterable[int], moments: Moments, short_side: int | None = None
    ) -> Iterator[np.ndarray | Unreadable]:
        return decode_clips(
            ((self.paths[index], self.samples[index].clip) for index in indices), moments, short_side
        )

    def source(self, index: int) -> object:
        clip = self.samples[index].clip
        return self.paths[index], video_key(clip.video), clip.start, clip.end

    def content(self, index: int, moments: Moments) -> object:
        clip, path = self.samples[index].clip, self.paths[index]
        if path is None:
            return None
        # The id of a cut holds times too, which apply or not by the file's name.
        names = [video_key(clip.video), path.name] if youtube_cut(clip.video) else []
        return [content_digest([path]), clip.start, clip.end, *names]

    def video_hashes(self, index: int) -> list[int]:
        keys, path = spellings(self.samples[index].clip.video, self.folder), self.paths[index]
        if (other := self.trained_from) and path:
            keys |= (
                spellings(str(path.absolute()), other)
                if path.resolve().is_relative_to(other.root.resolve())
                else set()
            )
            keys = {key for key in keys if all(filecmp.cmp(path, twin, False) for twin in other.matches(key))}
            keys = keys or {str(path.resolve())}
        return list(map(text_hash, keys))

    def fingerprint(self) -> str:
        found = [path is not None for path in self.paths]
        return digest(
            [self.samples, self.left_out, found, content_digest(dict.fromkeys(filter(None, self.paths)))]
        )


class DatasetClips(Clips):
    def __init__(self, dataset: Dataset, numbers: Sequence[int], left_out: int = 0) -> None:
        self.dataset, self.numbers, self.left_out = dataset, numbers, left_out
        self.samples = list(with_class_questions([dataset.sample(n) for n in numbers], dataset.labels))

    def frames(
        self, indices: Iterable[int], moments: Moments, short_side: int | None = None
    ) -> Iterator[np.ndarray]:
        return (self.dataset.frames(self.numbers[index], moments) for index in indices)

    def source(self, index: int) -> object:
        return self.dataset.digest, self.numbers[index]

    def content(self, index: int, moments: Moments) -> object:
        return self.dataset.frames_digest(self.numbers[index], moments)

    def video_hashes(self, index: int) -> list[int]:
        number = self.numbers[index]
        return hashes_in(self.dataset.index()[number : number + 1]).tolist()

    def fingerprint(self) -> str:
        self.dataset.verify(contents=True)
        return digest([self.dataset.digest, list(self.numbers), self.left_out])


def is_dataset(source: str | Path) -> bool:
    """Datasets are URLs and folders; annotations are files, and folders of videos or captions."""
    path = Path(source)
    if "://" in str(source) or (path / MANIFEST).is_file():
        return True
    return path.is_dir() and not any(files_below(path, {*VIDEO_SUFFIXES, *CAPTION_SUFFIXES}))


def open_clips(
    source: str | Path,
    videos: Path | None,
    ids: Path | None = None,
    reading: AnnotationConfig = AS_FOUND,
) -> Clips:
    """The clips of a dataset or an annotation file, or those of them that the file `ids` lists."""
    keys = read_ids(ids, reading) if ids else None
    clips: Clips
    if is_dataset(source):
        dataset, unmatched = Dataset(source), list[str]()
        numbers, left_out = np.arange(len(dataset)), len(dataset.manifest["left_out"])
        if keys is not None:
            chosen, unmatched = listed_rows(dataset.index(), keys, None)
            numbers, left_out = numbers[chosen], len(unmatched)
        clips = DatasetClips(dataset, numbers.tolist(), left_out)
    else:
        table = read(Path(source), reading)
        if (root := videos_folder(source, videos)) is None:
            raise InputError(f"{source} names videos, so say where they are with --videos DIR.")
        folder = VideoFolder(root)
        rows = one_id_per_video(from_root(table.annotations, Path(source), folder), folder)
        samples = list(with_class_questions(group_by_clip(rows)))
        listed, unmatched = (rows, []) if keys is None else listed_annotations(rows, keys, folder)
        kept = {video_key(row.clip.video) for row in listed}
        clips = FolderClips([sample for sample in samples if video_key(sample.clip.video) in kept], folder)
        clips.trained_from = VideoFolder(videos) if videos and videos != root and videos.is_dir() else None
        clips.left_out = len(unmatched) + len(table.bad_rows) * (keys is None)
        if (layout := LAYOUTS.get(table.layout)) and layout.is_retrieval_benchmark:
            clips.published = layout.title
    if not clips.samples:
        raise InputError(f"None of the ids in {ids} is among the videos of {source}.")
    if unmatched:
        note(describe_unmatched(unmatched, len(keys or ()), source))
    return clips


def open_test_sets(data: DataConfig) -> dict[str, Clips]:
    """Those that a recipe names."""
    return {name: open_test_set(data, name) for name in data.test}


def open_test_set(data: DataConfig, name: str) -> Clips:
    source, ids = data.test[name], data.test_ids.get(name)
    if _names_videos_beside_it(source, data):
        return open_clips(source.parent, data.videos, ids, data.for_table(source))
    return open_clips(source, data.videos, ids, data)


def _names_videos_beside_it(source: Path, data: DataConfig) -> bool:
    """As test/metadata.csv does, where the videos folder is only that of the training annotations."""
    if not (data.annotations and data.videos and data.videos == videos_folder(data.annotations, None)):
        return False
    return (
        source.name in METADATA_FILES
        and metadata_files(source.parent) == [source]
        and not data.videos.resolve().is_relative_to(source.parent.resolve())
        and any(files_below(source.parent, VIDEO_SUFFIXES))
    )
