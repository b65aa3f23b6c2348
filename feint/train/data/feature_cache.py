"""Running the frozen layers once per clip, before the first step."""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from feint.config.train import TrainConfig
from feint.data.features import FeatureCache
from feint.models.encoder import TowerName, VideoTextEncoder
from feint.progress import note, track
from feint.train.data.examples import Examples

CLIPS_FOR_SIZE_ESTIMATE = 3

Compute = Callable[[Examples, VideoTextEncoder, int], dict[str, Tensor]]


def with_caches(
    examples: Examples,
    encoder: VideoTextEncoder,
    numbers: np.ndarray,
    epochs: float,
    settings: TrainConfig,
    out: Path,
) -> Examples:
    """Give a cache to each tower with frozen layers, if its features are read again and fit the budget."""
    folder = settings.feature_cache or out / "features"
    captions = examples.dataset.index()["captions"][numbers].mean()
    towers: dict[TowerName, tuple[float, Compute]] = {
        "video": (epochs, _video_features),
        "text": (epochs * settings.captions_per_clip / captions, _text_features),
    }
    caches = {}
    for tower, (visits, compute) in towers.items():
        # Other runs may read a shared cache, however rarely this one does.
        reread = visits > 1 or settings.feature_cache
        if not (encoder.has_trunk(tower) and reread and settings.feature_cache_gb):
            continue
        probes = numbers[:CLIPS_FOR_SIZE_ESTIMATE].tolist()
        sizes = [
            sum(value.nbytes for value in compute(examples, encoder, number).values()) for number in probes
        ]
        gigabytes = np.mean(sizes) * len(numbers) / 1e9
        if gigabytes > settings.feature_cache_gb:
            note(f"Frozen {tower} layers run at every step: {gigabytes:.1f} GB is over feature_cache_gb.")
            continue
        content = [examples.dataset.digest, examples.corpus if tower == "text" else None]
        caches[tower] = FeatureCache(folder, [tower, encoder.trunk_digest(tower), content])
    return replace(examples, video_cache=caches.get("video"), text_cache=caches.get("text"))


def fill_caches(examples: Examples, encoder: VideoTextEncoder, numbers: np.ndarray) -> None:
    """Compute what is missing, a clip at a time, so that no value depends on where a run was killed."""
    towers: list[tuple[str, FeatureCache | None, Compute]] = [
        ("Encoding clips", examples.video_cache, _video_features),
        ("Encoding captions", examples.text_cache, _text_features),
    ]
    for description, cache, compute in towers:
        if cache:
            missing = [number for number in numbers.tolist() if number not in cache]
            for number in track(missing, description, len(missing)):
                cache.put(number, compute(examples, encoder, number))


@torch.no_grad()
def _video_features(examples: Examples, encoder: VideoTextEncoder, number: int) -> dict[str, Tensor]:
    frames = encoder.preprocessing.normalise(examples.frames(number).to(encoder.device))
    return {"video": encoder.video_trunk(frames[None])[0]}


@torch.no_grad()
def _text_features(examples: Examples, encoder: VideoTextEncoder, number: int) -> dict[str, Tensor]:
    groups = [candidates.texts for candidates in examples.candidates(number)]
    tokens = encoder.tokenize([text for texts in groups for text in texts])
    features = encoder.text_trunk(tokens.to(encoder.device)).cpu()
    rows = [row[:length] for row, length in zip(features, tokens.lengths.tolist(), strict=True)]
    ends = accumulate(map(len, groups))
    return {
        str(n): torch.cat(rows[end - len(texts) : end])
        for n, (texts, end) in enumerate(zip(groups, ends, strict=True))
    }
