"""A fixed sample of a corpus, from which every job learns the same statistics."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from feint.files import text_hash
from feint.negatives.candidates import Candidate, Kind, slots
from feint.negatives.parsing import Parse, Span
from feint.records import Sample
from feint.text.lexicon import GENERAL_VERBS, VAGUE, WORD, synonyms

SAMPLE_SIZE = 4000
MAIN_VERB_SHARE = 0.06
RARE_SHARE = 0.002


class Item(NamedTuple):
    """A caption, and all the captions of its clip."""

    caption: str
    context: tuple[str, ...]


def items_of(samples: Iterable[Sample]) -> list[Item]:
    return [Item(caption, sample.captions) for sample in samples for caption in sample.captions]


def draw(samples: Iterable[Sample], size: int = SAMPLE_SIZE) -> list[Item]:
    """The captions with the lowest hashes, in any order. Test clips count only if there are no others."""
    ranked = (
        (sample.split == "test", text_hash(f"{sample.clip} {at} {caption}"), Item(caption, sample.captions))
        for sample in samples
        for at, caption in enumerate(sample.captions)
    )
    lowest = heapq.nsmallest(size, ranked)
    return [item for is_test, _, item in lowest if is_test == lowest[0][0]]


class Census:
    """How often the sample uses each word of one kind, and among which neighbours."""

    def __init__(self, parses: Sequence[Parse], kind: Kind) -> None:
        self.lemmas: Counter[str] = Counter()
        self.words = Counter(word for parse in parses for word in WORD.findall(parse.caption.lower()))
        self._by_setting: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for parse in parses:
            for span in slots(parse, kind):
                if span.lemma not in VAGUE[kind]:
                    self.lemmas[span.lemma] += 1
                    self._by_setting[_setting(parse.caption, span)].add(span.lemma)
        # A general verb is a safe negative only in a corpus that is about it, as kitchens are about "put".
        enough = max(5, MAIN_VERB_SHARE * self.lemmas.total())
        self.too_general = {verb for verb in GENERAL_VERBS if kind == "action" and self.lemmas[verb] < enough}
        self.lemmas = Counter({lemma: n for lemma, n in self.lemmas.items() if lemma not in self.too_general})

    @property
    def vocabulary(self) -> list[str]:
        """The lemmas that are safe to reuse: one that is rare and no common verb may be a slip."""
        enough = max(2, RARE_SHARE * self.lemmas.total())
        return sorted(lemma for lemma, count in self.lemmas.items() if count >= enough or lemma in synonyms())

    def frequency_win(self, candidate: Candidate) -> float:
        """1 if the counts in other captions favour the true word, 0 if the new one, and a half for a tie."""
        lead = (
            self.words[_first_word(candidate.slot.text)] - 1 - self.words[_first_word(candidate.replacement)]
        )
        return 0.5 if lead == 0 else float(lead > 0)

    def attested(self, caption: str, span: Span) -> set[str]:
        """The lemmas that true captions use between the same neighbours as this span."""
        return self._by_setting.get(_setting(caption, span), set())


@lru_cache(maxsize=10_000)
def _first_word(text: str) -> str:
    return text.lower().partition(" ")[0]


def _setting(caption: str, span: Span) -> tuple[str, ...]:
    before, after = WORD.findall(caption[: span.start].lower()), WORD.findall(caption[span.end :].lower())
    return (*before[-1:], span.form, *after[:2])
