"""Class labels as text: their words, their captions, and the other classes as their negatives."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from feint.config.annotations import TEMPLATES
from feint.progress import note_once
from feint.records import Question, Sample

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@lru_cache(1 << 16)
def label_words(label: str) -> str:
    """`brush_hair`, `brush-hair` and `BrushHair` as `brush hair`."""
    text = unicodedata.normalize("NFKC", label).strip().removesuffix(".")
    if " " not in text:
        text = _WORD_BREAK.sub(" ", re.sub(r"(?<=\w)-(?=\w)", " ", text))
    return " ".join(re.sub(r"[\[\]]", "", text).replace("_", " ").lower().split()) or label


def label_captions(label: str, templates: Sequence[str] = TEMPLATES) -> tuple[str, ...]:
    return tuple(template.replace("{}", label_words(label)) for template in templates)


def other_classes(caption: str, own: Sequence[str], classes: Iterable[str]) -> list[tuple[str, int, int]]:
    """The caption with each other class in place of the clip's own, and the span that was replaced.

    A caption that names none of the clip's classes has none.
    """
    true = sorted(map(label_words, own), key=len, reverse=True)
    for words in true:
        if found := list(re.finditer(rf"(?<!\w){re.escape(words)}(?!\w)", caption, re.IGNORECASE)):
            start, end = found[-1].span()
            others = (other for other in dict.fromkeys(map(label_words, classes)) if other not in true)
            return [(caption[:start] + other + caption[end:], start, end) for other in others]
    return []


def with_class_questions(samples: Sequence[Sample], classes: Iterable[str] = ()) -> Iterator[Sample]:
    """Ask of each labelled clip which class it shows, among these classes and the samples' own."""
    classes = sorted({*classes, *(label for sample in samples for label in sample.labels)})
    asked: dict[tuple[str, tuple[str, ...]], tuple[str, ...]] = {}
    for sample in samples:
        key = (sample.captions[0] if sample.captions else "", sample.labels)
        if sample.labels and key not in asked:
            asked[key] = tuple(text for text, _, _ in other_classes(*key, classes))
        if sample.questions or not asked.get(key):
            yield sample
        else:
            yield replace(sample, questions=(Question(sample.clip, key[0], asked[key]),))


def one_spelling(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each name of a class or person, the known or else commonest one that reads as the same words."""
    chosen = {_letters(name): name for name in known}
    spellings = {name: chosen.setdefault(_letters(name), name) for name, _ in Counter(names).most_common()}
    if changed := [f"{name!r} as {kept!r}" for name, kept in spellings.items() if name != kept]:
        note_once(f"Reading {', '.join(changed[:10])}{', and so on' * (len(changed) > 10)}.")
    return spellings


def _letters(name: str) -> str:
    """BRUSHHAIR is BrushHair too, but 1_11 is not 11_1."""
    return re.sub(r"(?<!\d) | (?!\d)", "", label_words(name).casefold())
