"""The error that a user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A mistake in a file, a setting or the installation. Commands print it alone and exit 2."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to a misspelt word, or else lists the choices."""
    known = list(choices)
    closest = get_close_matches(word, known, n=1)
    return f"Did you mean {closest[0]}?" if closest else f"Choose from: {', '.join(known)}."
