"""The frozen features of each video's frames, from the cache, the video or a ready file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from feint.data.pictures import read_picture
from feint.errors import InputError
from feint.progress import track
from feint.records import Clip
from feint.tools.backbone import ImageBackbone, open_cache
from feint.tools.inputs import fill_cache, note_left_out, open_features, read_features

FRAMES_PER_SPAN = 12
SPAN_SECONDS = 60.0
"""Twelve frames a minute, as in the paper; a shorter video still gets twelve."""


def frame_features(paths: Sequence[Path], backbone: ImageBackbone | None, cache: Path) -> dict[Path, Tensor]:
    """(frames, D) features in time order. Videos that cannot be read are named and left out."""
    if backbone is None:
        return _ready_features(paths)
    store = open_cache(cache, backbone, backbone.preprocessing, "frames", FRAMES_PER_SPAN, SPAN_SECONDS)

    def encode(stretches: Iterator[np.ndarray]) -> dict[str, Tensor]:
        vectors = [backbone.vectors(frames) for frames in stretches]
        return {"frames": torch.cat(vectors)} if vectors else {}

    keys, problems = fill_cache(store, paths, _spans, (FRAMES_PER_SPAN, backbone.preprocessing.size), encode)
    note_left_out(problems.values(), len(paths))
    # Copied, because a process may map only some 65,000 files at once.
    return {path: store.get(key)["frames"].clone() for path, key in keys.items()}


def photo_features(photos: Sequence[Path], backbone: ImageBackbone) -> Tensor:
    """(N, D) features of pictures, turned upright as their EXIF data says."""
    pictures = (read_picture(path, backbone.preprocessing.size) for path in photos)
    shown = track(pictures, "Encoding pictures", len(photos), "pictures")
    return torch.cat([backbone.vectors(np.array(picture)[None]) for picture in shown])


def _spans(path: Path, seconds: float) -> list[Clip]:
    count = max(1, round(seconds / SPAN_SECONDS))
    return [Clip(path.name, n * seconds / count, (n + 1) * seconds / count) for n in range(count)]


def _ready_features(paths: Sequence[Path]) -> dict[Path, Tensor]:
    features = {path: torch.from_numpy(read_features(path, open_features(path))) for path in paths}
    width = features[paths[0]].shape[1]
    for path, rows in features.items():
        if rows.shape[1] != width:
            raise InputError(
                f"{path} has {rows.shape[1]} columns, but {paths[0]} has {width}. "
                "Save every file with a row for each frame, from the same encoder."
            )
    return features
