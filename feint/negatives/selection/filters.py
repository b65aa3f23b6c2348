"""Why a candidate would not be a false caption."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import get_args

import numpy as np

from feint.negatives.candidates import Candidate
from feint.negatives.clauses import clauses
from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Parse
from feint.records import EditKind
from feint.text import lexicon as lex
from feint.text.opposites import are_opposites

SYNONYM_COSINE = 0.6
"""Words outside the table of verbs are synonyms when the teacher puts them this close."""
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
    parse: Parse,
    candidates: Iterable[Candidate],
    synonyms: Synonyms,
    general: Container[str],
    counts: Counter[str],
) -> list[Candidate]:
    """The candidates that change the meaning, each new word once: contrasts, and then the likeliest."""
    kept: dict[tuple[str, str], Candidate] = {}
    names = {clause.action: clause.name for clause in clauses(parse)}
    for candidate in sorted(candidates, key=_rank):
        kind, lemma, old = candidate.part, candidate.lemma, candidate.slot.lemma
        is_contrary = candidate.kind in ("direction", "order") or (
            candidate.kind == "opposite"
            and (candidate.true_when or lemma == old or are_opposites(old, lemma))
        )
        key = (kind, candidate.text(parse.caption) if is_contrary else lemma)
        if key in kept:
            reason = "duplicate"
        elif is_contrary:
            reason = ""
        elif not lemma:
            reason = NOT_A[kind]
        elif lemma == old or lemma in _lemmas(candidate.slot.text.lower()):
            reason = SAME[kind]
        elif lemma in synonyms.of(old, kind) or _alike(names.get(candidate.slot, old), candidate):
            reason = "synonym"
        elif lemma in lex.VAGUE[kind] or (kind == "action" and lemma in general):
            reason = "vague word"
        elif any(other.lemma == lemma and other.slot == candidate.slot for other in kept.values()):
            reason = "duplicate"
        else:
            reason = ""
        if reason:
            counts[reason] += 1
        else:
            kept[key] = candidate
    return list(kept.values())


def _rank(candidate: Candidate) -> tuple[bool, int, float]:
    return not candidate.true_when, get_args(EditKind).index(candidate.kind), -candidate.score


def _alike(name: str, candidate: Candidate) -> bool:
    """Whether particles make them synonyms, as with "turn on" and "open"."""
    new = " ".join([candidate.lemma, *candidate.replacement.lower().split()[1:2]])
    return not lex.synonyms().get(name, frozenset()).isdisjoint((new, candidate.lemma))


class Said:
    """What a clip's captions make true."""

    def __init__(self, captions: Sequence[str]) -> None:
        self.words = {caption: _all_lemmas(caption) for caption in captions}
        actions = {action.lemma for caption in captions for action in tag(caption).actions}
        self.named = frozenset[str]().union(
            *self.words.values(), *(lex.synonyms().get(a, ()) for a in actions)
        )

    def includes(self, caption: str, candidate: Candidate) -> bool:
        if not candidate.is_contrast:
            return candidate.lemma in self.named
        # "Take the pen and put it in the cup" does not say "take the pen out of the cup".
        words = set(lex.WORD.findall(candidate.replacement.lower())) - set(lex.WORD.findall(caption.lower()))
        return bool(words) and any(
            all(_lemmas(word) & said for word in words)
            for other, said in self.words.items()
            if other != caption
        )


def _all_lemmas(text: str) -> frozenset[str]:
    return frozenset[str]().union(*map(_lemmas, lex.WORD.findall(text.lower())))


@lru_cache(maxsize=50_000)
def _lemmas(word: str) -> frozenset[str]:
    return frozenset(entry.lemma for entry in [*lex.verb_readings(word), *lex.readings(word, "NN")]) | {word}
