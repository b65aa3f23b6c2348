"""A parser that needs no download: a lexicon, and rules for the grammar of captions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from more_itertools import split_after

from feint.negatives.parsing import Parse, Span, screen
from feint.text import lexicon as lex
from feint.text.lexicon import Entry, word_set
from feint.text.opposites import phrasal_verbs

TOKEN = re.compile(rf"#?{lex.WORD.pattern}|[,:!?;]|\.(?!\d)")
NOUNS_IN_ING = word_set(
    "building ceiling clothing evening morning wedding thing king ring string spring wing icing frosting "
    "pudding seasoning dressing topping stuffing filling railing awning sibling duckling dumpling lightning "
    "earring interesting amazing exciting boring regarding including according upcoming living"
)
PLURAL_NOUNS = word_set("people men women children police couple group team family crowd band they we you i")
ANIMATE = word_set(
    "man woman person boy girl guy lady baby child kid dog cat he she someone somebody who chef"
)
NUMBERS = word_set("two three four five six seven eight nine ten")
LINKING_VERBS = word_set("get keep start begin stop continue go finish")


@dataclass(frozen=True, slots=True)
class Word:
    """A token, with what the lexicon says it could be."""

    text: str
    verbs: dict[str, str]
    """Lemmas by form."""
    noun: Entry | None
    adjective: bool
    adverb: bool
    content: bool
    common_verb: bool

    @property
    def nominal(self) -> bool:
        return self.content and (self.noun is not None or not lex.is_known(self.text))

    @property
    def is_filler(self) -> bool:
        """Whether it can stand before a verb and say nothing of it, as "then" and the label "#C" do."""
        return self.adverb or self.text in ("then", "please", ":") or self.text[:1] == "#"

    @property
    def is_number(self) -> bool:
        return self.text.isdigit() or self.text in NUMBERS

    @property
    def plural(self) -> bool:
        return self.text in PLURAL_NOUNS or (self.noun is not None and self.noun.form == "NNS")


@lru_cache(maxsize=100_000)
def look_up(text: str) -> Word:
    content = text[:1].isalpha() and text not in lex.FUNCTION_WORDS
    verbs = lex.verb_readings(text) if content else []
    nouns = sorted(lex.readings(text, "NN"), key=lambda entry: entry.lemma == text) if content else []
    if nouns and nouns[0].lemma == text:
        nouns = [Entry(text, "NN")]
    adjective = content and bool(lex.readings(text, "JJ"))
    adverb = text in lex.ADVERBS or (text.endswith("ly") and content and not (nouns or verbs))
    common = bool(verbs) and (verbs[0].lemma in lex.common_verbs() or verbs[0].lemma in lex.VAGUE_VERBS)
    forms = {entry.form: entry.lemma for entry in verbs if entry.lemma == verbs[0].lemma}
    return Word(text, forms, nouns[0] if nouns else None, adjective, adverb, content, common)


class Tagger:
    """Finds the actions and objects of English captions, by rule."""

    def parse(self, captions: Sequence[str]) -> list[Parse]:
        return [tag(caption) for caption in captions]


class Doubt(NamedTuple):
    """A word that grammar allows to be a verb or a noun."""

    start: int
    end: int
    sentence: tuple[int, int]
    is_first: bool
    guess: bool
    """Whether the grammar takes it for a verb."""


@lru_cache(maxsize=20_000)
def tag(caption: str) -> Parse:
    return read(caption)[0]


def read(caption: str, verdicts: Mapping[int, bool] | None = None) -> tuple[Parse, list[Doubt]]:
    """The parse, and the words for which it had no verdict and took a guess.

    Args:
        verdicts: For the start of a doubted word, whether it is a verb.
    """
    if problem := screen(caption):
        return Parse(caption, problem=problem), []
    sentences = list(split_after(TOKEN.finditer(caption), lambda token: token[0] in ".;!?"))
    actions, objects, doubts = [], [], []
    for tokens in sentences:
        words = [look_up(_plain(token[0])) for token in tokens]
        known = verdicts or {}
        reader = _Reader(words, {at: known[t.start()] for at, t in enumerate(tokens) if t.start() in known})
        forms = reader.verb_forms()
        extent = tokens[0].start(), tokens[-1].end()
        doubts += [
            Doubt(*tokens[at].span(), extent, at == reader.first, guess)
            for at, guess in reader.guessed.items()
        ]
        for at, (token, word) in enumerate(zip(tokens, words, strict=True)):
            if at in forms:
                lemma = word.verbs[forms[at]]
                end = tokens[at + reader.has_particle(at)].end()
                # Among several sentences, "lit by a lamp" describes and does not narrate.
                aside = at in reader.incidental or (len(sentences) > 2 and forms[at] in ("VBN", "VBD", "VBG"))
                actions.append(
                    Span(caption[token.start() : end], token.start(), end, lemma, forms[at], aside)
                )
            elif _is_head(word, look_up("") if at + 1 in forms else reader.word(at + 1)):
                objects.append(Span(token[0], *token.span(), *(word.noun or Entry(word.text, "NN"))))
    return Parse(caption, tuple(actions), tuple(objects)), doubts


def _is_head(word: Word, following: Word) -> bool:
    """Whether the word is the last noun of its phrase."""
    modifies = following.nominal or (word.adjective and following.content)
    return word.nominal and not word.adverb and len(word.text) > 1 and not modifies


def _plain(token: str) -> str:
    """Lower case, with "he's" read as "is" and "man's" as a determiner."""
    text = token.lower().replace("’", "'")
    stem, apostrophe, ending = text.partition("'")
    if apostrophe and ending in ("s", "re", "m"):
        return "is" if stem in lex.SUBJECTS or stem in ("there", "here") else "his"
    return text


class _Reader:
    """Reads a sentence from left to right, remembering whether the clause has its verb yet."""

    def __init__(self, words: Sequence[Word], verdicts: Mapping[int, bool]) -> None:
        self.words, self.verdicts = words, verdicts
        self.first = next((at for at, word in enumerate(words) if not word.is_filler), 0)
        self.forms: dict[int, str] = {}
        self.incidental: set[int] = set()
        self.guessed: dict[int, bool] = {}
        self.has_verb = self.plural_subject = self.is_command = self.is_result = False
        self.subject = ""

    def verb_forms(self) -> dict[int, str]:
        """The form of each word that is a main verb, by position."""
        for at, word in enumerate(self.words):
            if word.verbs and (form := self._form(at)):
                self.forms[at] = form
                self.has_verb = self.has_verb or form in ("VB", "VBZ", "VBD")
                if self.subject in lex.FILM_NOUNS or self.is_result:
                    self.incidental.add(at)
            elif word.text in lex.BE or word.text in lex.HAVE:
                self.has_verb = self.word(at - 1).text not in ("there", "this")
            elif word.text in lex.SUBORDINATORS or word.text in ("who", "that", "which"):
                self.has_verb = self.plural_subject = self.is_command = False
                self.is_result |= word.text in ("so", "until") and bool(self.forms)
                self.subject = "" if word.text == "who" else self.subject
            elif word.text in lex.CONJUNCTIONS or word.text == ",":
                self.plural_subject = not self.has_verb
                opens = self.word(at + 1).text in lex.DETERMINERS | lex.SUBJECTS
                self.has_verb = self.has_verb and (self.is_command or not opens)
            elif word.nominal or word.text in lex.SUBJECTS:
                self.plural_subject |= word.plural and not self.has_verb
                if not self.has_verb or word.text in ANIMATE:
                    self.subject = word.noun.lemma if word.noun else word.text
        if not self.forms and not self.has_verb:
            self._look_again()
        return self.forms

    def _look_again(self) -> None:
        """The grammar found no verb, so any word that could be one is in doubt."""
        for at, word in enumerate(self.words[1:], start=1):
            form = next((form for form in ("VBG", "VBZ") if form in word.verbs), None)
            if form and self.word(at - 1).text not in lex.DETERMINERS and self._decide(at, False):
                self.forms[at] = form

    def has_particle(self, at: int) -> bool:
        lemma, following = self.words[at].verbs[self.forms[at]], self.word(at + 1).text
        if following == "over" and lemma in ("fall", "roll", "bend") and self._takes_object(at + 1):
            return False
        return (lemma, following) in phrasal_verbs() and self.word(at + 2).text != "of"

    def word(self, at: int) -> Word:
        return self.words[at] if 0 <= at < len(self.words) else look_up("")

    def _form(self, at: int) -> str | None:
        left = at - 1
        while self.word(left).is_filler:
            left -= 1
        verbs = self.words[at].verbs
        if self.words[at].text == "left" and self._is_side(at, left):
            return None
        if "VBG" in verbs:
            return "VBG" if self._is_progressive(at, left) else None
        if "VBN" in verbs and self._is_passive(at, left):
            return "VBN"
        if left < 0:
            self.is_command = "VB" in verbs and self._is_command(at)
            return "VB" if self.is_command else self._without_subject(at)
        if "VB" in verbs and self._is_infinitive(at, left):
            return "VB"
        if self.is_command:
            return "VB" if "VB" in verbs and self._is_coordinated(at, left, "VB") else None
        for form in ("VBZ", "VB", "VBD", "VBN"):
            if form in verbs and (
                self._is_coordinated(at, left, form) or self._follows_subject(at, left, form)
            ):
                return "VBN" if form == "VBD" and "VBN" in verbs and self.word(at + 1).text == "by" else form
        return None

    def _decide(self, at: int, guess: bool) -> bool:
        if at not in self.verdicts:
            self.guessed.setdefault(at, guess)
        return self.verdicts.get(at, guess)

    def _is_side(self, at: int, left: int) -> bool:
        return left in self.forms or self.word(left).text in lex.PREPOSITIONS or self.is_command

    def _is_command(self, at: int) -> bool:
        word, after = self.words[at], self.word(at + 1)
        is_modal = after.text in lex.MODALS and "VB" in self.word(at + 2).verbs
        if is_modal or after.text in lex.BE | lex.HAVE | {"of", "who"}:
            return False
        if (self._takes_object(at) and not after.is_number) or not (word.noun or word.adjective):
            return word.text not in ANIMATE
        if word.text in ANIMATE or word.text in PLURAL_NOUNS or word.text in lex.FILM_NOUNS - {"light"}:
            return False
        # "Guard locks the gate" and "cook is tasting" have their verb further on.
        has_own_verb = ("VBZ" in after.verbs and self._takes_object(at + 1)) or self.word(
            at + 2
        ).text in lex.BE
        return self._decide(at, word.common_verb and not has_own_verb)

    def _without_subject(self, at: int) -> str | None:
        """As in "Opens the door"."""
        word = self.words[at]
        form = next((form for form in ("VBZ", "VBD") if form in word.verbs), None)
        is_verb = self._takes_object(at) or (form == "VBZ" and not word.noun)
        return (
            form
            if is_verb or (word.common_verb and (at or self.word(at + 1).text in ("up", "down")))
            else None
        )

    def _in_noun_phrase(self, left: int) -> bool:
        """Whether the word after `left` continues a phrase that has no noun yet, as in "a big ..."."""
        word = self.word(left)
        if word.text in lex.DETERMINERS or word.text.isdigit():
            return word.text not in ("one", "another", "this", "both")
        return word.adjective and word.noun is None and left not in self.forms and word.text != "other"

    def _takes_object(self, at: int) -> bool:
        return self.word(at + 1).text in lex.DETERMINERS or self.word(at + 1).text in lex.OBJECTS

    def _is_progressive(self, at: int, left: int) -> bool:
        word, before, after = self.words[at], self.word(left), self.word(at + 1)
        if word.text in NOUNS_IN_ING:
            return word.common_verb and (before.text in lex.BE or self._takes_object(at))
        if lex.is_known(word.text) and not lex.readings(word.text, "VB"):  # "meowing" is listed as a noun
            return before.text in lex.BE and not word.adjective and not after.nominal
        if before.text in lex.BE or self._takes_object(at):
            return True
        if self.is_command and left not in self.forms and before.text not in lex.CONJUNCTIONS:
            return False
        if self._in_noun_phrase(left):
            return before.text in ("her", "two") and not after.nominal
        if left in self.forms:  # "starts dancing", but not "pours boiling water"
            return not after.nominal or before.verbs[self.forms[left]] in LINKING_VERBS
        if before.text in lex.PREPOSITIONS and before.text not in ("by", "after", "before", "about", "for"):
            return not after.nominal and word.common_verb
        if self.has_verb and before.nominal and after.nominal and before.text not in ANIMATE:
            return self._decide(at, True)  # "a steel cooking pot"
        return True

    def _is_passive(self, at: int, left: int) -> bool:
        word, before = self.words[at], self.word(left)
        if before.text in lex.HAVE:
            return not self.word(at + 1).nominal
        return before.text in lex.BE or (
            "get" in before.verbs.values() and (word.common_verb or not word.noun)
        )

    def _is_infinitive(self, at: int, left: int) -> bool:
        word, before = self.words[at], self.word(left)
        if before.text == "to":
            return (
                word.common_verb
                or not word.noun
                or self._takes_object(at)
                or self.word(left - 1).text == "how"
            )
        if before.text in lex.BE and self.word(left - 1).text in ANIMATE:  # a common slip: "a man is sing"
            return word.common_verb and not word.adjective
        if before.text in lex.MODALS:
            return self.word(left - 1).text not in lex.DETERMINERS
        return False

    def _is_coordinated(self, at: int, left: int, form: str) -> bool:
        """As in "sits and reads"."""
        word, before = self.words[at], self.word(left).text
        then = any(skipped.text == "then" for skipped in self.words[left + 1 : at])
        if not self.forms or not (then or before in lex.CONJUNCTIONS or before == ","):
            return False
        if self._takes_object(at) or (then and form in self.forms.values()):
            return True
        if form in ("VBD", "VBN") and self.word(at + 1).nominal and form not in self.forms.values():
            return False
        if not word.noun and not (word.adjective and self.is_command):
            return True
        if form not in self.forms.values():
            return form == "VBZ" and self._decide(at, then)
        return self._decide(at, word.common_verb or left - 1 in self.forms)

    def _follows_subject(self, at: int, left: int, form: str) -> bool:
        word, before, after = self.words[at], self.word(left), self.word(at + 1)
        pronoun = before.text in lex.SUBJECTS or before.text in ("one", "another", "this", "both")
        pronoun |= before.is_number and self.word(left - 1).nominal and not self.has_verb  # "lane four"
        if left in self.forms or not (pronoun or (before.nominal and not self._in_noun_phrase(left))):
            return False
        if form in ("VBD", "VBN"):
            if "VB" in word.verbs or word.noun:  # "cut", "shot", "saw"
                return self._takes_object(at) or (not self.has_verb and before.text in ANIMATE)
            if not after.nominal:
                return True
            has_other_verb = any(
                later.text in lex.BE or "VBG" in later.verbs for later in self.words[at + 2 :]
            )
            return not (self.has_verb or before.adjective) and self._decide(at, not has_other_verb)
        if not word.noun and not word.adjective:
            return True
        if after.text in lex.BE or after.text in lex.HAVE or after.text == "of":
            return False
        if self.has_verb:
            return word.common_verb and (self._takes_object(at) or before.text in ANIMATE)
        if before.text in ANIMATE and (form == "VBZ" or word.common_verb):
            return True
        if self._takes_object(at) and (form == "VBZ" or before.plural or word.common_verb):
            return True
        if form == "VBZ":
            return self._decide(at, before.is_number or self._is_present(at, left))
        agrees = before.plural or (self.plural_subject and not after.content and not before.adjective)
        return agrees and self._decide(at, word.common_verb)

    def _is_present(self, at: int, left: int) -> bool:
        """Whether a word in -s is the verb of "a ball rolls", not the noun of "two bread rolls"."""
        start = left
        while self.word(start).content and start not in self.forms:
            start -= 1
        opener, after = self.word(start).text, self.word(at + 1)
        if opener in lex.SINGULAR_DETERMINERS:
            return True
        if (
            opener in lex.PLURAL_DETERMINERS
            or start in self.forms
            or ("VB" in after.verbs and not after.noun)
        ):
            return False
        return self.words[at].common_verb and "VBG" not in after.verbs
