"""Running the frozen layers once per clip and text, before the first step."""

from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor

from feint.config.train import TrainConfig
from feint.device import compute_dtype, lent
from feint.models.encoder import TowerName, VideoTextEncoder
from feint.models.frozen import ClipFeatures, cast_once, clip_trunks, fill_texts, text_features, text_trunks
from feint.models.views import VIEWS, View
from feint.progress import note, track
from feint.train.data.batches import stacked
from feint.train.data.examples import Examples
from feint.train.data.loader import loader
from feint.train.precision import training_dtype

CLIPS_FOR_SIZE_ESTIMATE = 3


def cache_folder(settings: TrainConfig, out: Path) -> Path:
    return settings.feature_cache or out / "features"


def with_caches(
    examples: Examples,
    encoder: VideoTextEncoder,
    numbers: np.ndarray,
    epochs: float,
    settings: TrainConfig,
    out: Path,
) -> Examples:
    """Give a cache to each tower with frozen layers, if its features are read again and fit the budget."""
    dtype = (
        compute_dtype(encoder.half_precision) if settings.precision == "auto" else training_dtype(settings)
    )
    examples = replace(examples, cache_dtype=dtype)

    def is_cached(tower: TowerName, visits: float) -> bool:
        # Other runs may read a shared cache, however rarely this one does.
        reread = visits > 1 or settings.feature_cache
        if not (encoder.has_trunk(tower) and reread and settings.feature_cache_gb):
            return False
        gigabytes = _bytes_per_clip(examples, encoder, tower, numbers) * len(numbers) / 1e9
        if gigabytes > settings.feature_cache_gb:
            note(f"Frozen {tower} layers run at every step: {gigabytes:.1f} GB is over feature_cache_gb.")
        return gigabytes <= settings.feature_cache_gb

    folder, captions = cache_folder(settings, out), examples.dataset.index()["captions"][numbers].mean()
    if is_cached("video", epochs):
        examples = replace(examples, video_cache=ClipFeatures(folder, encoder, dtype))
    if is_cached("text", epochs * settings.captions_per_clip / captions):
        examples = replace(examples, text_cache=text_features(folder, encoder, dtype))
    return examples


def fill_caches(
    examples: Examples, encoder: VideoTextEncoder, numbers: np.ndarray, settings: TrainConfig
) -> None:
    """Compute what is missing of these clips' features, on the encoder's device."""
    if examples.video_cache:
        _fill_clips(examples.video_cache, examples, encoder, numbers.tolist(), settings)
    if examples.text_cache:
        texts = (text for number in numbers.tolist() for text in examples.texts(number))
        fill_texts(examples.text_cache, encoder, texts, examples.cache_dtype)


def _fill_clips(
    cache: ClipFeatures,
    examples: Examples,
    encoder: VideoTextEncoder,
    numbers: list[int],
    settings: TrainConfig,
) -> None:
    contents = {number: examples.content(number) for number in numbers}
    missing = {number: cache.missing(contents[number], _views(examples, number)) for number in numbers}
    # A CPU gains nothing from batches, and without them no value depends on where a run was killed.
    size = 1 if encoder.device.type == "cpu" else encoder.clips_per_batch
    by_views = groupby(sorted(filter(missing.get, numbers), key=missing.__getitem__), missing.__getitem__)
    if not (batches := [batch for _, group in by_views for batch in chunked(group, size)]):
        return
    loaded = zip(batches, loader(_Frames(examples), batches, settings, encoder.device), strict=True)
    total, dtype = sum(map(len, batches)), examples.cache_dtype
    with cast_once(encoder, dtype):
        for batch, frames in track(loaded, "Encoding clips", total, "clips", lambda pair: len(pair[0])):
            frames = frames.to(encoder.device, non_blocking=True).contiguous()
            features = clip_trunks(encoder, encoder.preprocessing.normalise(frames), missing[batch[0]], dtype)
            for number, by_view in zip(batch, features, strict=True):
                cache.put(contents[number], by_view)


@dataclass(frozen=True)
class _Frames:
    examples: Examples

    def __getitem__(self, numbers: list[int]) -> Tensor:
        return stacked([self.examples.frames(number) for number in numbers])


def _views(examples: Examples, number: int) -> list[View]:
    return examples.views(examples.candidates(number)) if examples.counterfactual_videos else ["plain"]


def _bytes_per_clip(
    examples: Examples, encoder: VideoTextEncoder, tower: TowerName, numbers: np.ndarray
) -> float:
    probes = numbers[:CLIPS_FOR_SIZE_ESTIMATE].tolist()
    with lent(encoder):
        if tower == "text":
            texts = [text for number in probes for text in examples.texts(number)]
            sampled = text_trunks(encoder, texts[:: 1 + len(texts) // 8], examples.cache_dtype)
            return float(np.mean([rows.nbytes for rows in sampled])) * len(texts) / len(probes)
        size, count = encoder.preprocessing.size, encoder.preprocessing.frames
        blank = torch.zeros(1, count, 3, size, size, device=encoder.device)
        one = clip_trunks(encoder, blank, ["plain"], examples.cache_dtype)[0]["plain"].nbytes
        views = [VIEWS if encoder.views_are_free else _views(examples, number) for number in probes]
        return one * float(np.mean([len(listed) for listed in views]))
