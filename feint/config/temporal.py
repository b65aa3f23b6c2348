"""Settings of `feint temporal train`."""

from dataclasses import dataclass
from typing import Literal

from feint.config.fields import require_at_least, require_at_most, require_share
from feint.errors import InputError

Context = Literal["full", "no-future", "pairwise"]
Search = Literal["consensus", "greedy"]


@dataclass(frozen=True, kw_only=True)
class TemporalConfig:
    """How frame embeddings are learned."""

    encoder: str = "timm/resnet18.a1_in1k"
    """The frozen timm model. Not used with .npy feature files."""
    size: int | None = None
    """The side of the encoder's input in pixels; if unset its own, or less for small videos."""
    context: Context = "full"
    """What a frame must match: full (frames on both sides), no-future (earlier ones), pairwise (one)."""
    neighbours: int = 2
    """Context frames on each side."""
    negatives: int = 10
    """Wrong frames that each frame is contrasted with."""
    hard_negatives: int = 3
    """How many of those may come from the same video. More make search by example worse."""
    whiten: bool = True
    """Whiten the encoder's features first, so that what flickers from frame to frame counts less."""
    head: Literal["residual", "projection"] = "residual"
    """What is learned: residual adds a correction, projection is a linear layer and ReLU."""
    loss: Literal["softmax", "hinge", "squared-hinge"] = "softmax"
    """softmax, or a ranking loss: hinge (margin 1) or squared-hinge (margin 2)."""
    temperature: float = 0.2
    """The temperature of the softmax loss."""
    dropout: float = 0.0
    """The share of the head's hidden units dropped in training."""
    steps: int = 300
    """The most optimiser steps. Raise it for many thousands of videos."""
    batch_size: int = 64
    """Frames in each step."""
    learning_rate: float = 3e-4
    """The peak rate of AdamW."""
    validation: float = 0.1
    """The share of videos held out to stop training and to measure order recovery."""
    seed: int = 0
    """Decides the head's first weights and the frames drawn."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "neighbours", "negatives", "steps", "batch_size")
        require_at_least(32, self, "size")
        require_at_least(0, self, "hard_negatives", "learning_rate", "seed")
        require_at_least(1e-3, self, "temperature")
        require_at_most(1024, self, "neighbours", "negatives")
        require_at_most(2048, self, "size")
        require_at_most(65_536, self, "batch_size")
        require_at_most(2**32 - 1, self, "seed")
        require_share(self, "validation", "dropout")
        if self.hard_negatives > self.negatives:
            raise InputError(
                f"hard_negatives is {self.hard_negatives}, but negatives is only {self.negatives}. Lower it."
            )

    @property
    def frames_per_example(self) -> int:
        """The target and its context."""
        return {"full": 2 * self.neighbours + 1, "no-future": self.neighbours + 1, "pairwise": 2}[
            self.context
        ]
