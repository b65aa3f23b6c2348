"""Where the frozen features of clips that are scored are kept, so that a second time takes seconds."""

from os import PathLike
from pathlib import Path

from feint.journal import cache_folder


def kept_features(model: object) -> Path:
    """With the run that a model's name leads to, or else in the user's cache."""
    runs = (
        [Path(model), Path(model).parent]
        if isinstance(model, str | PathLike) and Path(model).is_dir()
        else []
    )
    own = (run / "features" for run in runs if (run / "checkpoints").is_dir() and (run / "features").is_dir())
    return cache_folder(next(own, None), "features")
