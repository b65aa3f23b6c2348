"""Teach video-text models to tell actions apart, and prove whether it worked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feint.errors import InputError

if TYPE_CHECKING:
    from feint.data.transforms import read_frames
    from feint.models.encoder import VideoTextEncoder
    from feint.models.io.loading import load

__all__ = ["InputError", "VideoTextEncoder", "load", "read_frames"]

# Importing torch takes seconds, which `feint --help` must not pay.
_LAZY = {
    "VideoTextEncoder": "feint.models.encoder",
    "load": "feint.models.io.loading",
    "read_frames": "feint.data.transforms",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'feint' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
