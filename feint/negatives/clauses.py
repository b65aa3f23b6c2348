"""Each action of a parse with the words that belong to it: its particle, its object and its places."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from feint.negatives.parsing import Parse, Span
from feint.text import lexicon as lex
from feint.text.opposites import DIRECTIONS, phrasal_verbs

_LONG = (
    r"out of|off of|on top of|in front of|next to|away from|closer to|f[au]rther(?: away)? from|"
    r"from under(?:neath)?|from behind|upside down"
)
_BARE = lex.word_set("away back upright aside") | {
    word for word in DIRECTIONS if word.endswith(("ward", "wards", "wise", "stairs", "hill", "apart"))
}
_PHRASE_START = re.compile(
    rf"(?<![\w-])(?:{_LONG}|{'|'.join(sorted(lex.PREPOSITIONS - {'of'} | _BARE))})(?![\w-])", re.IGNORECASE
)
_CLAUSE_END = re.compile(
    rf"[.;:!?](?!\S)|\b(?:{'|'.join(sorted(lex.SUBORDINATORS))}|then|who|which|that|but)\b", re.IGNORECASE
)
_JOINT = re.compile(r",|\b(?:and|or)\b", re.IGNORECASE)
_LEAD_IN = lex.FUNCTION_WORDS - lex.OBJECTS - lex.PREPOSITIONS | lex.word_set(
    "to before after by without for finally"
)
_NOT_DONE = re.compile(r"(?:\b(?:not|never|no|nobody|without|cannot)|n['’]t)\W+(?:\w+\W+)?$", re.IGNORECASE)
_ADVERBIAL = lex.word_set("asleep first last wide low high home outdoors indoors fast deep live online")
_OPEN_A_CLAUSE = lex.word_set("how what why where whether that if to")
PATHS = lex.word_set("into onto from off to toward towards") | {
    *("out of", "off of", "away from", "closer to", "farther from", "further from", "from under")
}
"""Prepositions that say where something goes or comes from, and not where it is."""
AND_THEN = re.compile(r"(?:[\s,]|and\b|then\b)+", re.IGNORECASE)
PRONOUNS = lex.word_set("it them him her")


class Phrase(NamedTuple):
    """A preposition with its noun phrase, or a word such as "forwards" alone."""

    preposition: str
    noun: str = ""


@dataclass(frozen=True, slots=True)
class Clause:
    """`caption[start:end]` runs from the verb to the last word that depends on it."""

    action: Span
    end: int
    subject: str
    """The last noun before the verb, or before the first of several, in dictionary form."""
    verb: str
    particle: str
    object: str
    phrases: tuple[Phrase, ...]
    split: bool = False
    """Whether the particle follows the object, as in "picks it up"."""
    takes_clause: bool = False
    """As in "explains how it works" and "tries to jump"."""

    @property
    def start(self) -> int:
        return self.action.start

    @property
    def has_object(self) -> bool:
        """A passive's subject is its object, and "walks slowly" has none."""
        if self.action.form == "VBN" or not lex.DETERMINERS.isdisjoint(self.object.lower().split()[:1]):
            return True
        thing = head(self.object)
        return not (thing in ("", "left", "right") or is_adverbial(thing))

    @property
    def name(self) -> str:
        """The verb in dictionary form, with its particle."""
        return f"{self.verb} {self.particle}".strip()

    @property
    def pattern(self) -> str:
        """Its section in the table of alternative actions."""
        if self.takes_clause:
            return "with a clause"
        if not self.has_object:
            return "without an object"
        goes = any(phrase.preposition in PATHS | DIRECTIONS.keys() for phrase in self.phrases[:1])
        is_put = self.verb in ("put", "place") and self.phrases
        return "with an object that goes somewhere" if goes or is_put else "with an object"

    def is_denied(self, caption: str) -> bool:
        """If he does not open the door, he may well not close it either."""
        return bool(_NOT_DONE.search(caption[max(self.start - 40, 0) : self.start]))

    def text(self, verb: str | None = None) -> str | None:
        """The clause in the form and capitals of its action, if the verb has that form or is given."""
        if verb is None and self.verb == self.action.lemma:
            verb = self.action.text.split()[0]
        if not (verb := verb or lex.inflect(self.verb, self.action.form)):
            return None
        after = self.particle not in ("about", "away from") and (
            self.split or self.object.lower() in PRONOUNS
        )
        middle = [self.object, self.particle] if after else [self.particle, self.object]
        words = [
            in_capitals_of(self.action.text, verb),
            *middle,
            *(word for phrase in self.phrases for word in phrase),
        ]
        return " ".join(filter(None, words))


