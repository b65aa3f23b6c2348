"""What a parser finds in a caption."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from feint.text.lexicon import WORD, common_verbs, is_known

MAX_CAPTION_CHARACTERS = 1000
KNOWN_SHARE = 0.4
"""Of a caption's words, for it to be taken for English."""


@dataclass(frozen=True, slots=True)
class Span:
    """An action or object: `caption[start:end]` is its text."""

    text: str
    start: int
    end: int
    lemma: str
    """The dictionary form of the main verb, or of the noun."""
    form: str
    """Its Penn Treebank tag, such as VBG or NNS."""
    incidental: bool = False
    """An action that only sets the scene, such as the camera's."""


@dataclass(frozen=True, slots=True)
class Parse:
    caption: str
    actions: tuple[Span, ...] = ()
    objects: tuple[Span, ...] = ()
    problem: str = ""
    """Why the caption could not be parsed, if it could not."""


class CaptionParser(Protocol):
    """Finds actions and objects. A class named in `parser` is built with the NegativesConfig."""

    def parse(self, captions: Sequence[str]) -> list[Parse]:
        """One result for each caption, in order."""


def screen(caption: str) -> str:
    """Why no parser should be given this caption, or nothing."""
    if len(caption) > MAX_CAPTION_CHARACTERS:
        return "too long"
    words = [word for word in WORD.findall(caption.lower()) if not word.isdigit()]
    if not words:
        return "empty"
    is_command = words[0] in common_verbs()  # "rinse moka cafetiere"
    words = [word for word in words if len(word) > 1 or word == "a"] or words  # without labels such as "#C C"
    return "not English" if sum(map(is_known, words)) < KNOWN_SHARE * len(words) and not is_command else ""
