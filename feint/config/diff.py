"""Settings of `feint diff`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from feint.config.fields import MAX_FRAMES, incidental, require_at_least, require_at_most
from feint.config.negatives import ChatConfig

DEFAULT_MODEL = "Qwen/Qwen3-VL-4B-Instruct"

Localiser = Literal["viterbi", "no-viterbi", "random", "whole"]


@dataclass(frozen=True, kw_only=True)
class DiffConfig:
    """How two performances are compared."""

    model: str = DEFAULT_MODEL
    """The vision-language model that judges pose: a hub name, folder or name at --chat.endpoint."""
    planner: str | None = None
    """Another language model, to propose statements and split the action into stages; --model if unset."""
    scorer: str = "google/siglip2-base-patch16-224"
    """The image-text model that finds each stage's frames."""
    reader: str = "facebook/bart-large-mnli"
    """The entailment model that recognises unusual wordings of speed, duration and extent."""
    localiser: Localiser = "viterbi"
    """How frames are chosen: viterbi (stages in order), no-viterbi (in any order), random or whole (all)."""
    fps: float = 4.0
    """Frames a second that are scored and shown."""
    max_frames: int = 64
    """The most frames taken from a video; a longer one is sampled more thinly."""
    measure: bool = True
    """Answer statements of speed, duration and extent from optical flow, not from the model."""
    cache: Path | None = incidental(None)
    """Where the model's replies are kept; ~/.cache/feint if unset."""
    chat: ChatConfig = field(default_factory=ChatConfig)

    def __post_init__(self) -> None:
        require_at_least(0.01, self, "fps")
        require_at_least(5, self, "max_frames")
        require_at_most(MAX_FRAMES, self, "max_frames")
