"""An index's videos and model as they are now: moved along with it, changed, or gone."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.errors import InputError
from feint.progress import note
from feint.search.index import Index, Video

VIDEOS_SAMPLED = 64


def located(index: Index, path: Path) -> Index:
    """The index that was read from `path`, naming its videos and model where they are after a move."""
    model = index.origin.model
    videos = _moved(index.origin.videos, path, lambda folder: holds(folder, index))
    if Path(model).is_absolute() and "+" not in model:  # a search then checks its weights
        model = _moved(model, path, Path.exists)
    return replace(index, origin=replace(index.origin, videos=videos, model=model))


def holds(folder: Path, index: Index) -> bool:
    """Whether this is the indexed folder or a copy of it, to judge by the names and sizes of its videos."""
    sampled = index.videos[:: 1 + len(index.videos) // VIDEOS_SAMPLED]
    return 3 * sum(is_intact(folder, video) for video in sampled) >= len(sampled)


def is_intact(folder: Path, video: Video) -> bool:
    """By size alone, since copying a folder often resets its times."""
    return (path := folder / video.name).is_file() and path.stat().st_size == video.size


def without_changed(index: Index) -> Index:
    """Without the windows of videos that were replaced or deleted, which no longer show what was encoded."""
    folder = Path(index.origin.videos)
    intact = np.array([is_intact(folder, video) for video in index.videos])
    changed = f"{np.sum(~intact):,} of the {len(intact):,} indexed videos in {folder} have changed or gone"
    if not intact.any():
        raise InputError(f"{changed}. Run `feint embed` again.")
    note(f"{changed}, and are left out. `feint embed` brings the index up to date.")
    kept = intact[index.owners]
    return replace(index, owners=index.owners[kept], spans=index.spans[kept], vectors=index.vectors[kept])


def _moved(old: str, index: Path, fits: Callable[[Path], bool]) -> str:
    """`old` if it is still there, or else the longest end of it that is found near the index."""
    if Path(old).exists():
        return old
    parts = Path(old).parts
    ends = (Path(*parts[start:]) for start in range(1, len(parts)))
    places = (folder / end for end in ends for folder in index.resolve().parents)
    return str(next(filter(fits, places), old))
