"""The tools' one split: by whole groups, such as people, with about the same share of every class."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from feint.errors import InputError
from feint.files import text_hash
from feint.progress import note

Key = TypeVar("Key")
SIDES = ("train", "validation", "test")


class Member(NamedTuple):
    """A video, as far as a split is concerned."""

    group: str
    classes: Collection[str] = ("",)
    side: str = ""
    """Where the user put it, if anywhere."""


def split(members: Mapping[Key, Member], share: float, seed: int = 0) -> dict[str, list[Key]]:
    """The videos of each of `SIDES`. Unless some are marked for validation, `share` of the groups is."""
    marked = {side: [key for key, one in members.items() if one.side == side] for side in SIDES[1:]}
    rest = {key: one for key, one in members.items() if one.side not in marked}
    if not rest:
        raise InputError(f"All {len(members)} videos are held out. Leave some to train on.")
    chosen = _held_out(rest.values(), share, seed) if share and not marked["validation"] else set()
    marked["validation"] += [key for key, one in rest.items() if one.group in chosen]
    sides = {"train": [key for key, one in rest.items() if one.group not in chosen], **marked}
    note("Videos: {:,} to train on, {:,} to validate on, {:,} to test on.".format(*map(len, sides.values())))
    seen = {one.group for one in members.values() if one.side != "test"}
    if shared := seen & {members[key].group for key in sides["test"]}:
        note(
            f"{len(shared)} test groups, such as {min(shared)}, are trained on too, which flatters the model."
        )
    return sides


def _held_out(members: Collection[Member], share: float, seed: int) -> set[str]:
    """Groups that hold up to `share` of each class's groups, or one of them, but never its last."""
    classes = defaultdict[str, set[str]](set)
    for one in members:
        classes[one.group].update(one.classes)
    totals = Counter(name for names in classes.values() for name in names)
    room = Counter({name: min(max(1, round(share * total)), total - 1) for name, total in totals.items()})
    chosen = set()
    # A group may be named by a path, and moving the folder must not change the split.
    for group in sorted(classes, key=lambda group: (text_hash(f"{seed or ''}{PurePath(group).name}"), group)):
        if all(room[name] for name in classes[group]):
            room.subtract(classes[group])
            chosen.add(group)
    return chosen
