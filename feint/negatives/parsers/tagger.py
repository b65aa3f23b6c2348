"""A parser that needs no download: a lexicon, and rules for the grammar of captions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from feint.negatives.parsing import Parse, Span, screen
from feint.text import lexicon as lex
from feint.text.lexicon import Entry, word_set

TOKEN = re.compile(rf"{lex.WORD.pattern}|[,.;:!?]")
PARTICLES = {
    "up": word_set(
        "pick lift cut chop slice stand sit get wake hold set put clean roll tear blow warm dress line mix"
    ),
    "down": word_set("sit lie lay put knock set bend slow"),
    "off": word_set("take show cut turn wipe"),
    "out": word_set("take work hang pull make try check cut"),
    "on": word_set("put"),
}
NOUNS_IN_ING = word_set(
    "building ceiling clothing evening morning wedding thing king ring string spring wing icing frosting "
    "pudding seasoning dressing topping stuffing filling railing awning sibling duckling dumpling lightning "
    "earring interesting amazing exciting boring regarding including according upcoming living"
)
PLURAL_NOUNS = word_set("people men women children police couple group team family crowd band they we you i")
ANIMATE = word_set(
    "man woman person boy girl guy lady baby child kid dog cat he she someone somebody who chef"
)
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
    common = bool(verbs) and (verbs[0].lemma in lex.synonyms() or verbs[0].lemma in lex.VAGUE_VERBS)
    forms = {entry.form: entry.lemma for entry in verbs if entry.lemma == verbs[0].lemma}
    return Word(text, forms, nouns[0] if nouns else None, adjective, adverb, content, common)


class Tagger:
    """Finds the actions and objects of English captions, by rule."""

    def parse(self, captions: Sequence[str]) -> list[Parse]:
        return [tag(caption) for caption in captions]


@lru_cache(maxsize=20_000)
def tag(caption: str) -> Parse:
    if problem := screen(caption):
        return Parse(caption, problem=problem)
    tokens = list(TOKEN.finditer(caption))
    words = [look_up(_plain(token[0])) for token in tokens]
    forms = _Reader(words).verb_forms()
    actions, objects = [], []
    for at, (token, word) in enumerate(zip(tokens, words, strict=True)):
        following = words[at + 1] if at + 1 < len(words) else look_up("")
        if at in forms:
            lemma = word.verbs[forms[at]]
            end = tokens[at + 1].end() if lemma in PARTICLES.get(following.text, ()) else token.end()
            actions.append(Span(caption[token.start() : end], token.start(), end, lemma, forms[at]))
        elif _is_head(word, look_up("") if at + 1 in forms else following):
            objects.append(Span(token[0], *token.span(), *(word.noun or Entry(word.text, "NN"))))
    return Parse(caption, tuple(actions), tuple(objects))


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
    """Reads a caption from left to right, remembering whether the clause has its verb yet."""

    def __init__(self, words: Sequence[Word]) -> None:
        self.words = words
        self.forms: dict[int, str] = {}
        self.has_verb = False
        self.plural_subject = False

    def verb_forms(self) -> dict[int, str]:
        """The form of each word that is a main verb, by position."""
        for at, word in enumerate(self.words):
            if word.verbs and (form := self._form(at)):
                self.forms[at] = form
                self.has_verb = self.has_verb or form in ("VB", "VBZ", "VBD")
            elif word.text in lex.BE or word.text in lex.HAVE:
                self.has_verb = self.word(at - 1).text not in ("there", "this")
            elif word.text in lex.SUBORDINATORS or word.text in (".", ";", "who", "that", "which"):
                self.has_verb = self.plural_subject = False
            elif word.text in lex.CONJUNCTIONS or word.text == ",":
                self.plural_subject = not self.has_verb
                self.has_verb = self.has_verb and self.word(at + 1).text not in lex.DETERMINERS | lex.SUBJECTS
            elif word.plural and not self.has_verb:
                self.plural_subject = True
        return self.forms

    def word(self, at: int) -> Word:
        return self.words[at] if 0 <= at < len(self.words) else look_up("")

    def _form(self, at: int) -> str | None:
        left = at - 1
        while self.word(left).adverb:
            left -= 1
        verbs = self.words[at].verbs
        if "VBG" in verbs:
            return "VBG" if self._is_progressive(at, left) else None
        if "VBN" in verbs and self._is_passive(at, left):
            return "VBN"
        if "VB" in verbs and self._is_infinitive(at, left):
            return "VB"
        for form in ("VBZ", "VB", "VBD", "VBN"):
            if form in verbs and (
                self._is_coordinated(at, left, form) or self._follows_subject(at, left, form)
            ):
                return "VBN" if form == "VBD" and "VBN" in verbs and self.word(at + 1).text == "by" else form
        return None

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
        if before.text in lex.BE or self._takes_object(at):
            return True
        if self._in_noun_phrase(left):
            return before.text in ("her", "two") and not after.nominal
        if left in self.forms:  # "starts dancing", but not "pours boiling water"
            return not after.nominal or before.verbs[self.forms[left]] in LINKING_VERBS
        if before.text in lex.PREPOSITIONS and before.text not in ("by", "after", "before", "about", "for"):
            return not after.nominal and word.common_verb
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
        return left < 0 and word.common_verb and self._takes_object(at)

    def _is_coordinated(self, at: int, left: int, form: str) -> bool:
        """As in "sits and reads"."""
        word, before = self.words[at], self.word(left).text
        if not self.forms or not (before in lex.CONJUNCTIONS or before == ","):
            return False
        if self._takes_object(at):
            return True
        if form in ("VBD", "VBN") and self.word(at + 1).nominal and form not in self.forms.values():
            return False
        return not word.noun or (form in self.forms.values() and (word.common_verb or left - 1 in self.forms))

    def _follows_subject(self, at: int, left: int, form: str) -> bool:
        word, before, after = self.words[at], self.word(left), self.word(at + 1)
        pronoun = before.text in lex.SUBJECTS or before.text in ("one", "another", "this", "both")
        if left in self.forms or self._in_noun_phrase(left) or not (before.nominal or pronoun):
            return False
        if form in ("VBD", "VBN"):
            if "VB" in word.verbs or word.noun:  # "cut", "shot", "saw"
                return self._takes_object(at) or (not self.has_verb and before.text in ANIMATE)
            return not after.nominal or not (self.has_verb or before.adjective)
        if not word.noun and not word.adjective:
            return True
        if after.text in lex.BE or after.text in lex.HAVE or after.text == "of":
            return False
        if self.has_verb:
            return word.common_verb and (self._takes_object(at) or before.text in ANIMATE)
        if before.text in ANIMATE and (form == "VBZ" or word.common_verb):
            return True
        if form == "VB":
            agrees = before.plural or (self.plural_subject and not after.content and not before.adjective)
            return (before.plural and self._takes_object(at)) or (
                word.common_verb and (agrees or self._takes_object(at))
            )
        return self._takes_object(at) or self._is_present(at, left)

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
