"""Attention pooling of a window's tokens, and its finetuning under a linear layer that is then dropped."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from feint.config.segment import SegmentConfig
from feint.models.backbones.internvideo2 import POOLING_HEADS, PoolingHead
from feint.tools.loop import minimise
from feint.tools.segment.segments import Segment
from feint.tools.segment.windows import Windows

BATCH_SIZE = 32
SAMPLED_WINDOWS = 256
"""For the tokens' statistics and the held-out loss."""
UNKNOWN = -1


@dataclass(frozen=True)
class Recording:
    windows: Windows
    truth: Sequence[Segment]
    targets: np.ndarray
    """Each window's class, or UNKNOWN for one that training never sees."""


class Pooling(nn.Module):
    """InternVideo2's attention pooling: (B, rows, tokens, D) to (B, out). A new one starts as the mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, out_width: int | None = None) -> None:
        super().__init__()
        padded = width + -width % POOLING_HEADS
        self.width, self.out_width = width, out_width or padded
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.head = PoolingHead(padded, self.out_width, 1)
        self.head.projection = nn.Identity()  # type: ignore[assignment]
        attention = self.head.attention
        for matrix in (attention.key_weight, attention.value_weight, attention.out.weight):
            nn.init.eye_(matrix)
        for zero in (attention.query.weight, attention.query.bias, attention.value_bias, attention.out.bias):
            nn.init.zeros_(zero)

    def forward(self, tokens: Tensor) -> Tensor:
        standard = (tokens.flatten(1, 2) - self.mean) / self.scale
        return self.head(functional.pad(standard, (0, -self.width % POOLING_HEADS)))


def first_pooling(pretrained: PoolingHead | None, training: Sequence[Recording]) -> Pooling:
    """A copy of the encoder's own pooling or, where it has none, a new one for standardised tokens."""
    if pretrained:
        pooling = Pooling(pretrained.attention.out.in_features, pretrained.attention.out.out_features)
        weights = pretrained.state_dict().items()
        pooling.head.load_state_dict(
            {name: value for name, value in weights if not name.startswith("projection.")}
        )
        return pooling.eval()
    tokens = next(_batches(training, SAMPLED_WINDOWS, 0))[0].flatten(0, 2)
    pooling, spread = Pooling(tokens.shape[1]), tokens.std(0)
    pooling.mean.copy_(tokens.mean(0))
    # A channel that the sample never saw change must not be magnified without limit.
    pooling.scale.copy_(spread + 0.1 * spread.mean() + 1e-8)
    return pooling.eval()


def finetune(
    first: Pooling,
    training: Sequence[Recording],
    validation: Sequence[Recording],
    classes: int,
    learning_rate: float,
    settings: SegmentConfig,
) -> Pooling:
    """A finetuned copy of `first`: the best on the validation recordings, if there are any."""
    pooling, linear = deepcopy(first), nn.Linear(first.out_width, classes)
    nn.init.zeros_(linear.weight)
    nn.init.zeros_(linear.bias)
    model = nn.Sequential(pooling, linear)

    def loss(batch: Sequence[Tensor]) -> Tensor:
        return functional.cross_entropy(model(batch[0]), batch[1], label_smoothing=0.1)

    held_out = next(_batches(validation, SAMPLED_WINDOWS, settings.seed)) if validation else None
    minimise(
        model, loss, _batches(training, BATCH_SIZE, settings.seed), settings.steps, learning_rate, held_out
    )
    return pooling


def _batches(recordings: Sequence[Recording], size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless tokens and classes of random windows, with every class equally likely."""
    random = np.random.default_rng(seed)
    targets = np.concatenate([recording.targets for recording in recordings])
    starts = np.cumsum([0, *(len(recording.targets) for recording in recordings)])
    members = [np.flatnonzero(targets == target) for target in np.unique(targets[targets != UNKNOWN])]
    while True:
        chosen = np.sort([random.choice(members[n]) for n in random.integers(len(members), size=size)])
        owners = starts.searchsorted(chosen, "right") - 1
        tokens = [recordings[n].windows.tokens(chosen[owners == n] - starts[n]) for n in np.unique(owners)]
        yield torch.cat(tokens), torch.from_numpy(targets[chosen])
