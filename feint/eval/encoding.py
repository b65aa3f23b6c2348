"""Embeddings of clips and texts.

Batches are laid out before they are dealt to ranks, so each vector is the same for any number of ranks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from more_itertools import chunked, map_reduce
from torch import Tensor

from feint.data.clips import Clips
from feint.data.transforms import Preprocessing
from feint.device import autocast, compute_dtype, inference
from feint.distributed import merged
from feint.errors import InputError
from feint.eval.ranks import as_array
from feint.models.encoder import TEXTS_PER_BATCH, VideoTextEncoder, unit
from feint.models.frozen import ClipFeatures, cast_once, clip_trunks, fill_texts, text_features, text_trunks
from feint.models.towers import TwoTowers
from feint.models.views import View, frame_order
from feint.progress import track_batches
from feint.records import Part, Unreadable

Item = TypeVar("Item")
Encoded = Mapping[object, np.ndarray | Unreadable]

FRAME_CONTROLS = ("shuffled_frames", "one_frame")
MAX_KEPT_CLIP_BYTES = 1 << 20
"""Heads that read every patch would fill a disk with their input, so theirs is not kept."""


class ClipToEncode(NamedTuple):
    """A clip to encode."""

    clips: Clips
    number: int
    controls: bool
    """Whether it is also encoded under each of `FRAME_CONTROLS`."""

    @property
    def views(self) -> tuple[View, ...]:
        # Any one shuffle keeps a trace of time's direction, so every other clip gets it backwards.
        shuffled: View = "shuffled_backwards" if self.number % 2 else "shuffled"
        return ("plain", shuffled, "one_frame") if self.controls else ("plain",)


def encode_clips(
    models: Mapping[str, VideoTextEncoder],
    jobs: Mapping[object, ClipToEncode],
    batch_size: int,
    part: Part,
    cache: Path | None = None,
) -> dict[str, Encoded]:
    """By model and job, (1, D) or with controls (3, D) embeddings, or the reason there are none.

    Args:
        cache: A folder that keeps what lies below the heads.
    """
    encoded: dict[str, Encoded] = {}
    with _cut_at_heads(models.values()):
        twins = map_reduce(models, lambda label: _trunk(models[label]))
        for labels in twins.values():
            group = {label: models[label] for label in labels}
            encoded |= _encode_together(group, jobs, batch_size, part, cache)
    return {label: encoded[label] for label in models}


def _encode_together(
    models: Mapping[str, VideoTextEncoder],
    jobs: Mapping[object, ClipToEncode],
    batch_size: int,
    part: Part,
    folder: Path | None,
) -> dict[str, Encoded]:
    """One model, or several that share the decoding and all the layers below their heads."""
    first, *_ = group = list(models.values())
    by_views = map_reduce(jobs, lambda key: jobs[key].views)
    batches = _dealt([batch for keys in by_views.values() for batch in chunked(keys, batch_size)], part)
    trunk = _SharedTrunk(first, {key: jobs[key] for batch in batches for key in batch}, folder)
    decoded = _frames((job for key, job in trunk.jobs.items() if trunk.missing[key]), first.preprocessing)
    encoded: dict[object, Any] = {}
    with _ready(group, "Encoding clips"), cast_once(first, trunk.dtype):
        for batch in track_batches(batches, f"Encoding clips ({', '.join(models)})", "clips"):
            frames = dict(zip(filter(trunk.missing.get, batch), decoded, strict=False))
            encoded |= {key: found for key, found in frames.items() if isinstance(found, Unreadable)}
            for keys in chunked([key for key in batch if key not in encoded], first.clips_per_batch):
                vectors = _embedded(group, trunk, {key: frames.get(key) for key in keys})
                encoded |= zip(keys, as_array(vectors).transpose(2, 0, 1, 3), strict=True)
    encoded = merged(encoded, part)
    return {
        label: {key: found if isinstance(found, Unreadable) else found[at] for key, found in encoded.items()}
        for at, label in enumerate(models)
    }


class _SharedTrunk:
    """What lies below a model's video head for some jobs: read from the cache, or computed and kept there."""

    def __init__(
        self, model: VideoTextEncoder, jobs: Mapping[object, ClipToEncode], folder: Path | None
    ) -> None:
        self.model, self.jobs, self.dtype = model, jobs, compute_dtype(model.half_precision)
        self.missing = {key: job.views for key, job in jobs.items()}
        self._contents: dict[object, object] = {}
        if folder and isinstance(model, TwoTowers):
            self._cache = ClipFeatures(folder, model, self.dtype)
            for key, job in jobs.items():
                if content := job.clips.content(job.number, model.preprocessing.moments):
                    self._contents[key], self.missing[key] = content, self._cache.missing(content, job.views)

    def features(self, frames: Mapping[object, Any], views: Sequence[View]) -> list[Tensor]:
        """For each view, the (clips, ...) features. A clip with nothing `missing` needs no frames."""
        found: dict[object, dict[View, Tensor]] = {key: {} for key in frames}
        for missing, keys in map_reduce(filter(self.missing.get, frames), self.missing.__getitem__).items():
            pixels = self.model.preprocessing.prepare((frames[key] for key in keys), self.model.device)
            for key, fresh in zip(keys, clip_trunks(self.model, pixels, missing, self.dtype), strict=True):
                found[key] = fresh
                if key in self._contents and fresh[missing[0]].nbytes <= MAX_KEPT_CLIP_BYTES:
                    with suppress(InputError):  # a full or read-only disk costs only time
                        self._cache.put(self._contents[key], fresh)
        for key, view in product(frames, views):
            if view not in found[key]:
                found[key][view] = self._cache.get(self._contents[key], view).to(self.model.device)
        return [torch.stack([found[key][view] for key in frames]) for view in views]


