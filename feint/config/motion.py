"""Settings of `feint motion`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from feint.config.fields import incidental, require_at_least, require_at_most
from feint.errors import InputError

FlowMethod = Literal["dis", "farneback", "raft-small", "raft-large"]
Architecture = Literal["two-stream", "single-frame", "early", "late", "slow"]
Fusion = Literal["mean", "svm"]


@dataclass(frozen=True, kw_only=True)
class MotionConfig:
    """How a classifier of trimmed clips is built and trained."""

    architecture: Architecture = "two-stream"
    """two-stream (a frame and optical flow), single-frame, or early, late or slow fusion of ten frames."""
    backbone: str = "resnet18.a1_in1k"
    """A convolutional network from timm."""
    fusion: Fusion = "mean"
    """How the two streams' probabilities are joined: mean or svm."""
    flow: FlowMethod = "dis"
    """The optical flow method: dis, farneback, raft-small or raft-large."""
    subtract_mean: bool = True
    """Remove each flow field's mean. Turn it off if the camera's own motion tells classes apart."""
    mirror: bool = False
    """Also train and predict on mirrored clips. Only for classes that do not depend on left and right."""
    size: int = 96
    """Side of the networks' input, in pixels. Smaller videos are enlarged only as far as 64."""
    fps: float = 12.5
    """The frame rate of a snippet, the 11 frames that a network sees at once; at most the videos' own."""
    snippets: int = 8
    """The most snippets taken from a clip, evenly spaced."""
    epochs: int = 25
    """Passes over the clips, with one random snippet of each."""
    batch_size: int = 16
    """Snippets in a step."""
    learning_rate: float = 1e-3
    """Peak rate of AdamW."""
    validation: float = 0.2
    """The share of people or recordings held out, to weigh the streams and calibrate the confidence."""
    group: str | None = None
    """A regular expression that finds the person or recording in a file's name; a split keeps each whole."""
    cache: Path | None = incidental(None)
    """A folder that keeps frames and flow for later runs; a temporary one beside the model if unset."""
    seed: int = 0
    """Decides the split, the starting weights and the batches."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "snippets", "epochs")
        require_at_least(2, self, "batch_size")
        require_at_least(32, self, "size")
        require_at_least(0.1, self, "fps")
        require_at_least(0, self, "learning_rate", "seed")
        require_at_most(2048, self, "size", "snippets")
        require_at_most(65_536, self, "batch_size")
        require_at_most(2**32 - 1, self, "seed")
        if not 0 < self.validation <= 0.5:
            raise InputError(f"validation is {self.validation}, but must be above 0 and at most 0.5.")
