"""Encoding a folder of videos into an index, or bringing one up to date."""

import math
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from more_itertools import chunked, flatten
from safetensors import SafetensorError

from feint.data.video.decoding import decode_clips, durations
from feint.data.video.lookup import VideoFolder
from feint.device import inference
from feint.errors import InputError
from feint.files import digest
from feint.models.encoder import VideoTextEncoder, weights_digest
from feint.progress import note, track
from feint.records import Clip, Unreadable
from feint.search.index import Index, Origin, Video
from feint.search.queries import on_best_device, probe
from feint.search.whereabouts import holds

SAVE_EVERY_SECONDS = 120
MAX_WINDOWS_PER_VIDEO = 100_000


class Summary(NamedTuple):
    windows: int
    encoded: int
    unchanged: int
    removed: int
    unreadable: int


class _Encoded(NamedTuple):
    spans: np.ndarray
    vectors: np.ndarray


def windows(duration: float, window: float, stride: float) -> np.ndarray:
    """(N, 2) evenly spaced spans, at most `stride` apart, from the video's start to its very end."""
    # A video that is hardly longer than one window is not worth two.
    if duration <= window + stride / 4:
        return np.array([[0, duration]], dtype=np.float64)
    count = math.ceil((duration - window) / stride) + 1
    if count > MAX_WINDOWS_PER_VIDEO:
        raise InputError(f"its {duration:g} s make over {MAX_WINDOWS_PER_VIDEO:,} windows; raise --stride")
    starts = np.linspace(0, duration - window, count)
    return np.stack([starts, np.minimum(starts + window, duration)], 1)


def update_index(
    name: str, root: Path, out: Path, window: float, stride: float, overwrite: bool, trust: bool
) -> Summary:
    """Encode what `out` lacks. Progress is saved as it goes, unless that would cost an overwritten index."""
    is_one_file = root.is_file()
    root, paths = (root.parent, [root]) if is_one_file else (root, VideoFolder(root).videos())
    if not (present := [_described(path, root) for path in paths if path.is_file()]):
        raise InputError(f"{root} holds no video files.")
    previous = None if overwrite else _previous(out)
    if is_one_file and previous and [video.name for video in previous.videos] != [present[0].name]:
        raise InputError(
            f"{out} holds other videos. Name their folder, choose another name, or pass --overwrite."
        )
    model = on_best_device(name, trust)
    origin = Origin(
        model=str(Path(name).resolve()) if Path(name).exists() else name,
        model_digest=digest([weights_digest(model.state_dict().items()), model.preprocessing.essentials()]),
        videos=str(root.resolve()),
        window_seconds=window,
        stride_seconds=stride,
    )
    known = _reusable(previous, origin, out) if previous else {}
    done = {video: known[video] for video in present if video in known}
    changed = [video for video in present if video not in done]
    unchanged, saved_at = len(done), time.monotonic()

    replaces = overwrite and out.exists()

    def save(whole: bool = False) -> None:
        if done and (whole or not replaces):
            _assemble(origin, done, probe(model)).write(out)

    try:
        for video, encoded in _encode(model, root, changed, window, stride):
            done[video] = encoded
            if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                save()
                saved_at = time.monotonic()
    except BaseException:
        save()
        raise
    save(whole=True)
    if not done:
        raise InputError(f"None of the {len(present)} videos in {root} could be read.")
    removed = {video.name for video in known} - {video.name for video in present}
    total = sum(len(encoded.spans) for encoded in done.values())
    return Summary(total, len(done) - unchanged, unchanged, len(removed), len(present) - len(done))


def _previous(out: Path) -> Index | None:
    try:
        return Index.read(out) if out.exists() and out.stat().st_size else None
    except InputError as error:
        if not isinstance(error.__cause__, SafetensorError):  # it may be a later feint's
            raise
        note(f"{out} is damaged, so it is made again.")
        return None


def _described(path: Path, root: Path) -> Video:
    status = path.stat()
    return Video(path.relative_to(root).as_posix(), status.st_size, status.st_mtime_ns)


def _reusable(index: Index, origin: Origin, out: Path) -> dict[Video, _Encoded]:
    old = index.origin
    differences = {
        f"other weights ({old.model} as it was then)": old.model_digest != origin.model_digest,
        f"another folder ({old.videos})": old.videos != origin.videos
        and not holds(Path(origin.videos), index),
        f"--window {old.window_seconds:g}": old.window_seconds != origin.window_seconds,
        f"--stride {old.stride_seconds:g}": old.stride_seconds != origin.stride_seconds,
    }
    if causes := [cause for cause, differs in differences.items() if differs]:
        raise InputError(
            f"{out} was made with {' and '.join(causes)}. Choose another name, or pass --overwrite."
        )
    bounds = np.searchsorted(index.owners, np.arange(len(index.videos) + 1))
    with np.errstate(all="ignore"):  # damaged vectors are no longer of unit length
        is_whole = abs(np.einsum("nd,nd->n", index.vectors, index.vectors) - 1) < 0.05
    rows = map(slice, bounds, bounds[1:])
    return {
        video: _Encoded(index.spans[part], index.vectors[part])
        for video, part in zip(index.videos, rows, strict=True)
        if is_whole[part].all()
    }


def _assemble(origin: Origin, done: dict[Video, _Encoded], text_probe: np.ndarray) -> Index:
    videos = sorted(done)
    spans, vectors = (np.concatenate(parts) for parts in zip(*(done[video] for video in videos), strict=True))
    owners = np.repeat(np.arange(len(videos)), [len(done[video].spans) for video in videos])
    return Index(origin=origin, videos=videos, owners=owners, spans=spans, vectors=vectors, probe=text_probe)


def _encode(
    model: VideoTextEncoder, root: Path, videos: list[Video], window: float, stride: float
) -> Iterator[tuple[Video, _Encoded]]:
    """Each readable video's windows. Batches and decoding both run across the ends of files."""
    planned = list(_planned(root, videos, window, stride))
    sources = ((root / video.name, Clip(video.name, *span)) for video, span in planned)
    decoded = decode_clips(sources, model.preprocessing.moments, model.preprocessing.size)

    def encoded(batch: list[Any]) -> list[Any]:
        with inference("Encoding", model.half_precision):
            return list(model.encode_decoded(batch))

    results = zip(
        track(planned, "Encoding", len(planned), "windows"),
        flatten(map(encoded, chunked(decoded, model.clips_per_batch))),
        strict=True,
    )
    for video, group in groupby(results, key=lambda result: result[0][0]):
        spans, vectors = zip(*((span, vector) for (_, span), vector in group), strict=True)
        if failure := next((vector for vector in vectors if isinstance(vector, Unreadable)), None):
            note(f"Left out {root / video.name}: {failure.reason}.")
            continue
        if not (stacked := torch.stack(vectors)).isfinite().all():
            raise InputError("The model's video embeddings hold NaN. Its weights are damaged.")
        yield video, _Encoded(np.array(spans), stacked.cpu().numpy())


def _planned(
    root: Path, videos: list[Video], window: float, stride: float
) -> Iterator[tuple[Video, list[float]]]:
    lengths = durations(root / video.name for video in videos)
    for video, seconds in zip(track(videos, "Measuring", len(videos), "videos"), lengths, strict=True):
        try:
            if isinstance(seconds, Unreadable):
                raise InputError(seconds.reason)
            yield from ((video, span) for span in windows(seconds, window, stride).tolist())
        except InputError as error:
            note(f"Left out {root / video.name}: {error}.")
