"""One rank's part of each step, ready for the encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from more_itertools import flatten
from torch import Tensor

from feint.config.train import TrainConfig
from feint.data.sampler import Sampler, share
from feint.models.encoder import Tokens
from feint.models.views import COUNTERFACTUAL, View
from feint.train.data.examples import Examples


class Chunk(NamedTuple):
    """Clips and their texts, as many as are encoded at once."""

    video: Tensor
    """uint8 frames (B, T, 3, H, W), or floating-point features of the frozen layers."""
    tokens: Tokens
    text_features: Tensor | None
    """(N, L, W) features of the frozen layers, if they are cached."""


class Batch(NamedTuple):
    """Inputs, and the layout that their embeddings take in `objectives.Embeddings`."""

    chunks: list[Chunk]
    slots: Tensor
    """For each text of the chunks, its flat position in `present`."""
    present: Tensor
    similarity: Tensor
    wording: Tensor
    video_slots: Tensor
    """For each video of the chunks, its flat position among (B, 1 + V): a clip, then its altered views."""
    true_of_altered: Tensor


@dataclass(frozen=True)
class Batcher:
    """Turns sample numbers into a batch.

    Args:
        candidates: The slots for each caption: one, plus the most negatives that it may have.
    """

    examples: Examples
    tokenize: Callable[[Sequence[str]], Tokens]
    settings: TrainConfig
    candidates: int

    def batch(self, numbers: Sequence[int], chunks: int, epoch: int | None) -> Batch:
        """An epoch's captions and jitter for these clips; with no epoch, the first captions and no jitter."""
        shape = (len(numbers), self.settings.captions_per_clip, self.candidates)
        present, similarity = np.zeros(shape, bool), np.zeros(shape, np.float32)
        wording = np.zeros(shape[:2], np.int64)
        true_of_altered = np.zeros((*shape, len(COUNTERFACTUAL)), bool)
        videos, texts = [], []
        for row, number in enumerate(numbers):
            groups = self.examples.candidates(number)
            captions, phases = self._draw(number, len(groups), epoch)
            drawn = [groups[caption] for caption in captions]
            views: list[View] = ["plain"] if epoch is None else self.examples.views(drawn)
            of_clip = []
            for column, (wordings, negatives, meaning) in enumerate(drawn):
                visit = (epoch or 0) * len(drawn) // len(groups)
                of_clip += [wordings[visit % len(wordings)], *(negative.text for negative in negatives)]
                present[row, column, : 1 + len(negatives)] = True
                similarity[row, column, : 1 + len(negatives)] = [1, *(n.similarity for n in negatives)]
                wording[row, column] = meaning
                for slot, negative in enumerate(negatives, 1):
                    if negative.true_when:
                        shown = [view in views and view in negative.true_when for view in COUNTERFACTUAL]
                        true_of_altered[row, column, slot] = shown
            videos.append(self.examples.videos(number, views, phases))
            texts.append(of_clip)
        parts = [share(len(numbers), chunk, chunks) for chunk in range(chunks)]
        inputs = [self._chunk(videos[part], texts[part]) for part in parts]
        shown_as = np.insert(true_of_altered.any((1, 2)), 0, True, axis=1)
        layout = np.flatnonzero(present), present, similarity, wording, np.flatnonzero(shown_as)
        return Batch(inputs, *map(torch.from_numpy, (*layout, true_of_altered)))

    def _draw(self, number: int, captions: int, epoch: int | None) -> tuple[list[int], list[float] | None]:
        """Randomness hangs on the seed, the epoch and the clip, and so not on which process draws it."""
        wanted = min(self.settings.captions_per_clip, captions)
        if epoch is None:
            return list(range(wanted)), None
        order = np.random.default_rng([self.settings.seed, number]).permutation(captions)
        phases = np.random.default_rng([self.settings.seed, number, epoch + 1]).random(
            self.examples.preprocessing.frames
        )
        return order[(epoch * wanted + np.arange(wanted)) % captions].tolist(), phases.tolist()

    def _chunk(self, videos: list[list[Tensor]], texts: list[list[str]]) -> Chunk:
        tokens, padded = self.tokenize(listed := list(flatten(texts))), None
        if self.examples.text_cache:
            rows = torch.cat(self.examples.text_cache.get(listed))
            # Where every text layer is frozen, one row stands for each text.
            filled = tokens.mask[:, :1] if len(rows) == len(tokens.ids) else tokens.mask
            padded = rows.new_zeros((*filled.shape, rows.shape[-1]))
            padded[filled] = rows
        return Chunk(stacked(list(flatten(videos))), tokens, padded)


@dataclass(frozen=True)
class StepBatches(torch.utils.data.Dataset[Batch]):
    """Item n is this rank's part of step n."""

    batcher: Batcher
    sampler: Sampler
    rank: int
    ranks: int

    def __getitem__(self, step: int) -> Batch:
        epoch, numbers = self.sampler.batch(step)
        chunks = chunk_count(len(numbers), self.ranks, self.batcher.settings.chunk_size)
        return self.batcher.batch(numbers[share(len(numbers), self.rank, self.ranks)].tolist(), chunks, epoch)


def stacked(videos: Sequence[Tensor]) -> Tensor:
    """Frames keep the decoder's order in memory, channels last: the device transposes far faster."""
    if videos[0].dtype != torch.uint8:
        return torch.stack(list(videos))
    return torch.stack([frames.permute(0, 2, 3, 1) for frames in videos]).permute(0, 1, 4, 2, 3)


def chunk_count(clips: int, ranks: int, chunk_size: int | None) -> int:
    """The same on every rank, because ZeRO-3 gathers weights for each pass."""
    return min(-(-clips // (ranks * chunk_size)), clips // ranks) if chunk_size else 1
