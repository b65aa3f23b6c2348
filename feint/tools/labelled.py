"""Videos with one class each, from class folders or a `video,label` table."""

from dataclasses import dataclass
from pathlib import Path

from feint.data.annotations.ids import VIDEO_COLUMNS
from feint.data.annotations.tables import read_rows
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.tools.spelling import one_spelling

LABEL_COLUMNS = ("label", "class", "action", "activity", "category")
GROUP_COLUMNS = ("group", "person", "participant_id", "participant", "subject")


@dataclass(frozen=True, slots=True)
class Labelled:
    path: Path
    label: str
    group: str = ""
    """Who or what was filmed, where a table says. A split keeps a group on one side."""
    split: str = ""


def read_labelled(source: Path, videos: Path | None = None) -> list[Labelled]:
    """The videos of a folder with a subfolder for each class, or of a table, in a fixed order.

    Args:
        videos: The folder that holds a table's videos; the table's own folder if unset.
    """
    labelled = _from_folders(source) if source.is_dir() else _from_table(source, videos or source.parent)
    if not labelled:
        raise InputError(f"{source} holds no videos. Give a folder of class folders, or a video,label table.")
    return labelled


def _from_folders(root: Path) -> list[Labelled]:
    paths = VideoFolder(root).videos()
    for path in paths:
        if path.parent == root:
            raise InputError(f"{path} has no class. Move it into a subfolder named after its class.")
    return [Labelled(path, path.relative_to(root).parts[0]) for path in paths]


def _from_table(table: Path, videos: Path) -> list[Labelled]:
    folder = VideoFolder(videos)
    rows = list(read_rows(table, ("video", *LABEL_COLUMNS, *VIDEO_COLUMNS, *GROUP_COLUMNS)))
    labels = one_spelling(row.text(*LABEL_COLUMNS) for row in rows)
    groups = one_spelling(row.text(*GROUP_COLUMNS) for row in rows)
    found: dict[Path, Labelled] = {}
    for row in rows:
        video, label = row.text(*VIDEO_COLUMNS), labels[row.text(*LABEL_COLUMNS)]
        if not (video and label):
            raise InputError(f"{row.place}: the {'label' if video else 'video'} is missing. Fill it in.")
        path = folder.find(video)
        if path is None:
            raise InputError(f"{row.place}: {videos} holds no video {video}. Correct or remove the row.")
        first = found.setdefault(path, Labelled(path, label, groups[row.text(*GROUP_COLUMNS)]))
        if first.label != label:
            raise InputError(f"{row.place}: {video} is {label} here but {first.label} above. Keep one row.")
    return list(found.values())
