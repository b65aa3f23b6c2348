"""One name for each class or person, however a table's rows spell it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from feint.progress import note


def one_spelling(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each name, the known or else commonest one that differs only in case, spaces or a full stop."""
    chosen = {_plain(name): name for name in known}
    spellings = {name: chosen.setdefault(_plain(name), name) for name, _ in Counter(names).most_common()}
    if changed := [f"{name!r} as {kept!r}" for name, kept in spellings.items() if name != kept]:
        note(f"Reading {', '.join(changed[:10])}{', and so on' * (len(changed) > 10)}.")
    return spellings


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removesuffix(".").split())
