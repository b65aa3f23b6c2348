"""Embeddings of clips and texts.

Batches are laid out before they are dealt to ranks, so each vector is the same for any number of ranks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor

from feint.data.clips import Clips
from feint.device import local_device
from feint.distributed import merged
from feint.eval.ranks import as_array
from feint.models.encoder import TEXTS_PER_BATCH, VideoTextEncoder, unit
from feint.models.towers import TwoTowers
from feint.progress import track
from feint.records import Part, Unreadable

Item = TypeVar("Item")
Encoded = Mapping[object, np.ndarray | Unreadable]

FRAME_CONTROLS = ("shuffled_frames", "one_frame")


class Job(NamedTuple):
    """A clip to encode."""

    clips: Clips
    number: int
    controls: bool
    """Whether it is also encoded under each of `FRAME_CONTROLS`."""


def frame_orders(count: int) -> list[list[int]]:
    """The frames as they are, then as each of `FRAME_CONTROLS` shows them."""
    # Of many shuffles, the one that says least about time: neither forwards nor backwards, and jumpy.
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(count), (256, 1)), axis=1)
    centred = shuffles - (count - 1) / 2
    trend = np.abs(centred @ np.arange(count))
    neighbours = (np.abs(np.diff(shuffles)) == 1).sum(axis=1)
    in_place = (shuffles == np.arange(count)).sum(axis=1)
    shuffled = shuffles[np.lexsort((trend, neighbours + in_place))[0]]
    return [list(range(count)), shuffled.tolist(), [count // 2] * count]


def encode_clips(
    models: Mapping[str, VideoTextEncoder], jobs: Mapping[object, Job], batch_size: int, part: Part
) -> dict[str, Encoded]:
    """By model and job, (1, D) or with controls (3, D) embeddings, or the reason there are none."""
    encoded: dict[str, Encoded] = {}
    for label, model in models.items():
        if label not in encoded:
            twins = [
                other
                for other in models
                if other != label and isinstance(model, TwoTowers) and model.is_twin(models[other])
            ]
            encoded |= _encode_together(
                {name: models[name] for name in (label, *twins)}, jobs, batch_size, part
            )
    return encoded


def _encode_together(
    models: Mapping[str, VideoTextEncoder], jobs: Mapping[object, Job], batch_size: int, part: Part
) -> dict[str, Encoded]:
    """One model, or several that share the decoding and all the layers below their heads."""
    first, *twins = models.values()
    keys = [[key for key, job in jobs.items() if job.controls == controls] for controls in (True, False)]
    batches = _dealt([batch for group in keys for batch in chunked(group, batch_size)], part)
    preprocessing, orders = first.preprocessing, frame_orders(first.preprocessing.frames)
    decoded = _frames(
        (jobs[key] for batch in batches for key in batch), preprocessing.frames, preprocessing.size
    )
    encoded: dict[object, Any] = {}
    with _ready(first, *twins) as device:
        for batch in track(batches, f"Encoding clips ({', '.join(models)})", len(batches)):
            encoded |= zip(batch, decoded, strict=False)
            if readable := [key for key in batch if not isinstance(encoded[key], Unreadable)]:
                pixels = preprocessing.prepare((encoded[key] for key in readable), device)
                vectors = _embedded(first, twins, pixels, orders if jobs[batch[0]].controls else orders[:1])
                encoded |= zip(readable, as_array(vectors).transpose(2, 0, 1, 3), strict=True)
    encoded = merged(encoded, part)
    return {
        label: {key: found if isinstance(found, Unreadable) else found[at] for key, found in encoded.items()}
        for at, label in enumerate(models)
    }


def _embedded(
    first: Any, twins: Sequence[VideoTextEncoder], pixels: Tensor, orders: list[list[int]]
) -> Tensor:
    """(models, orders, clips, D), unit length."""
    if not twins:
        return first.encode_orders(pixels, orders)[None]
    indices = torch.tensor(orders)[:, None]
    pieces = [
        first.embed_orders_with(twins, clips, indices.expand(-1, len(clips), -1))
        for clips in pixels.split(first.clips_per_batch)
    ]
    return unit(torch.cat(pieces, 2))


def encode_texts(
    model: VideoTextEncoder, texts: Sequence[str], part: Part, description: str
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
    with _ready(model):
        for keys in track(batches, description, len(batches)):
            encoded |= dict(
                zip(keys, as_array(model.encode_text([spelling[key] for key in keys])), strict=True)
            )
    encoded = merged(encoded, part)
    return {text: encoded[tokens] for text, tokens in tokens_of.items()}


def _frames(jobs: Iterable[Job], count: int, size: int) -> Iterator[np.ndarray | Unreadable]:
    for clips, run in groupby(jobs, key=lambda job: job.clips):
        yield from clips.frames([job.number for job in run], count, size)


def _dealt(batches: Iterable[Item], part: Part) -> list[Item]:
    return [batch for number, batch in enumerate(batches) if part.owns(number)]


@contextmanager
def _ready(*models: VideoTextEncoder) -> Iterator[torch.device]:
    """Lend models to this rank's device, so that they take its memory only while they run."""
    before, device = [(model.device, model.training) for model in models], local_device()
    for model in models:
        model.to(device).eval()
    try:
        with torch.no_grad():
            yield device
    finally:
        for model, (home, training) in zip(models, before, strict=True):
            model.to(home).train(training)
