"""Three sources of frozen tokens: an image model, a video model and ready features.

Each turns a recording into rows that are evenly spaced in time, each of a few tokens.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor
from torch.nn import functional

from feint.config.segment import SegmentConfig
from feint.data.features import FeatureCache
from feint.data.moments import Moments
from feint.data.video.decoding import decode_clips, duration_seconds, readable
from feint.device import inference, local_device
from feint.errors import InputError
from feint.models.backbones.internvideo2 import PoolingHead
from feint.models.encoder import VideoTextEncoder
from feint.models.io import folder as model_folder
from feint.models.io.loading import load
from feint.models.towers import TwoTowers
from feint.records import Clip
from feint.tools.backbone import ImageBackbone, fitting_size, is_image_model, open_cache
from feint.tools.inputs import is_feature_file, open_features, read_features

BANDS = 4
"""Each frame's tokens are averaged into this many horizontal bands, which keeps the cache small."""
FRAMES_PER_SPAN = 4
SPANS_PER_BATCH = 4
VIDEO_MODEL = "encoder"


class Encoder(ABC):
    row_seconds: float
    rows_per_window: int
    pooling: PoolingHead | None = None
    """The encoder's own attention pooling, if it has one."""

    def seconds(self, path: Path) -> float:
        if is_feature_file(path):
            raise InputError(f"{path}: this model was trained on videos, so it cannot take feature files.")
        return duration_seconds(path)

    @abstractmethod
    def cache(self, folder: Path) -> FeatureCache: ...

    @abstractmethod
    def encode(self, path: Path, edges: np.ndarray, chunks: Sequence[range]) -> Iterator[Tensor]:
        """(rows, tokens, D) for each chunk of rows, where row n lasts from `edges[n]` to `edges[n + 1]`."""

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Write any weights, and return what `restore_encoder` needs beside them."""


class FrameEncoder(Encoder):
    """A row is a frame, which is encoded once however many windows see it."""

    def __init__(self, backbone: ImageBackbone, settings: SegmentConfig) -> None:
        self.backbone = backbone
        self.row_seconds, self.rows_per_window = settings.window / settings.frames, settings.frames

    def cache(self, folder: Path) -> FeatureCache:
        return open_cache(folder, self.backbone, self.backbone.preprocessing, "bands", BANDS)

    def encode(self, path: Path, edges: np.ndarray, chunks: Sequence[range]) -> Iterator[Tensor]:
        # Spans are equally long, so the last one reaches back over frames that are then dropped.
        last = len(edges) - 1 - FRAMES_PER_SPAN
        firsts = [first for chunk in chunks for first in chunk[::FRAMES_PER_SPAN]]
        spans = ((edges[min(first, last)], edges[min(first, last) + FRAMES_PER_SPAN]) for first in firsts)
        decoded = _decoded(path, spans, FRAMES_PER_SPAN, self.backbone.preprocessing.size)
        fresh = (frames[max(0, first - last) :] for first, frames in zip(firsts, decoded, strict=True))
        for chunk in chunks:
            batches = chunked(islice(fresh, len(chunk[::FRAMES_PER_SPAN])), SPANS_PER_BATCH)
            yield torch.cat(
                [_averaged(self.backbone.tokens(np.concatenate(batch)), BANDS) for batch in batches]
            )

    def save(self, folder: Path) -> dict[str, Any]:
        return self.backbone.save(folder)


class ClipEncoder(Encoder):
    """A row is a whole window, as a video model sees it."""

    def __init__(self, model: VideoTextEncoder, settings: SegmentConfig) -> None:
        self.model, self.window = model.to(local_device()), settings.window
        self.row_seconds, self.rows_per_window = settings.stride, 1
        self.has_tokens = isinstance(model, TwoTowers)
        if self.has_tokens:
            model.freeze("head", "frozen")
            self.pooling = model.video.head if isinstance(model.video.head, PoolingHead) else None

    def cache(self, folder: Path) -> FeatureCache:
        return open_cache(folder, self.model.video, self.model.preprocessing, "windows", self.window, BANDS)

    def encode(self, path: Path, edges: np.ndarray, chunks: Sequence[range]) -> Iterator[Tensor]:
        centres = ((edges[row] + edges[row + 1]) / 2 for chunk in chunks for row in chunk)
        spans = (
            (max(0, centre - self.window / 2), min(edges[-1], centre + self.window / 2)) for centre in centres
        )
        decoded = _decoded(path, spans, self.model.preprocessing.moments, self.model.preprocessing.size)
        for chunk in chunks:
            batches = chunked(islice(decoded, len(chunk)), self.model.clips_per_batch)
            yield torch.cat([self._tokens(batch) for batch in batches])

    def _tokens(self, clips: list[np.ndarray]) -> Tensor:
        frames = self.model.preprocessing.prepare(clips, self.model.device)
        with inference("Encoding windows"):
            tokens = self.model.video_trunk(frames) if self.has_tokens else self.model.embed_frames(frames)
        return _averaged(tokens.float().reshape(len(clips), -1, tokens.shape[-1]), BANDS * frames.shape[1])

    def save(self, folder: Path) -> dict[str, Any]:
        model_folder.save(self.model, folder / VIDEO_MODEL)
        return {}


class ReadyFeatures(Encoder):
    """A row is the mean of a feature file's frames in its stretch of time."""

    def __init__(self, fps: float, width: int, time_axis: int, settings: SegmentConfig) -> None:
        self.fps, self.width, self.time_axis = fps, width, time_axis
        self.row_seconds, self.rows_per_window = settings.window / settings.frames, settings.frames

    def seconds(self, path: Path) -> float:
        return len(self._frames(path)) / self.fps

    def cache(self, folder: Path) -> FeatureCache:
        return FeatureCache(folder, ["ready", self.width, self.time_axis])

    def encode(self, path: Path, edges: np.ndarray, chunks: Sequence[range]) -> Iterator[Tensor]:
        for chunk in chunks:
            frames = self._frames(path)  # mapped anew, so that the pages already read are let go
            cuts = np.arange(chunk.start, chunk.stop + 1) * len(frames) // (len(edges) - 1)
            means = [frames[start : max(end, start + 1)].mean(0, np.float32) for start, end in pairwise(cuts)]
            yield torch.from_numpy(read_features(path, np.stack(means)))[:, None]

    def save(self, folder: Path) -> dict[str, Any]:
        return {"fps": self.fps, "width": self.width, "time_axis": self.time_axis}

    def _frames(self, path: Path) -> np.ndarray:
        if not is_feature_file(path):
            raise InputError(
                f"{path}: this model was trained on .npy feature files, so it cannot take videos."
            )
        matrix = open_features(path)
        if matrix.shape[1 - self.time_axis] != self.width:
            expected = ("frames", self.width)[:: -1 if self.time_axis else 1]
            raise InputError(
                f"{path} has shape {matrix.shape}, but the model's files are {expected[0]} by {expected[1]}."
            )
        return matrix.T if self.time_axis else matrix


