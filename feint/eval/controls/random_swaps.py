"""Captions with an action or an object swapped for one from elsewhere in the same test set.

This needs no language model, and it is not the generator that a model was trained against.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

from feint.negatives.candidates import slots
from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Span
from feint.records import Clip, Sample
from feint.text.lexicon import VAGUE, inflect, synonyms

KINDS = ("action", "object")
ATTEMPTS = 20
CAPTIONS_READ = 20
"""Of each clip's captions, this many are searched for words that are true of it."""


class Swap(NamedTuple):
    clip: Clip
    caption: str
    text: str
    lemma: str
    """Of the word that was replaced."""


def swapped_captions(samples: Sequence[Sample], kind: str, most: int) -> list[Swap]:
    """One swap each for up to `most` clips. The new word is in none of the clip's captions, nor a synonym."""
    chosen = random.Random(0).sample(list(samples), min(most, len(samples)))
    spans = [_spans(sample.captions[0], kind) for sample in chosen]
    vocabulary = [span.lemma for found in spans for span in found]
    generator, swaps = random.Random(0), []
    for sample, found in zip(chosen, spans, strict=True):
        if not found:
            continue
        span, caption = generator.choice(found), sample.captions[0]
        said = {other.lemma for text in sample.captions[:CAPTIONS_READ] for other in _spans(text, kind)}
        true = said.union(*(synonyms().get(lemma, ()) for lemma in said)) if kind == "action" else said
        drawn = (lemma for lemma in generator.choices(vocabulary, k=ATTEMPTS) if lemma not in true)
        if word := next(filter(None, (inflect(lemma, span.form) for lemma in drawn)), None):
            text = caption[: span.start] + word + caption[span.end :]
            swaps.append(Swap(sample.clip, caption, text, span.lemma))
    return swaps


def _spans(caption: str, kind: str) -> list[Span]:
    return [span for span in slots(tag(caption), kind) if span.lemma not in VAGUE[kind]]
