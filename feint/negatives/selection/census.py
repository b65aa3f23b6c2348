"""A fixed sample of a corpus, from which every job learns the same statistics."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from feint.files import text_hash
from feint.negatives.candidates import Candidate, Kind, Vocabulary, slots
from feint.negatives.clauses import Clause, clauses, head
from feint.negatives.parsing import Parse
from feint.records import Sample
from feint.text.lexicon import GENERAL_VERBS, OBJECTS, VAGUE, WORD, synonyms

SAMPLE_SIZE = 4000
MAIN_VERB_SHARE = 0.06
RARE_SHARE = 0.002


class Item(NamedTuple):
    """A caption, and all the captions of its clip."""

    caption: str
    context: tuple[str, ...]
    labels: tuple[str, ...] = ()


def items_of(samples: Iterable[Sample]) -> list[Item]:
    return [
        Item(caption, sample.captions, sample.labels) for sample in samples for caption in sample.captions
    ]


def draw(samples: Iterable[Sample], size: int = SAMPLE_SIZE) -> list[Item]:
    """The captions with the lowest hashes, in any order. Test clips count only if there are no others."""
    ranked = (
        (sample.split == "test", text_hash(f"{sample.clip} {at} {item.caption}"), item)
        for sample in samples
        for at, item in enumerate(items_of([sample]))
    )
    lowest = heapq.nsmallest(size, ranked)
    return [item for is_test, _, item in lowest if is_test == lowest[0][0]]


class Census(Vocabulary):
    """How often the sample uses each word, and what it says is done with each thing."""

    def __init__(self, parses: Sequence[Parse], kinds: Iterable[Kind] = ("action",)) -> None:
        self.words = Counter(word for parse in parses for word in WORD.findall(parse.caption.lower()))
        self.too_general: set[str] = set()
        self.shares: dict[str, float] = {}
        for kind in kinds:
            lemmas = Counter(span.lemma for parse in parses for span in slots(parse, kind))
            self.shares |= {lemma: count / lemmas.total() for lemma, count in lemmas.items()}
            if kind == "action":
                # A general verb is safe only in a corpus that is about it, as kitchens are about "put".
                enough = max(5, MAIN_VERB_SHARE * lemmas.total())
                self.too_general = {verb for verb in GENERAL_VERBS if lemmas[verb] < enough}
            # A word that is rare, and no common verb, may be a slip.
            enough = max(2, RARE_SHARE * lemmas.total())
            usable = lemmas.keys() - VAGUE[kind] - (self.too_general if kind == "action" else set())
            self[kind] = sorted(lemma for lemma in usable if lemmas[lemma] >= enough or lemma in synonyms())
        self._verbs: dict[tuple[str, ...], Counter[tuple[str, str]]] = defaultdict(Counter)
        self._doers: set[tuple[str, str]] = set()
        for clause in (clause for parse in parses for clause in clauses(parse)):
            self._verbs[_setting(clause)][clause.verb, clause.particle] += 1
            self._doers.add((clause.subject, clause.verb))

    def done_like(self, clause: Clause) -> Mapping[tuple[str, str], int]:
        setting = _setting(clause)
        if not setting[-1] or setting[-1] in OBJECTS | VAGUE["object"]:
            return {}  # anything can be done with "it"
        return {
            (verb, particle): count
            for (verb, particle), count in self._verbs.get(setting, {}).items()
            if verb != clause.verb and (not clause.subject or (clause.subject, verb) in self._doers)
        }

    def lean(self, caption: str, candidate: Candidate) -> int:
        """1 if word counts favour the true words, -1 if the new ones, and 0 for a tie."""
        true = commonness(caption[candidate.start : candidate.end], self.words)
        new = commonness(candidate.replacement, self.words)
        return (true > new) - (true < new)


def commonness(text: str, counts: Mapping[str, int]) -> float:
    """The mean log count of the text's words."""
    words = WORD.findall(text.lower())
    return sum(math.log1p(counts.get(word, 0)) for word in words) / max(len(words), 1)


def _setting(clause: Clause) -> tuple[str, ...]:
    """What another verb must suit to take this one's place. The noun that matters most comes last."""
    preposition, noun = clause.phrases[0] if clause.phrases else ("", "")
    if clause.takes_clause:
        return ("",)
    if clause.action.form == "VBN":
        return ("passive", preposition, clause.subject)
    if clause.has_object:
        return ("object", preposition, head(noun), head(clause.object))
    return ("place", preposition, head(noun)) if noun else ("alone", preposition, clause.subject)
