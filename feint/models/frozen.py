"""The output of frozen layers, computed once and found again by its content.

An entry is named by the frozen weights, the preprocessing, the precision and the frames or text that went
in. So training, evaluation and any runs that share a folder reuse one another's work.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import torch
from more_itertools import chunked
from torch import Tensor, nn

from feint.data.features import FeatureCache
from feint.data.text_features import TextFeatures
from feint.device import autocast
from feint.models.encoder import TEXTS_PER_BATCH, TowerName, VideoTextEncoder
from feint.models.views import VIEWS, View
from feint.progress import track_batches

CPU_TEXTS_PER_BATCH = 64
FILE_SECONDS, FILE_BYTES = 60, 1 << 28
"""Texts' features are written after this much work, which is the most that a kill can lose."""


class ClipFeatures:
    """The video trunk's output for views of clips. It holds no model, so loader workers can have a copy."""

    def __init__(self, folder: Path, encoder: VideoTextEncoder, dtype: torch.dtype) -> None:
        self._files = FeatureCache(folder, _identity(encoder, "video", dtype))
        self._together = encoder.views_are_free

    def missing(self, content: object, views: Sequence[View]) -> tuple[View, ...]:
        """The views to compute so as to have these. Where all cost as much as one, that is all or none."""
        if self._together:
            return () if [content] in self._files else VIEWS
        return tuple(view for view in views if [content, view] not in self._files)

    def put(self, content: object, features: Mapping[View, Tensor]) -> None:
        if self._together:
            self._files.put([content], {str(view): value for view, value in features.items()})
        else:
            for view, value in features.items():
                self._files.put([content, view], {view: value})

    def get(self, content: object, view: View) -> Tensor:
        return self._files.get([content] if self._together else [content, view], [view])[view]


def text_features(folder: Path, encoder: VideoTextEncoder, dtype: torch.dtype) -> TextFeatures:
    return TextFeatures(folder, _identity(encoder, "text", dtype))


@contextmanager
def cast_once(encoder: VideoTextEncoder, dtype: torch.dtype) -> Iterator[None]:
    """Hold the video layers' matrices in `dtype`. Casting them for each clip is a fifth of a CPU's work."""
    modules = encoder.video.named_modules() if encoder.bf16 else ()
    below_head = [module for name, module in modules if not name.startswith("head")]
    on_cpu = (module.weight for module in below_head if type(module) is nn.Linear and module.weight.is_cpu)
    originals = {weight: weight.data for weight in on_cpu}
    try:
        for weight in originals:
            weight.data = weight.data.to(dtype)
        yield
    finally:
        for weight, original in originals.items():
            weight.data = original


@torch.no_grad()
def clip_trunks(
    encoder: VideoTextEncoder, frames: Tensor, views: Sequence[View], dtype: torch.dtype
) -> list[dict[View, Tensor]]:
    """For each clip of normalised (B, T, 3, H, W) frames, the trunk's output by view."""
    with autocast(encoder.device, dtype):
        pieces = [encoder.trunk_views(clips, views) for clips in frames.split(encoder.clips_per_batch)]
    return [dict(zip(views, clip, strict=True)) for piece in pieces for clip in zip(*piece, strict=True)]


@torch.no_grad()
def text_trunks(encoder: VideoTextEncoder, texts: Sequence[str], dtype: torch.dtype) -> list[Tensor]:
    """For each text, the (rows, W) of the trunk's output that matter."""
    tokens = encoder.tokenize(texts)
    with autocast(encoder.device, dtype):
        features = encoder.text_trunk(tokens.to(encoder.device)).cpu()
    return [rows[:length].clone() for rows, length in zip(features, tokens.lengths.tolist(), strict=True)]


def fill_texts(
    cache: TextFeatures, encoder: VideoTextEncoder, texts: Iterable[str], dtype: torch.dtype
) -> None:
    """Store what is missing. Files end with batches, so no value depends on where a run was killed."""
    size = CPU_TEXTS_PER_BATCH if encoder.device.type == "cpu" else TEXTS_PER_BATCH
    batches = list(chunked(cache.missing(texts), size))
    pending: dict[str, Tensor] = {}
    began, held = time.monotonic(), 0
    for batch in track_batches(batches, "Encoding captions", "captions"):
        features = text_trunks(encoder, batch, dtype)
        pending |= zip(batch, features, strict=True)
        held += sum(rows.nbytes for rows in features)
        if batch is batches[-1] or held > FILE_BYTES or time.monotonic() - began > FILE_SECONDS:
            cache.put(list(pending), list(pending.values()))
            pending, began, held = {}, time.monotonic(), 0


def _identity(encoder: VideoTextEncoder, tower: TowerName, dtype: torch.dtype) -> list[object]:
    return [version("feint"), tower, encoder.trunk_digest(tower), dtype]