def in_capitals_of(model: str, text: str) -> str:
    """The text with its first word in the model's capitals."""
    if model.isupper() and len(model) > 1:
        first, space, rest = text.partition(" ")
        return first.upper() + space + rest
    return (text[0].upper() if model[0].isupper() else text[0].lower()) + text[1:]


@lru_cache(maxsize=20_000)
def clauses(parse: Parse) -> tuple[Clause, ...]:
    limits = [span.start for span in parse.actions[1:]] + [len(parse.caption)]
    found = [_clause(parse, span, limit) for span, limit in zip(parse.actions, limits, strict=False)]
    for at in range(1, len(found)):
        before, clause = found[at - 1 : at + 1]
        if AND_THEN.fullmatch(parse.caption, before.end, clause.start):
            found[at] = clause = replace(clause, subject=before.subject)
        if clause.name == "put on" and before.verb in (
            "take",
            "pick",
            "remove",
        ):  # "... and put on the table"
            phrases = (Phrase("on", clause.object), *clause.phrases)
            found[at] = replace(clause, particle="", object="", phrases=phrases)
    return tuple(found)


def _clause(parse: Parse, action: Span, limit: int) -> Clause:
    tail = _tail(parse.caption[action.end : limit], is_last=limit == len(parse.caption))
    marks = list(_PHRASE_START.finditer(tail))
    ends = [mark.start() for mark in marks] + [len(tail)]
    phrases = [
        Phrase(m[0].lower(), tail[m.end() : end].strip()) for m, end in zip(marks, ends[1:], strict=True)
    ]
    particle = " ".join(action.text.lower().split()[1:])
    end = action.end + len(tail)
    nouns = [span.lemma for span in parse.objects if span.end <= action.start]
    clause = Clause(
        action, end, nouns[-1] if nouns else "", action.lemma, particle, tail[: ends[0]].strip(), (*phrases,)
    )
    following = parse.caption[action.end : limit].lower().split()
    if not tail and (
        _OPEN_A_CLAUSE.intersection(following[:1]) or (limit < len(parse.caption) and not following)
    ):
        return replace(clause, takes_clause=True)
    if not particle and phrases and not phrases[0].noun and (action.lemma, phrases[0][0]) in phrasal_verbs():
        is_aside = phrases[0].preposition == "back" and phrases[1:]  # "puts it back on the shelf"
        if not is_aside:
            return replace(clause, particle=phrases[0].preposition, split=True, phrases=(*phrases[1:],))
    return clause


def _tail(text: str, is_last: bool) -> str:
    """The part of the text before the next action that is not about that one."""
    if boundary := _CLAUSE_END.search(text):
        text = text[: boundary.start()]
    elif not is_last and (joints := list(_JOINT.finditer(text))):
        text = text[: joints[-1].start()]
    elif is_last:
        return text.rstrip(" ,")
    words = list(lex.WORD.finditer(text))
    while words and words[-1][0].lower() in _LEAD_IN:
        words.pop()
    return text[: words[-1].end()] if words else ""


def head(noun_phrase: str) -> str:
    """The main noun in dictionary form: "cup" of "two red cups of tea"."""
    words = _before(lex.WORD.findall(noun_phrase.lower()), "of")
    nouns = [word for word in words if word not in lex.ADVERBS and not word.isdigit()]
    nouns = [word for word in nouns if lex.readings(word, "NN") or not word.endswith("ly")]
    if not nouns:
        return ""
    return min((entry.lemma for entry in lex.readings(nouns[-1], "NN")), key=len, default=nouns[-1])


def is_adverbial(word: str) -> bool:
    return word in _ADVERBIAL or (bool(lex.readings(word, "RB")) and not lex.readings(word, "NN"))


def _before(words: Sequence[str], word: str) -> Sequence[str]:
    return words[: words.index(word)] if word in words else words
