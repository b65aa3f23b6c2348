"""The frozen features of each video's frames, from the cache, the video or a ready file."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from feint.data.features import file_key
from feint.data.pictures import read_picture
from feint.data.video.decoding import decode_clips, durations
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.progress import note, track
from feint.records import Clip, Unreadable
from feint.tools.arrays import feature_files, open_features, read_features
from feint.tools.backbone import ImageBackbone, open_cache

FRAMES_PER_SPAN = 12
SPAN_SECONDS = 60.0
"""Twelve frames a minute is the source's rate; a shorter video still gets twelve."""


def list_videos(source: Path) -> list[Path]:
    """The videos below a folder or, if it has none, its feature files."""
    paths = VideoFolder(source).videos() or feature_files(source)
    if not paths:
        raise InputError(f"{source} holds no videos and no .npy feature files.")
    return paths


def frame_features(paths: Sequence[Path], backbone: ImageBackbone | None, cache: Path) -> dict[Path, Tensor]:
    """(frames, D) features in time order. Videos that cannot be read are named and left out."""
    if backbone is None:
        return _ready_features(paths)
    store = open_cache(cache, backbone, backbone.preprocessing, "frames", FRAMES_PER_SPAN, SPAN_SECONDS)
    spans, new = {}, [path for path in paths if file_key(path) not in store]
    for path, seconds in zip(new, durations(new), strict=True):
        if isinstance(seconds, Unreadable):
            note(f"{seconds.message(path)} It is left out.")
        else:
            spans[path] = _spans(path, seconds)
    pairs = ((path, clip) for path, clips in spans.items() for clip in clips)
    decoded = decode_clips(pairs, FRAMES_PER_SPAN, backbone.preprocessing.size)
    for path, clips in track(spans.items(), "Encoding videos", len(spans)):
        parts = [
            frames if isinstance(frames, Unreadable) else backbone.vectors(frames)
            for frames in islice(decoded, len(clips))
        ]
        if failure := next((part for part in parts if isinstance(part, Unreadable)), None):
            note(f"{failure.message(path)} It is left out.")
        else:
            store.put(file_key(path), {"frames": torch.cat(parts)})  # type: ignore[arg-type]
    # Copied, because a process may map only some 65,000 files at once.
    return {path: store.get(file_key(path))["frames"].clone() for path in paths if file_key(path) in store}


def photo_features(photos: Sequence[Path], backbone: ImageBackbone) -> Tensor:
    """(N, D) features of pictures, turned upright as their EXIF data says."""
    pictures = (read_picture(path, backbone.preprocessing.size) for path in photos)
    shown = track(pictures, "Encoding pictures", len(photos))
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
