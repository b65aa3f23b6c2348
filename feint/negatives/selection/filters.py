"""Why a candidate would not be a false caption."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from feint.negatives.candidates import Candidate
from feint.negatives.parsers.tagger import tag
from feint.negatives.selection.census import Census
from feint.text import lexicon as lex

SYNONYM_COSINE = 0.6
"""Words outside the table of verbs are synonyms when the teacher puts them this close."""
MIN_SHIFT = 0.75
"""The least that an edit must move the teacher: (1 - cosine) times the caption's words."""
NOT_A = {"action": "not a verb", "object": "not a noun"}
SAME = {"action": "same verb", "object": "same noun"}


class Synonyms:
    """The table of verbs, and the teacher for other words. The teacher alone would join opposites too."""

    def __init__(self, embeddings: Mapping[str, np.ndarray]) -> None:
        self.words, self.embeddings = list(embeddings), embeddings
        self.matrix = np.array(list(embeddings.values()))
        self._found: dict[tuple[str, str], frozenset[str]] = {}

    def of(self, lemma: str, kind: str) -> frozenset[str]:
        if (lemma, kind) not in self._found:
            table = lex.synonyms() if kind == "action" else {}
            close = [
                self.words[at] for at in np.flatnonzero(self.matrix @ self.embeddings[lemma] > SYNONYM_COSINE)
            ]
            unlisted = (word for word in close if lemma not in table or word not in table)
            self._found[lemma, kind] = frozenset([*table.get(lemma, ()), *unlisted])
        return self._found[lemma, kind]


def distinct_from_caption(
    candidates: Iterable[Candidate], synonyms: Synonyms, general: Container[str], counts: Counter[str]
) -> list[Candidate]:
    """The candidates that change the meaning, the best first and each new word once."""
    kept: dict[tuple[str, str], Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        kind, lemma = candidate.kind, candidate.lemma
        if not lemma:
            reason = NOT_A[kind]
        elif lemma == candidate.slot.lemma or lemma in _lemmas(candidate.slot.text.lower()):
            reason = SAME[kind]
        elif lemma in lex.VAGUE[kind] or (kind == "action" and lemma in general):
            reason = "vague word"
        elif lemma in synonyms.of(candidate.slot.lemma, kind):
            reason = "synonym"
        elif (kind, lemma) in kept:
            reason = "duplicate"
        else:
            kept[kind, lemma] = candidate
            continue
        counts[reason] += 1
    return list(kept.values())


def changes_meaning(caption: str, candidate: Candidate, cosine: float, census: Census) -> bool:
    """Whether the teacher sees a change, or the swap is one of those it is blind to."""
    return (
        (1 - cosine) * len(caption.split()) >= MIN_SHIFT
        or frozenset((candidate.lemma, candidate.slot.lemma)) in lex.OPPOSITES
        or candidate.lemma in census.attested(caption, candidate.slot)
    )


def named_by(captions: Sequence[str]) -> frozenset[str]:
    """The lemmas that a clip's captions make true: all their words, and the synonyms of their actions."""
    named: set[str] = set()
    for caption in captions:
        for word in lex.WORD.findall(caption.lower()):
            named |= _lemmas(word)
        for action in tag(caption).actions:
            named |= lex.synonyms().get(action.lemma, frozenset())
    return frozenset(named)


@lru_cache(maxsize=50_000)
def _lemmas(word: str) -> frozenset[str]:
    return frozenset(entry.lemma for entry in [*lex.verb_readings(word), *lex.readings(word, "NN")])
