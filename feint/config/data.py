"""Settings of the clips that a run trains and tests on."""

from dataclasses import dataclass, field
from pathlib import Path

from feint.config.annotations import MAX_UNREADABLE, AnnotationConfig, Columns, CompanionConfig
from feint.config.fields import (
    MAX_FRAMES,
    build,
    incidental,
    require_at_least,
    require_at_most,
    require_share,
)
from feint.errors import InputError
from feint.files import files_below

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".ogv", ".ts", ".webm", ".wmv"}
)
METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
"""Those of a Hugging Face videofolder."""


def is_webdataset(annotations: Path | str) -> bool:
    """Whether this names tars that hold videos and captions together."""
    if "://" in str(annotations) or str(annotations).lower().endswith(".tar"):
        return True
    return Path(annotations).is_dir() and any(Path(annotations).glob("*.[tT][aA][rR]"))


def videos_folder(annotations: Path | str, videos: Path | None) -> Path | None:
    """The folder below which these annotations' ids lie. Annotated videos outside `videos` are their own."""
    path = Path(annotations)
    if path.is_dir() and not is_webdataset(path):
        is_below = videos and path.resolve().is_relative_to(videos.resolve())
        return videos if videos and (is_below or not any(files_below(path, VIDEO_SUFFIXES))) else path
    return videos or (path.parent if path.name in METADATA_FILES else None)


@dataclass(frozen=True, kw_only=True)
class PrepareConfig:
    """How videos become clip shards."""

    frames: int = 24
    """Frames stored for each clip. Three times the model's count lets training jitter in time."""
    size: int = 224
    """Short side of the stored frames, in pixels. Smaller videos are not enlarged."""
    quality: int = 90
    """JPEG quality, up to 100."""
    clips_per_shard: int = 256
    """Clips in each tar file; the clips of one video stay together."""
    max_unreadable: float = incidental(MAX_UNREADABLE)
    """The share of rows and clips that may be missing or unreadable before the job fails."""
    workers: int | None = incidental(None)
    """Decoding processes; one for each core if unset."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "frames", "size", "quality", "clips_per_shard", "workers")
        require_at_most(MAX_FRAMES, self, "frames")
        require_at_most(100, self, "quality")
        require_share(self, "max_unreadable")


@dataclass(frozen=True, kw_only=True)
class DataConfig(AnnotationConfig):
    """The clips of a run."""

    annotations: Path | str | None = None
    """What to train on: a table of captions or labels, a folder of class folders, or a WebDataset."""
    videos: Path | None = incidental(None)
    """The folder that holds the videos, those of the test sets too."""
    dataset: str | None = incidental(None)
    """A prepared dataset (folder or fsspec URL), which runs can share; OUT/dataset if unset."""
    train_ids: Path | None = None
    """A list of video ids: train only on these."""
    validation: float = 0.05
    """The share of videos held out for validation, unless the annotations mark a validation split."""
    max_validation_clips: int = 1000
    """The most clips held out for validation."""
    test: dict[str, Path] = field(default_factory=dict)
    """Test sets by name, set as --data.test.NAME FILE. Their videos are never trained on."""
    test_ids: dict[str, Path] = field(default_factory=dict)
    """For a named test set, a list of video ids: test only on these."""
    test_columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """For a named test set, its own `columns`, set as --data.test_columns.NAME.caption COLUMN."""
    test_format: dict[str, str] = field(default_factory=dict)
    """For a named test set, its own `format`."""
    prepare: PrepareConfig = field(default_factory=PrepareConfig)

    def __post_init__(self) -> None:
        if self.annotations and "://" not in str(self.annotations):  # a Path would garble a URL
            object.__setattr__(self, "annotations", Path(self.annotations))
            object.__setattr__(self, "videos", self.videos or videos_folder(self.annotations, None))
        super().__post_init__()
        require_share(self, "validation")
        require_at_least(0, self, "max_validation_clips")
        for section in ("test_columns", "test_format"):
            for name in getattr(self, section).keys() - self.test.keys():
                raise InputError(f"{section}.{name} belongs to no set under data.test.")
        for name, columns in self.test_columns.items():
            build(Columns, columns, f"test_columns.{name}.")

    @property
    def max_bad_share(self) -> float:
        return self.prepare.max_unreadable

    def flag(self, key: str) -> str:
        return f"--data.{super().flag(key).removeprefix('--')}"

    def for_table(self, path: Path) -> AnnotationConfig:
        name = next((name for name, source in self.test.items() if source == path), None)
        if name is None or path == self.annotations:
            return self
        return CompanionConfig(
            columns=build(Columns, self.test_columns.get(name, {})),
            format=self.test_format.get(name),
            templates=self.templates,
            beside=self.columns,
            test_set=name,
        )
