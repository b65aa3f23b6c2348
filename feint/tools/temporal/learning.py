"""The head on the frozen features, its losses and its training."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from feint.config.temporal import TemporalConfig
from feint.device import inference, lent
from feint.models.encoder import unit
from feint.tools.loop import minimise
from feint.tools.temporal.sampling import examples

BOTTLENECK = 128
SHRINKAGE = 0.5
"""Of the mean variance, added to each direction's so that rare directions are not blown up."""
HELD_OUT_EXAMPLES = 512


class Head(nn.Module):
    """Frozen (..., D) features to embeddings of unit length. A residual head starts as the identity."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, width: int, settings: TemporalConfig) -> None:
        super().__init__()
        self.width, self.residual = width, settings.head == "residual"
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.hidden = nn.Linear(width, BOTTLENECK if self.residual else width)
        self.dropout = nn.Dropout(settings.dropout)
        if self.residual:
            self.correction = nn.Linear(BOTTLENECK, width)
            nn.init.zeros_(self.correction.weight)
            nn.init.zeros_(self.correction.bias)

    def fit_whitening(self, videos: Sequence[Tensor]) -> None:
        """Centre the features, and damp the directions in which neighbouring frames differ most."""
        scatter = torch.zeros(self.width, self.width)
        for frames in videos:
            changes = unit(frames).diff(dim=0)
            scatter.addmm_(changes.T, changes, alpha=1 / len(changes))
        variances, directions = torch.linalg.eigh(scatter.double())
        gains = (variances / variances.mean().clamp(min=1e-12) + SHRINKAGE).rsqrt()
        self.whitening.copy_(directions * gains @ directions.T)
        self.mean.copy_(torch.stack([unit(frames).mean(0) for frames in videos]).mean(0))

    def whiten(self, features: Tensor) -> Tensor:
        """The fixed first stage. Its values are near 1, whichever encoder made the features."""
        return unit((unit(features) - self.mean) @ self.whitening) * self.width**0.5

    def refine(self, whitened: Tensor) -> Tensor:
        hidden = self.dropout(self.hidden(whitened).relu())
        return unit(whitened + self.correction(hidden) if self.residual else hidden)

    def embed(self, features: Tensor) -> Tensor:
        with inference("Embedding frames", "never"), lent(self) as device:
            return self.refine(self.whiten(features.to(device))).cpu()


def context_loss(target: Tensor, context: Tensor, negatives: Tensor, settings: TemporalConfig) -> Tensor:
    """The scalar loss that ranks each target above its negatives as a match for its context.

    Args:
        target: (B, D) unit-length embeddings; context (B, C, D) and negatives (B, K, D) likewise.
    """
    candidates = torch.cat([target[:, None], negatives], 1)
    scores = torch.einsum("bd,bkd->bk", unit(context.mean(1)), candidates)
    if settings.loss == "softmax":
        return -(scores / settings.temperature).log_softmax(1)[:, 0].mean()
    lead = scores[:, :1] - scores[:, 1:]
    return (
        functional.relu(1 - lead).mean()
        if settings.loss == "hinge"
        else functional.relu(2 - lead).square().mean()
    )


def fit_head(videos: Sequence[Tensor], held_out: Sequence[Tensor], settings: TemporalConfig) -> Head:
    """A head trained on the (frames, D) features of two or more videos.

    With two or more held-out videos, it is the head that did best on them.
    """
    torch.manual_seed(settings.seed)
    head = Head(videos[0].shape[1], settings)
    if settings.whiten:
        head.fit_whitening(videos)

    def batches(source: Sequence[Tensor], size: int) -> Iterator[list[Tensor]]:
        frames = torch.cat([head.whiten(video) for video in source])
        stream = examples([len(video) for video in source], settings)
        parts = (zip(*islice(stream, size), strict=True) for _ in count())
        return ([frames[torch.tensor(part)] for part in batch] for batch in parts)

    def loss(batch: list[Tensor]) -> Tensor:
        target, context, negatives = map(head.refine, batch)
        return context_loss(target, context, negatives, settings)

    fixed = next(batches(held_out, HELD_OUT_EXAMPLES)) if len(held_out) > 1 else None
    minimise(head, loss, batches(videos, settings.batch_size), settings.steps, settings.learning_rate, fixed)
    return head
