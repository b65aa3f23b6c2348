"""What a generator proposes, before selection."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Parse, Span
from feint.text.lexicon import VAGUE, WORD

Kind = Literal["action", "object"]
Vocabulary = Mapping[str, Sequence[str]]
"""For each kind, the lemmas that the corpus's own captions use."""

MAX_SLOTS = 3
MAX_EDIT_WORDS = 4


class Candidate(NamedTuple):
    """A caption with `caption[start:end]` replaced."""

    kind: Kind
    slot: Span
    """The action or object that the edit replaces."""
    start: int
    end: int
    replacement: str
    lemma: str
    """The new verb or noun in dictionary form; empty if the replacement holds none."""
    score: float = 0.0
    """Higher is more plausible; a log-probability where the generator has one."""
    margin: float = 0.0
    """`score` less the score of the true word, where the generator knows it."""

    def text(self, caption: str) -> str:
        return caption[: self.start] + self.replacement + caption[self.end :]


class Proposal(NamedTuple):
    candidates: Sequence[Candidate] = ()
    problem: str = ""
    """Why there are no candidates, if there are none."""


class NegativeGenerator(Protocol):
    """Proposes edits. A class named in `generator` is built with the NegativesConfig."""

    def propose(self, parses: Sequence[Parse], vocabulary: Vocabulary) -> list[Proposal]:
        """One proposal for each parse, in order. More candidates than `count` give selection room."""


def slots(parse: Parse, kind: str) -> list[Span]:
    """The words worth replacing: a vague one, such as "shows", only if there is no other."""
    spans = parse.actions if kind == "action" else parse.objects
    return [span for span in spans if span.lemma not in VAGUE[kind]][:MAX_SLOTS] or list(spans[:1])


def from_rewrite(parse: Parse, text: str, score: float = 0.0) -> Candidate | None:
    """A rewritten caption as an edit of one action, or None if it changes anything else."""
    old, new = list(WORD.finditer(parse.caption)), list(WORD.finditer(text))
    first = _shared_words(old, new)
    shared_end = _shared_words(old[first:][::-1], new[first:][::-1])
    removed, added = old[first : len(old) - shared_end], new[first : len(new) - shared_end]
    if not removed and not added and parse.actions:
        same = parse.actions[0]
        return Candidate("action", same, same.start, same.end, same.text, same.lemma, score)
    if not (0 < len(removed) <= MAX_EDIT_WORDS and 0 < len(added) <= MAX_EDIT_WORDS):
        return None
    start, end = removed[0].start(), removed[-1].end()
    slot = next((span for span in parse.actions if span.start == start), None)
    replacement = text[added[0].start() : added[-1].end()]
    if slot is None or len(WORD.findall(replacement)) != len(replacement.split()):
        return None
    candidate = Candidate("action", slot, start, end, replacement, "", score)
    verbs = [span.lemma for span in tag(candidate.text(parse.caption)).actions if span.start == start]
    return candidate._replace(lemma=verbs[0]) if verbs else candidate


def _shared_words(old: Sequence[re.Match[str]], new: Sequence[re.Match[str]]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a[0].lower() != b[0].lower())
    return next(differing, min(len(old), len(new)))
