"""Teach video-text models to tell actions apart, and prove whether it worked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feint.errors import InputError

if TYPE_CHECKING:
    from feint.api import evaluate, make_negatives, run
    from feint.data.transforms import read_frames
    from feint.eval.classification.classifying import classify
    from feint.models.encoder import VideoTextEncoder
    from feint.models.io.loading import load
    from feint.pipeline.compare import compare

__all__ = [
    "InputError",
    "VideoTextEncoder",
    "classify",
    "compare",
    "evaluate",
    "load",
    "make_negatives",
    "read_frames",
    "run",
]

# Importing torch takes seconds, which `feint --help` must not pay.
_LAZY = {
    "VideoTextEncoder": "feint.models.encoder",
    "classify": "feint.eval.classification.classifying",
    "compare": "feint.pipeline.compare",
    "evaluate": "feint.api",
    "load": "feint.models.io.loading",
    "make_negatives": "feint.api",
    "read_frames": "feint.data.transforms",
    "run": "feint.api",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'feint' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    """For completion in a notebook."""
    return sorted({*globals(), *__all__})
