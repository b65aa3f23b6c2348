"""One rank's part of each step, ready for the encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feint.config.train import TrainConfig
from feint.data.sampler import Sampler, share
from feint.files import text_hash
from feint.models.encoder import Tokens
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
        videos, texts, features = [], [], []
        for row, number in enumerate(numbers):
            groups = self.examples.candidates(number)
            captions, phases = self._draw(number, len(groups), epoch)
            for column, caption in enumerate(captions):
                group = groups[caption]
                present[row, column, : len(group.texts)] = True
                similarity[row, column, : len(group.texts)] = group.similarities
                wording[row, column] = wording_of(group.texts[0])
            videos.append(self.examples.video(number, phases))
            texts.append([text for caption in captions for text in groups[caption].texts])
            features.append(self.examples.text_features(number, captions))
        parts = [share(len(numbers), chunk, chunks) for chunk in range(chunks)]
        inputs = [self._chunk(videos[part], texts[part], features[part]) for part in parts]
        return Batch(inputs, *map(torch.from_numpy, (np.flatnonzero(present), present, similarity, wording)))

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

    def _chunk(self, videos: list[Tensor], texts: list[list[str]], features: list[Tensor | None]) -> Chunk:
        tokens = self.tokenize([text for of_clip in texts for text in of_clip])
        padded = None
        if cached := [of_clip for of_clip in features if of_clip is not None]:
            rows = torch.cat(cached)
            # Where every text layer is frozen, one row stands for each text.
            filled = tokens.mask[:, :1] if len(rows) == len(tokens.ids) else tokens.mask
            padded = rows.new_zeros((*filled.shape, rows.shape[-1]))
            padded[filled] = rows
        return Chunk(stacked(videos), tokens, padded)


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


def wording_of(caption: str) -> int:
    """Equal for captions that read the same."""
    return text_hash(" ".join(caption.lower().rstrip(".").split()))


def stacked(videos: Sequence[Tensor]) -> Tensor:
    """Frames keep the decoder's order in memory, channels last: the device transposes far faster."""
    if videos[0].dtype != torch.uint8:
        return torch.stack(list(videos))
    return torch.stack([frames.permute(0, 2, 3, 1) for frames in videos]).permute(0, 1, 4, 2, 3)


def chunk_count(clips: int, ranks: int, chunk_size: int | None) -> int:
    """The same on every rank, because ZeRO-3 gathers weights for each pass."""
    return min(-(-clips // (ranks * chunk_size)), clips // ranks) if chunk_size else 1
