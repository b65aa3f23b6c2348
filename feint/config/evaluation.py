"""Settings of an evaluation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from feint.config.fields import incidental, require_at_least


@dataclass(frozen=True, kw_only=True)
class EvalConfig:
    """How a model is scored."""

    split: Literal["train", "validation", "test"] | None = None
    """Test only on the clips that the annotations mark as train, validation or test."""
    dual_softmax: bool = False
    """Also report retrieval after dual-softmax rescoring, which needs all test queries at once."""
    right_answers: Literal["auto", "shared", "own"] = "auto"
    """In retrieval: all clips that share a caption, or only its own. auto is own for published benchmarks."""
    frame_controls: bool = True
    """Also answer the questions from shuffled frames and from one frame, which can triple the encoding."""
    language_model: str | None = None
    """A causal language model, by name or folder, as a second text-only baseline: the likeliest caption."""
    sensitivity_captions: int = 500
    """The most captions whose action and object are swapped for the sensitivity analysis; 0 skips it."""
    text_encoder: str | None = None
    """A sentence-transformers model, by name or folder, to show beside the text side of that analysis."""
    batch_size: int = incidental(8)
    """Clips encoded at once. Lower it if memory runs out."""
    feature_cache: Path | None = incidental(None)
    """Where test sets' frozen features are kept; unset, with the run's, or else in ~/.cache/feint."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "sensitivity_captions")
        require_at_least(1, self, "batch_size")
