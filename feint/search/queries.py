"""Asking a model about an index, or about one video."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feint.data.video.decoding import decode
from feint.device import inference, local_device
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.models.io.loading import is_import_path, load
from feint.progress import note
from feint.records import Clip
from feint.search.index import Hit, Index
from feint.search.whereabouts import is_intact, without_changed

PROBE_TEXT = "a person opens a door"
PROBE_TOLERANCE = 1e-2
"""Above what another device's arithmetic changes, and below what any finetuning does."""


def on_best_device(name: str, trust: bool) -> VideoTextEncoder:
    return load(name, trust).to(local_device())


def probe(model: VideoTextEncoder) -> np.ndarray:
    return _text_vector(model, PROBE_TEXT)


def model_of(index: Index, name: str | None, trust: bool) -> VideoTextEncoder:
    """The model that made the index, from where it was then unless `name` says otherwise."""
    if name is None:
        name = index.origin.model
        if is_import_path(name) and not trust:
            raise InputError(f"The index would import {name}. If you trust both, pass --trust-model.")
        if Path(name).is_absolute() and "+" not in name and not Path(name).exists():
            raise InputError(f"The index was made with {name}, which is gone. Say where it is with --model.")
    model = on_best_device(name, trust)
    found = probe(model)
    if found.shape != index.probe.shape or not np.linalg.norm(found - index.probe) <= PROBE_TOLERANCE:
        raise InputError(
            f"{name} does not have the weights that the index was made with. "
            "Name that model with --model, or run `feint embed --overwrite`."
        )
    return model


def search(index: Index, model: VideoTextEncoder, text: str, count: int) -> list[Hit]:
    query, folder = _text_vector(model, text), Path(index.origin.videos)
    hits = index.best(query, count)
    if not folder.exists():
        note(f"The videos are not in {folder}. If they have moved, run `feint embed` on their new folder.")
        return hits
    found = {hit.path.relative_to(folder).as_posix() for hit in hits}
    if all(is_intact(folder, video) for video in index.videos if video.name in found):
        return hits
    return without_changed(index).best(query, count)


def rank(
    model: VideoTextEncoder, video: Path, captions: Sequence[str], start: float | None, end: float | None
) -> list[tuple[str, float, float]]:
    """Each caption with its cosine and its softmax share at the model's own scale, best first."""
    frames = decode(
        video, Clip(video.name, start, end), model.preprocessing.moments, model.preprocessing.size
    )
    with inference("Ranking", "never"):
        cosines = model.encode_text(captions) @ next(model.encode_decoded([frames]))
    if not cosines.isfinite().all():
        raise InputError("The model's embeddings hold NaN. Its weights are damaged.")
    shares = (model.log_scale.detach().exp() * cosines).softmax(0)
    return sorted(zip(captions, cosines.tolist(), shares.tolist(), strict=True), key=lambda row: -row[1])


def _text_vector(model: VideoTextEncoder, text: str) -> np.ndarray:
    with inference("Encoding the text", "never"):
        return model.encode_text([text])[0].cpu().numpy()
