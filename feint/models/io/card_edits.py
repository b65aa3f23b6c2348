"""Carrying a person's edits of a model card over to its next version."""

from collections.abc import Sequence
from difflib import SequenceMatcher


def with_edits(written: Sequence[str], edited: str, new: Sequence[str]) -> str:
    """A three-way merge of two versions that have the same parts, in the same order.

    A part that has not changed stays as the person left it. One that has is followed by the lines they added.

    Args:
        written: The parts of the card as feint last wrote it.
        edited: That card as it is now.
        new: The parts of its next version.
    """
    before = [(at, line) for at, part in enumerate(written) for line in part.splitlines()]
    lines = edited.splitlines()
    found: list[list[str]] = [[] for _ in written]
    added: list[list[str]] = [[] for _ in written]
    matcher = SequenceMatcher(None, [line for _, line in before], [s.rstrip() for s in lines], autojunk=False)
    for change, first, _, start, end in matcher.get_opcodes():
        for offset, line in enumerate(lines[start:end]):
            owner = before[{"equal": first + offset, "insert": max(first - 1, 0)}.get(change, first)][0]
            found[owner].append(f"{line}\n")
            added[owner] += [f"{line}\n"] * (change != "equal")
    merged = []
    for old, part, as_left, own in zip(written, new, found, added, strict=True):
        extra = "".join(own).strip("\n")
        ending = "\n\n" if part.endswith("\n\n") else "\n"
        merged.append("".join(as_left) if part == old else part + (extra and extra + ending))
    return "".join(merged)
