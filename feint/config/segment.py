"""Settings of `feint segment train`."""

from dataclasses import dataclass
from typing import Literal

from feint.config.fields import require_at_least, require_at_most, require_share
from feint.errors import InputError

MAX_WINDOW = 600

Smoothing = Literal["viterbi", "average"]


@dataclass(frozen=True, kw_only=True)
class SegmentConfig:
    """How a recording is cut into windows, and how they are classified."""

    encoder: str = "timm/resnet18.a1_in1k"
    """The frozen encoder: a timm model, or any model that feint loads. Not used with .npy feature files."""
    size: int | None = None
    """The side of a timm model's input in pixels; if unset its own, or less for small videos."""
    window: float = 2.0
    """Seconds that each window sees. Keep it near the length of the shortest actions."""
    stride: float = 0.5
    """Seconds between windows, and so the precision of the boundaries."""
    frames: int = 8
    """Frames in a window. A video model uses its own number."""
    steps: int = 150
    """The most steps for finetuning the layer that pools a window into one vector; 0 skips that."""
    learning_rate: float | None = None
    """For that finetuning: 1e-4 for InternVideo2's pooling and 1e-3 for a new one if unset."""
    rounds: int = 300
    """The most boosting rounds of the XGBoost classifier."""
    context: bool = True
    """Also classify by the neighbouring windows, and by how much each part of the picture changes."""
    smoothing: Smoothing = "viterbi"
    """How windows become segments: viterbi knows which action follows which, average is a moving mean."""
    validation: float = 0.2
    """The share of videos, or of people if a column names them, held out to stop and tune training."""
    seed: int = 0
    """Decides the batches, the starting weights and XGBoost's sampling."""

    def __post_init__(self) -> None:
        require_at_least(0.01, self, "window", "stride")
        require_at_least(1, self, "frames", "rounds")
        require_at_least(32, self, "size")
        require_at_least(0, self, "steps", "learning_rate", "seed")
        require_at_most(256, self, "frames")
        require_at_most(2048, self, "size")
        require_at_most(2**32 - 1, self, "seed")
        require_share(self, "validation")
        if not self.stride <= self.window <= MAX_WINDOW:
            raise InputError(
                f"window is {self.window:g}, but must be from stride, {self.stride:g}, to {MAX_WINDOW}."
            )

    @property
    def context_windows(self) -> int:
        """How many strides away the neighbouring windows are: a quarter of a window, or 0 for none."""
        return max(1, round(self.window / 4 / self.stride)) if self.context else 0
