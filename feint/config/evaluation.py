"""Settings of an evaluation."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EvalConfig:
    """How a model is scored."""

    dual_softmax: bool = False
    """Also report retrieval after dual-softmax rescoring, which needs all test queries at once."""
