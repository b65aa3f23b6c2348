"""Embeddings of clips and texts.

Batches are laid out before they are dealt to ranks, so each vector is the same for any number of ranks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from feint.data.clips import Clips
from feint.data.transforms import as_tensor
from feint.eval.distributed import local_device, merged
from feint.eval.ranks import as_array
from feint.models.encoder import TEXTS_PER_BATCH, VideoTextEncoder
from feint.progress import track
from feint.records import Part, Unreadable

Item = TypeVar("Item")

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
    model: VideoTextEncoder, jobs: Mapping[object, Job], batch_size: int, part: Part, description: str
) -> dict[object, np.ndarray | Unreadable]:
    """For each job, (1, D) or with controls (3, D) embeddings, or the reason there are none."""
    keys = [[key for key, job in jobs.items() if job.controls == controls] for controls in (True, False)]
    batches = _dealt([batch for group in keys for batch in _batched(group, batch_size)], part)
    preprocessing, orders = model.preprocessing, frame_orders(model.preprocessing.frames)
    decoded = _frames(
        (jobs[key] for batch in batches for key in batch), preprocessing.frames, preprocessing.size
    )
    encoded: dict[object, np.ndarray | Unreadable] = {}
    with _ready(model) as device:
        for batch in track(batches, description, len(batches)):
            readable = {}
            for key, frames in zip(batch, islice(decoded, len(batch)), strict=True):
                if isinstance(frames, Unreadable):
                    encoded[key] = frames
                else:
                    readable[key] = preprocessing.resize(as_tensor(frames))
            if readable:
                pixels = preprocessing.normalise(torch.stack(list(readable.values())).to(device))
                vectors = model.encode_orders(pixels, orders if jobs[batch[0]].controls else orders[:1])
                encoded |= dict(zip(readable, as_array(vectors).swapaxes(0, 1), strict=True))
    return merged(encoded, part)


def encode_texts(
    model: VideoTextEncoder, texts: Sequence[str], part: Part, description: str
) -> dict[str, np.ndarray]:
    """Each text's embedding. Texts that the model cannot tell apart share one, so that they tie exactly."""
    tokens_of = {}
    for batch in _batched(list(dict.fromkeys(texts)), TEXTS_PER_BATCH):
        tokens = model.tokenize(batch)
        for text, ids, length in zip(batch, tokens.ids.numpy(), tokens.lengths.tolist(), strict=True):
            tokens_of[text] = ids[:length].tobytes()
    spelling = {tokens: text for text, tokens in tokens_of.items()}
    # Sorted, captions that share a prefix meet in one batch, where a model may compute it once.
    batches = _dealt(_batched(sorted(spelling), TEXTS_PER_BATCH), part)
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


def _batched(items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _dealt(batches: list[Item], part: Part) -> list[Item]:
    return [batch for number, batch in enumerate(batches) if part.owns(number)]


@contextmanager
def _ready(model: VideoTextEncoder) -> Iterator[torch.device]:
    """Lend the model to this rank's device, so that only one model at a time takes its memory."""
    home, training, device = model.device, model.training, local_device()
    model.to(device).eval()
    try:
        with torch.no_grad():
            yield device
    finally:
        model.to(home).train(training)
