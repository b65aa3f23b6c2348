"""The clips that a user names: files, folders, class folders, tables and datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from feint.config.annotations import AnnotationConfig
from feint.data.annotations.folders import metadata_files
from feint.data.annotations.ids import split_suffix
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.clips import Clips, FolderClips, is_dataset, open_clips
from feint.data.identity import one_id_per_video
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.progress import note
from feint.records import Clip, Sample


class Source(NamedTuple):
    clips: Clips
    folder: Path | None = None
    """Where the ids are paths that the user did not type, what they lie below."""

    def name(self, number: int) -> str:
        video = self.clips.samples[number].clip.video
        return str(self.folder / video) if self.folder else video


def open_sources(named: Sequence[str], videos: Path | None, reading: AnnotationConfig) -> list[Source]:
    files = [name for name in dict.fromkeys(named) if split_suffix(name)[1] and Path(name).is_file()]
    # As one source, so that they are decoded side by side.
    sources = [Source(_unlabelled(files, Path()))] if files else []
    for name in sorted(set(named) - set(files), key=named.index):
        path = Path(name)
        if "://" not in name and not path.exists():
            raise InputError(f"{name} is not a file or a folder.")
        if path.is_file():
            sources.append(Source(_labelled(path, videos or path.parent, reading)))
        elif is_dataset(name):
            sources.append(Source(open_clips(name, None)))
        else:
            sources.append(Source(_folder(path, reading), path))
    return sources


def _folder(path: Path, reading: AnnotationConfig) -> Clips:
    below = [video.relative_to(path).as_posix() for video in VideoFolder(path).videos()]
    if any("/" in video for video in below) or metadata_files(path):
        try:
            clips = _labelled(path, path, reading)
            # Unlike training, this must not pass over the few videos that lie outside the class folders.
            listed = set(clips.paths)
            rest = [Sample(Clip(video), ()) for video in below if path / video not in listed]
            return FolderClips([*clips.samples, *rest], clips.folder)
        except InputError as error:
            note(f"No true classes are taken from {path}. {error}")
    return _unlabelled(below, path)


def _labelled(source: Path, videos: Path, reading: AnnotationConfig) -> FolderClips:
    rows = one_id_per_video(read_annotations(source, reading, "label"), folder := VideoFolder(videos))
    return FolderClips(group_by_clip(rows, keep_empty=True), folder)


def _unlabelled(videos: Sequence[str], folder: Path) -> Clips:
    return FolderClips([Sample(Clip(video), ()) for video in videos], folder)
