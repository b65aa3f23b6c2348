"""The one interface between feint and a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from feint.config.fields import TrainedLayers
from feint.data.transforms import Preprocessing


class Tokens(NamedTuple):
    """Tokenised texts, padded on the right. What follows a row's length has no effect."""

    ids: Tensor
    """(N, L) int64."""
    lengths: Tensor
    """(N,) int64."""


class VideoTextEncoder(nn.Module, ABC):
    """A dual encoder: clips and captions become vectors whose cosine is their match.

    Each tower is a frozen trunk followed by a trained top; `freeze` places the cut. Training
    computes a trunk's output once and caches it.
    """

    preprocessing: Preprocessing
    tokenize: Callable[[Sequence[str]], Tokens]
    """Picklable without the model, so that loader workers can run it."""

    @property
    @abstractmethod
    def log_scale(self) -> nn.Parameter:
        """The logarithm of the factor that turns cosines into logits."""

    @abstractmethod
    def freeze(self, video: TrainedLayers, text: TrainedLayers) -> None:
        """Set `requires_grad`, so that exactly the parameters that get a gradient have it."""

    @abstractmethod
    def video_trunk(self, frames: Tensor) -> Tensor:
        """Normalised (B, T, 3, H, W) frames to (B, ...) features; the frames if nothing is frozen."""

    @abstractmethod
    def video_top(self, features: Tensor) -> Tensor:
        """The trunk's features to (B, D) embeddings of any length."""

    @abstractmethod
    def text_trunk(self, tokens: Tokens) -> Tensor:
        """Tokens to (N, L, W) features, of which only each row's first `lengths` matter."""

    @abstractmethod
    def text_top(self, features: Tensor, tokens: Tokens) -> Tensor:
        """The trunk's features to (N, D) embeddings of any length."""
