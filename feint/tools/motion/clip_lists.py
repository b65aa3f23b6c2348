"""Labelled clips, the groups they fall into, and a split that keeps each group on one side."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sklearn.model_selection import StratifiedGroupKFold

from feint.data.annotations.tables import read_text
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.progress import note
from feint.tools.labelled import Labelled, read_labelled

_UCF_GROUP = re.compile(r"^v_.+_g\d+(?=_c\d+$)")
_PERSON = re.compile(r"(person|subject|participant|actor|user|signer)[ _-]?0*(\d+)", re.IGNORECASE)
_COPY = re.compile(r"[ _-](mirror|flip)\w*$", re.IGNORECASE)


def read_clips(source: Path, videos: Path | None, pattern: str | None) -> list[Labelled]:
    """The clips of class folders, a table or a UCF-101 list, each with its group."""
    is_list = source.suffix.lower() == ".txt" and not source.is_dir()
    clips = _from_list(source, videos or source.parent) if is_list else read_labelled(source, videos)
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


def split_by_group(
    clips: Sequence[Labelled], share: float, seed: int
) -> tuple[list[Labelled], list[Labelled]]:
    """Training and validation clips, with every class in both."""
    groups = defaultdict(set)
    for clip in clips:
        groups[clip.label].add(clip.group)
    if len(groups) < 2:
        raise InputError(
            f"There is only the class {clips[0].label}. Give two or more, each in its own folder."
        )
    rarest = min(groups, key=lambda label: len(groups[label]))
    if len(groups[rarest]) > 1:
        folds = StratifiedGroupKFold(
            min(round(1 / share), len(groups[rarest])), shuffle=True, random_state=seed
        )
        splits = folds.split(clips, [clip.label for clip in clips], [clip.group for clip in clips])
        for sides in sorted(splits, key=lambda sides: abs(len(sides[1]) - share * len(clips))):
            train, validation = ([clips[number] for number in side] for side in sides)
            if {clip.label for clip in train} == {clip.label for clip in validation} == set(groups):
                return train, validation
    raise InputError(
        f"No split by group has every class on both sides: {rarest} has clips of {len(groups[rarest])} "
        "person or recording. Add clips of others, or say what a group is with --group."
    )


def check_test_clips(test: Sequence[Labelled], known: Sequence[Labelled]) -> None:
    """Refuse test clips that were trained on, or whose class was not; warn of shared groups."""
    paths, labels = {clip.path.resolve() for clip in known}, {clip.label for clip in known}
    for clip in test:
        if clip.path.resolve() in paths:
            raise InputError(f"{clip.path} is both a training and a test clip. Use the lists of one split.")
        if clip.label not in labels:
            raise InputError(f"The test clip {clip.path} is a {clip.label}, but no training clip is.")
    if shared := {clip.group for clip in test} & {clip.group for clip in known}:
        note(
            f"{len(shared)} test groups, such as {min(shared)}, are trained on too: the "
            "test will flatter the model."
        )
