"""The text-only baseline: which candidate is worded like a true caption?

It learns from the test set's own questions, but never from those about the video that it is answering.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from feint.records import Question
from feint.text.lexicon import WORD

Trait = str | tuple[str, str]

FOLDS = 5


def blind_scores(questions: Sequence[Question], videos: np.ndarray) -> np.ndarray:
    """A score for every candidate, question after question, given the number of each question's video."""
    traits = [_traits((question.caption, *question.counterfactuals)) for question in questions]
    folds = np.random.default_rng(0).permutation(videos.max() + 1)[videos] % FOLDS
    weights = [_fit(traits[number] for number in np.flatnonzero(folds != fold)) for fold in range(FOLDS)]
    return np.array(
        [
            math.fsum(weights[fold].get(trait, 0) for trait in candidate)
            for candidates, fold in zip(traits, folds, strict=True)
            for candidate in candidates
        ]
    )


def _fit(questions: Iterable[list[set[Trait]]]) -> dict[Trait, float]:
    """Each trait's weight: how much more often than by chance it marked the true caption."""
    excess: dict[Trait, float] = defaultdict(float)
    variance: dict[Trait, float] = defaultdict(float)
    for candidates in questions:
        for trait, count in Counter(trait for traits in candidates for trait in traits).items():
            chance = count / len(candidates)
            excess[trait] += (trait in candidates[0]) - chance
            variance[trait] += chance * (1 - chance)
    # In a balanced set, what is common in one fold is rare in the rest. Ignoring evidence within a
    # standard deviation keeps that from pushing the baseline below chance.
    return {trait: excess[trait] / (v + 1) for trait, v in variance.items() if excess[trait] ** 2 >= v}


def _traits(candidates: Sequence[str]) -> list[set[Trait]]:
    """What sets each candidate apart from some other: words, pairs of words, and its form beside the rest."""
    words = [WORD.findall(text.lower()) for text in candidates]
    traits: list[set[Trait]] = [{*own, *pairwise(own)} for own in words]
    uses = Counter(word for own in words for word in set(own))
    measures: dict[str, list[int]] = {
        "<longest>": [len(own) for own in words],
        "<shortest>": [-len(own) for own in words],
        # Copies that each edit another word of the truth leave it closest to all of them.
        "<most central>": [sum(2 * uses[word] - len(words) for word in set(own)) for own in words],
        "<capital>": [text[:1].isupper() for text in candidates],
        "<full stop>": [text.endswith(".") for text in candidates],
    }
    for name, values in measures.items():
        for own, value in zip(traits, values, strict=True):
            if value == max(values):
                own.add(name)
    shared = set.intersection(*traits)
    return [own - shared for own in traits]
