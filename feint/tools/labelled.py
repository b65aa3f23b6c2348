"""Videos with one class each, from class folders or a `video,label` table."""

from dataclasses import dataclass, replace
from pathlib import Path

from feint.config.annotations import PLAIN_TABLE, TableConfig
from feint.data.annotations.label_rows import read_label_rows
from feint.data.annotations.labels import one_spelling
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError


@dataclass(frozen=True, slots=True)
class Labelled:
    path: Path
    label: str
    group: str = ""
    """Who or what was filmed, where a table says. A split keeps a group on one side."""
    split: str = ""


def read_labelled(
    source: Path, videos: Path | None = None, reading: TableConfig = PLAIN_TABLE
) -> list[Labelled]:
    """The videos of a folder with a subfolder for each class, or of a table, in a fixed order.

    Args:
        videos: The folder that holds a table's videos; the table's own folder if unset.
    """
    folder = VideoFolder(source if source.is_dir() else videos or source.parent)
    rows = read_label_rows(source, reading)
    labels, groups = one_spelling(row.label for row in rows), one_spelling(row.group for row in rows)
    found: dict[Path, Labelled] = {}
    for row in rows:
        video, label = row.clip.video, labels[row.label]
        if (path := folder.find(video)) is None:
            raise InputError(f"{row.place}: {folder.root} holds no video {video}. Correct or remove the row.")
        first = found.setdefault(path, Labelled(path, label, groups[row.group]))
        if first.label != label:
            raise InputError(f"{row.place}: {video} is {label} here but {first.label} above. Keep one row.")
        found[path] = replace(first, split=held_out_furthest(first.split, row.split))
    return list(found.values())


def held_out_furthest(*splits: str) -> str:
    """A video with any test row is a test video."""
    return max(splits, key=["", "train", "validation", "test"].index)