def open_encoder(settings: SegmentConfig, videos: Sequence[Path], trust: bool) -> Encoder:
    if is_image_model(settings.encoder):
        size = settings.size or fitting_size(settings.encoder, videos)
        return FrameEncoder(ImageBackbone(settings.encoder, size), settings)
    if settings.size:
        raise InputError(
            f"--size is for timm models, and {settings.encoder} has a size of its own. Leave it out."
        )
    return ClipEncoder(load(settings.encoder, trust), settings)


def restore_encoder(folder: Path, described: dict[str, Any], settings: SegmentConfig, trust: bool) -> Encoder:
    if "timm" in described:
        return FrameEncoder(ImageBackbone.restore(folder, described), settings)
    if "fps" in described:
        return ReadyFeatures(described["fps"], described["width"], described["time_axis"], settings)
    return ClipEncoder(model_folder.read(folder / VIDEO_MODEL, trust), settings)


def _decoded(
    path: Path, spans: Iterator[tuple[float, float]], moments: Moments, size: int
) -> Iterator[np.ndarray]:
    clips = ((path, Clip(path.name, float(start), float(end))) for start, end in spans)
    return (readable(frames, path) for frames in decode_clips(clips, moments, size))


def _averaged(tokens: Tensor, most: int) -> Tensor:
    """(N, S, D) tokens as at most `most` means of consecutive ones, at half the bytes."""
    return functional.adaptive_avg_pool1d(tokens.mT, min(most, tokens.shape[1])).mT.to("cpu", torch.bfloat16)
