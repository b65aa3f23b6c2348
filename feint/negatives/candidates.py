"""What a generator proposes, before selection."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Literal, NamedTuple, Protocol

from feint.negatives.clauses import Clause, clauses, in_capitals_of
from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Parse, Span
from feint.records import EditKind, Playback
from feint.text.lexicon import FUNCTION_WORDS, VAGUE, WORD, is_known, verb_readings
from feint.text.opposites import DIRECTIONS, are_opposites

Kind = Literal["action", "object"]

NATURAL = -4.0
"""The score from which a candidate is plausible."""
MAX_SLOTS = 3
MAX_EDIT_WORDS = 4
_DIRECTION_WORDS = {word for direction in DIRECTIONS for word in direction.split()}


class Candidate(NamedTuple):
    """A caption with `caption[start:end]` replaced."""

    kind: EditKind
    slot: Span
    """The action or object that the edit replaces."""
    start: int
    end: int
    replacement: str
    lemma: str
    """The new verb or noun in dictionary form; empty if the replacement holds none."""
    score: float = 0.0
    """Higher is more plausible; a log-probability where the generator has one. See NATURAL."""
    margin: float = 0.0
    """`score` less the score of the true word, where the generator knows it."""
    true_when: tuple[Playback, ...] = ()

    @property
    def part(self) -> Kind:
        """The quota that it counts towards."""
        return "object" if self.kind == "object" else "action"

    @property
    def is_contrast(self) -> bool:
        """Whether it says the contrary of its caption, and not just something else."""
        return self.kind != self.part

    def text(self, caption: str) -> str:
        return caption[: self.start] + self.replacement + caption[self.end :]


class Vocabulary(dict[str, Sequence[str]]):
    """For each kind, the lemmas that the corpus's own captions use."""

    def done_like(self, clause: Clause) -> Mapping[tuple[str, str], int]:
        """How many of the corpus's captions have each verb and particle with this clause's nouns."""
        return {}


class Proposal(NamedTuple):
    candidates: Sequence[Candidate] = ()
    problem: str = ""
    """Why there are no candidates, if there are none."""
    paraphrases: Sequence[str] = ()
    """Other words for the caption, which are as true as it is."""


class NegativeGenerator(Protocol):
    """Proposes edits. A class named in `generator` is built with the NegativesConfig."""

    def propose(self, parses: Sequence[Parse], vocabulary: Vocabulary) -> list[Proposal]:
        """One proposal for each parse, in order. More candidates than `count` give selection room."""


def slots(parse: Parse, kind: str) -> list[Span]:
    """The words worth replacing: a vague one, such as "shows", only if there is no other."""
    spans = parse.actions if kind == "action" else parse.objects
    exact = [span for span in spans if span.lemma not in VAGUE[kind]]
    return ([span for span in exact if not span.incidental] or exact)[:MAX_SLOTS] or list(spans[:1])


def editable_clauses(parse: Parse) -> list[Clause]:
    wanted = slots(parse, "action")
    found = [each for each in clauses(parse) if each.action in wanted and not each.is_denied(parse.caption)]
    # "Dressed in red" and "covered in cake" more often describe than narrate.
    return [each for each in found if each.action.form != "VBN"] or found


def as_edit(caption: str, text: str, kind: EditKind, slot: Span, lemma: str) -> Candidate:
    """Another text as the fewest whole words of the caption, and at least one, that must be replaced."""
    old, new = (re.findall(r"[\w'’|-]+|.", side, re.DOTALL) for side in (caption, text))
    most = max(min(len(old), len(new)) - 1, 0)
    first = min(_shared(old, new), most)
    last = min(_shared(old[::-1], new[::-1]), most - first)
    start, kept = len("".join(old[:first])), len("".join(old[len(old) - last :]))
    return Candidate(kind, slot, start, len(caption) - kept, text[start : len(text) - kept], lemma)


def from_rewrite(parse: Parse, text: str, score: float = 0.0) -> Candidate | None:
    """A rewritten caption as an edit of one action, a direction or the order of events; else None."""
    caption, old, new = parse.caption, list(WORD.finditer(parse.caption)), list(WORD.finditer(text))
    before, after = ([word[0].lower() for word in side] for side in (old, new))
    if before == after and parse.actions:
        same = parse.actions[0]
        return Candidate("action", same, same.start, same.end, same.text, same.lemma, score)
    changes = [
        each for each in SequenceMatcher(None, before, after, False).get_opcodes() if each[0] != "equal"
    ]
    if not changes or not old or not new:
        return None
    # The edit runs from the first changed word to the last, and holds a word of each text.
    first = min(changes[0][1], len(old) - 1, len(new) - 1)
    kept = min(len(old) - changes[-1][2], len(old) - 1 - first, len(new) - 1 - first)
    start, end = old[first].start(), old[-1 - kept].end()
    replacement = text[new[first].start() : new[-1 - kept].end()]
    if set(replacement) - set(caption) - set(" ,'’-") - set("".join(WORD.findall(replacement))):
        return None  # a remark in brackets, or markup
    replacement = in_capitals_of(old[first][0], replacement) if first == 0 else replacement
    removed = [word for _, a, b, _, _ in changes for word in before[a:b]]
    added = [word for _, _, _, a, b in changes for word in after[a:b]]
    slot = next((span for span in reversed(parse.actions) if span.start <= start), None)
    edit = Candidate(
        "action", slot or Span(old[first][0], *old[first].span(), "", ""), start, end, replacement, "", score
    )
    if sorted(before) == sorted(after) and len(parse.actions) > 1:
        is_reordered = [s.lemma for s in tag(text).actions] != [span.lemma for span in parse.actions]
        return edit._replace(kind="order") if is_reordered else None
    if max(len(removed), len(added)) > MAX_EDIT_WORDS:
        return None
    if removed and added and {*removed, *added} <= _DIRECTION_WORDS and _turns_round(removed, added):
        return edit._replace(kind="direction")
    if (slot and slot.start != start) or (parse.actions and not slot) or after[first] in FUNCTION_WORDS:
        return None
    lemmas = [span.lemma for span in tag(edit.text(caption)).actions if span.start == start]
    if not slot:  # the parser missed the verb, so the lexicon must know both as one
        was, lemmas = verb_readings(before[first]), [entry.lemma for entry in verb_readings(after[first])]
        edit = edit._replace(slot=replace(edit.slot, lemma=was[0].lemma if was else before[first]))
        if not lemmas or (not was and is_known(before[first])):
            return None
    if not lemmas:
        return None if len(removed) == len(old) else edit
    return edit._replace(
        lemma=lemmas[0], kind="opposite" if are_opposites(edit.slot.lemma, lemmas[0]) else "action"
    )


def _turns_round(removed: Sequence[str], added: Sequence[str]) -> bool:
    return any(
        DIRECTIONS[word] in " ".join(added) for word in (*removed, " ".join(removed)) if word in DIRECTIONS
    )


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    """The length of their common beginning."""
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
