"""Negatives for labelled clips: the same caption, naming another class."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from feint.data.annotations.labels import label_words, other_classes
from feint.negatives.candidates import Candidate
from feint.negatives.generators.contrasts import recognised
from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Span


class ClassNegatives:
    """Of more classes than `count`, those whose names the teacher finds nearest are the hard ones."""

    def __init__(
        self, classes: Sequence[str], embed: Callable[[Iterable[str]], Mapping[str, np.ndarray]], count: int
    ) -> None:
        self.names, self.count = sorted(set(map(label_words, classes))), count
        self.embeddings = embed(self.names)
        self.of = lru_cache(maxsize=10_000)(self._of)

    def _of(self, caption: str, labels: tuple[str, ...]) -> list[Candidate]:
        own = [self.embeddings[name] for name in map(label_words, labels) if name in self.embeddings]
        if not own:
            return []
        nearest = sorted(self.names, key=lambda name: -max(self.embeddings[name] @ each for each in own))
        found = []
        for text, start, end in other_classes(caption, labels, nearest)[: self.count]:
            slot = Span(caption[start:end], start, end, "", "")
            edit = Candidate("action", slot, start, end, text[start : len(text) - len(caption[end:])], "")
            if contrast := recognised(tag(caption), text):
                edit = edit._replace(kind=contrast.kind, true_when=contrast.true_when)
            found.append(edit)
        return sorted(found, key=lambda edit: (not edit.true_when, not edit.is_contrast))
