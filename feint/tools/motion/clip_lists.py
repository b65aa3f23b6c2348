"""Labelled clips, the groups they fall into, and a split that keeps each group on one side."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from feint.config.annotations import PLAIN_TABLE, TableConfig
from feint.data.annotations.tables import read_text
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.progress import note, printable
from feint.tools.holdout import Member, split
from feint.tools.labelled import Labelled, read_labelled

_UCF_GROUP = re.compile(r"^v_.+_g\d+(?=_c\d+$)")
_PERSON = re.compile(r"(person|subject|participant|actor|user|signer)[ _-]?0*(\d+)", re.IGNORECASE)
_COPY = re.compile(r"[ _-](mirror|flip)\w*$", re.IGNORECASE)


def read_clips(
    source: Path, videos: Path | None, pattern: str | None, reading: TableConfig = PLAIN_TABLE
) -> list[Labelled]:
    """The clips of class folders, a table or a UCF-101 list, each with its group."""
    is_list = source.suffix.lower() == ".txt" and not source.is_dir() and not reading.columns.given()
    clips = _from_list(source, videos or source.parent) if is_list else read_labelled(source, videos, reading)
    return [
        replace(clip, group=_matched(pattern, clip.path) if pattern else clip.group or _guessed(clip.path))
        for clip in clips
    ]


def _from_list(listing: Path, videos: Path) -> list[Labelled]:
    """Lines of `Class/name.avi [id]`. The class is the folder's name, since test lists give no id."""
    folder = VideoFolder(videos)
    clips = {}
    for number, line in enumerate(read_text(listing).splitlines(), start=1):
        if name := re.sub(r"\s+\d+$", "", line.strip()):
            label, _, video = name.partition("/")
            if not video:
                raise InputError(f"{listing}, line {number}: expected Class/video.avi, not {name[:80]!r}.")
            if (path := folder.find(name) or folder.find(video)) is None:
                raise InputError(
                    f"{listing}, line {number}: {videos} holds no video {name}. Name their "
                    "folder with --videos."
                )
            clips[path] = Labelled(path, label)
    if not clips:
        raise InputError(f"{listing} lists no videos. Write one Class/video.avi on each line.")
    classes = len({clip.label for clip in clips.values()})
    note(printable(f"{listing}: a list of Class/video lines; {len(clips):,} videos, {classes:,} classes"))
    return list(clips.values())


def _matched(pattern: str, path: Path) -> str:
    try:
        found = re.search(pattern, path.name)
    except re.error as error:
        raise InputError(f"--group {pattern} is no regular expression: {error}.") from error
    if not found:
        raise InputError(
            f"--group {pattern} finds nothing in the name of {path}. Change it, or rename the file."
        )
    return str(found.groups() or found[0])


def _guessed(path: Path) -> str:
    if recording := _UCF_GROUP.search(path.stem):
        return recording[0]
    if person := _PERSON.search(path.stem) or _PERSON.fullmatch(path.parent.name):
        return person[1].lower() + person[2]
    return str(path.absolute().with_name(_COPY.sub("", path.stem) or path.stem))


def split_clips(
    clips: Sequence[Labelled], test: Sequence[Labelled], share: float, seed: int
) -> dict[str, list[Labelled]]:
    """The clips on each side that has any. Test clips must be new, and of classes that are trained on."""
    groups: dict[Path, str] = {}  # links to one file are one group
    members = {
        clip: Member(groups.setdefault(clip.path.resolve(), clip.group), [clip.label], clip.split)
        for clip in [*clips, *(replace(clip, split="test") for clip in test)]
    }
    sides, side_of = split(members, share, seed), dict[Path, str]()
    for name, side in sides.items():
        for clip in side:
            if (first := side_of.setdefault(clip.path.resolve(), name)) != name:
                raise InputError(f"{clip.path} is both a {first} and a {name} clip. Keep it in one.")
    classes = {clip.label for clip in sides["train"]}
    if len(classes) < 2:
        raise InputError(f"There is only the class {min(classes)}. Give two or more, each in its own folder.")
    if new := next(
        (clip for clip in [*sides["validation"], *sides["test"]] if clip.label not in classes), None
    ):
        raise InputError(f"The held-out clip {new.path} is a {new.label}, but no training clip is.")
    if len(sides["validation"]) < 2:
        raise InputError(
            "No split by group leaves two clips to validate on. Add clips of other people or recordings, "
            "or say what a group is with --group."
        )
    if missing := classes - {clip.label for clip in sides["validation"]}:
        note(f"{len(missing)} classes, such as {min(missing)}, have too few groups to be validated on.")
    return {name: side for name, side in sides.items() if side}
