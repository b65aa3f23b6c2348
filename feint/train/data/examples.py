"""What training reads of one clip: its frames and texts, or what the frozen layers make of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from feint.data.annotations.labels import label_words
from feint.data.moments import jittered
from feint.data.shards.dataset import Dataset
from feint.data.text_features import TextFeatures
from feint.data.transforms import Preprocessing, as_tensor
from feint.files import text_hash
from feint.models.frozen import ClipFeatures
from feint.models.views import COUNTERFACTUAL, View, seen_as
from feint.records import Negative
from feint.text.captions import caption_key


class Candidates(NamedTuple):
    """A true caption and its negatives."""

    wordings: list[str]
    """The caption, and then any paraphrases of it."""
    negatives: list[Negative]
    meaning: int
    """Equal for captions that read the same, or that name the same class."""


@dataclass(frozen=True)
class Examples:
    """Holds no model, so that loader workers can have a copy."""

    dataset: Dataset
    corpus: str | None
    preprocessing: Preprocessing
    counterfactual_videos: bool = False
    video_cache: ClipFeatures | None = None
    text_cache: TextFeatures | None = None
    cache_dtype: torch.dtype = torch.float32
    """The precision of the products that fill the caches."""

    def frames(self, number: int, phases: Sequence[float] | None = None) -> Tensor:
        """uint8 (T, 3, size, size)."""
        moments = self.preprocessing.moments
        frames = self.dataset.frames(number, moments if phases is None else jittered(moments, phases))
        return self.preprocessing.resize(as_tensor(frames))

    def content(self, number: int) -> str:
        """What the clip's features are cached under."""
        return self.dataset.frames_digest(number, self.preprocessing.moments)

    def views(self, groups: Sequence[Candidates]) -> list[View]:
        """The clip as it is, and altered in each way that makes one of these negatives true."""
        marks = {mark for group in groups for negative in group.negatives for mark in negative.true_when}
        return ["plain", *(view for view in COUNTERFACTUAL if self.counterfactual_videos and view in marks)]

    def videos(self, number: int, views: Sequence[View], phases: Sequence[float] | None) -> list[Tensor]:
        """For each view the clip's cached features, which cannot jitter, or else its frames."""
        if self.video_cache:
            content = self.content(number)
            return [self.video_cache.get(content, view) for view in views]
        frames = self.frames(number, phases)
        return [seen_as(view, frames) for view in views]

    def candidates(self, number: int) -> list[Candidates]:
        """One for each of the clip's captions."""
        sample = self.dataset.sample(number)
        nothing: list[list[Any]] = [[] for _ in sample.captions]
        negatives = self.dataset.negatives(number, self.corpus) if self.corpus else nothing
        paraphrases = self.dataset.paraphrases(number, self.corpus) if self.corpus else nothing
        classes = sorted(map(label_words, sample.labels), key=len, reverse=True)
        return [
            Candidates([caption, *others], listed, _meaning(caption, classes))
            for caption, others, listed in zip(sample.captions, paraphrases, negatives, strict=True)
        ]

    def texts(self, number: int) -> list[str]:
        """All that the clip may bring to a step."""
        return [
            text
            for group in self.candidates(number)
            for text in (*group.wordings, *(negative.text for negative in group.negatives))
        ]


def wording_of(caption: str) -> int:
    """Equal for captions that read the same."""
    return text_hash(caption_key(caption))


def _meaning(caption: str, classes: Sequence[str]) -> int:
    return wording_of(next((words for words in classes if words in caption.lower()), caption))