def _embedded(
    models: Sequence[VideoTextEncoder], trunk: _SharedTrunk, frames: Mapping[object, Any]
) -> Tensor:
    """(models, views, clips, D), unit length, for clips that have the same views."""
    first, views = models[0], trunk.jobs[next(iter(frames))].views
    if not isinstance(first, TwoTowers):
        orders = [frame_order(view, first.preprocessing.frames) for view in views]
        return first.encode_orders(first.preprocessing.prepare(frames.values(), first.device), orders)[None]
    below = trunk.features(frames, views)
    with autocast(first.device, torch.float32):  # close scores deserve more than 16 bits
        return unit(torch.stack([torch.stack([model.video_top(x) for x in below]) for model in models]))


def _trunk(model: VideoTextEncoder) -> object:
    """Equal for models that differ only in their video heads, as before and after most finetuning."""
    return (model.trunk_digest("video"), model.bf16) if isinstance(model, TwoTowers) else id(model)


def encode_texts(
    model: VideoTextEncoder, texts: Sequence[str], part: Part, description: str, cache: Path | None = None
) -> dict[str, np.ndarray]:
    """Each text's embedding. Texts that the model cannot tell apart share one, so that they tie exactly."""
    tokens_of = {}
    for batch in chunked(dict.fromkeys(texts), TEXTS_PER_BATCH):
        tokens = model.tokenize(batch)
        for text, ids, length in zip(batch, tokens.ids.numpy(), tokens.lengths.tolist(), strict=True):
            tokens_of[text] = ids[:length].tobytes()
    spelling = {tokens: text for text, tokens in tokens_of.items()}
    # Sorted, captions that share a prefix meet in one batch, where a model may compute it once.
    batches = _dealt(chunked(sorted(spelling), TEXTS_PER_BATCH), part)
    encoded: dict[bytes, np.ndarray] = {}
    with _cut_at_heads([model]), _ready([model], "Encoding captions"):
        dtype, stored = compute_dtype(model.half_precision), None
        if cache and isinstance(model, TwoTowers):
            with suppress(InputError):  # a full or read-only disk costs only time
                filled = text_features(cache, model, dtype)
                fill_texts(filled, model, [spelling[key] for keys in batches for key in keys], dtype)
                stored = filled
        for keys in batches if stored else track_batches(batches, description, "captions"):
            batch = [spelling[key] for key in keys]
            if isinstance(model, TwoTowers):
                below = torch.stack(stored.get(batch) if stored else text_trunks(model, batch, dtype))
                tokens = model.tokenize(batch).to(model.device)
                with autocast(model.device, torch.float32):
                    vectors = unit(model.text_top(below.to(model.device), tokens))
            else:
                vectors = model.encode_text(batch)
            encoded |= zip(keys, as_array(vectors), strict=True)
    encoded = merged(encoded, part)
    return {text: encoded[tokens] for text, tokens in tokens_of.items()}


def _frames(jobs: Iterable[ClipToEncode], preprocessing: Preprocessing) -> Iterator[np.ndarray | Unreadable]:
    for clips, run in groupby(jobs, key=lambda job: job.clips):
        yield from clips.frames([job.number for job in run], preprocessing.moments, preprocessing.size)


def _dealt(batches: Iterable[Item], part: Part) -> list[Item]:
    return [batch for number, batch in enumerate(batches) if part.owns(number)]


@contextmanager
def _cut_at_heads(models: Iterable[VideoTextEncoder]) -> Iterator[None]:
    with ExitStack() as held:
        for model in models:
            if isinstance(model, TwoTowers):
                held.enter_context(model.cut_at_heads())
        yield


@contextmanager
def _ready(models: Sequence[VideoTextEncoder], stage: str) -> Iterator[None]:
    """Lend models to this rank's device, so that they take its memory only while they run."""
    before = {model: (model.device, model.training) for model in models}
    try:
        with inference(stage, models[0].half_precision, "Lower eval.batch_size.") as device:
            for model in before:
                model.to(device).eval()
            yield
    finally:
        for model, (home, training) in before.items():
            model.to(home).train(training)
