"""What training reads of one clip: its frames and texts, or what the frozen layers make of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from feint.data.features import FeatureCache
from feint.data.shards.dataset import Dataset
from feint.data.transforms import Preprocessing, as_tensor


class Candidates(NamedTuple):
    """A true caption followed by its negatives."""

    texts: list[str]
    similarities: list[float]


@dataclass(frozen=True)
class Examples:
    """Holds no model, so that loader workers can have a copy."""

    dataset: Dataset
    corpus: str | None
    preprocessing: Preprocessing
    video_cache: FeatureCache | None = None
    text_cache: FeatureCache | None = None

    def frames(self, number: int, phases: Sequence[float] | None = None) -> Tensor:
        """uint8 (T, 3, size, size)."""
        return self.preprocessing.resize(
            as_tensor(self.dataset.frames(number, self.preprocessing.frames, phases))
        )

    def video(self, number: int, phases: Sequence[float] | None) -> Tensor:
        """The clip's cached features, which cannot jitter, or else its frames."""
        return self.video_cache.get(number)["video"] if self.video_cache else self.frames(number, phases)

    def candidates(self, number: int) -> list[Candidates]:
        """One for each of the clip's captions."""
        captions = self.dataset.sample(number).captions
        negatives = self.dataset.negatives(number, self.corpus) if self.corpus else [[] for _ in captions]
        return [
            Candidates(
                [caption, *(wrong.text for wrong in listed)], [1.0, *(wrong.similarity for wrong in listed)]
            )
            for caption, listed in zip(captions, negatives, strict=True)
        ]

    def text_features(self, number: int, captions: Sequence[int]) -> Tensor | None:
        """(tokens, W): the cached features of these captions' candidates, end to end."""
        if self.text_cache is None:
            return None
        cached = self.text_cache.get(number, map(str, captions))
        return torch.cat([cached[str(caption)] for caption in captions])
