"""What the tools read: videos, or in their place `.npy` files with a row of features for each frame."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor

from feint.data.features import FeatureCache
from feint.data.video.decoding import decode_clips, durations
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.eval.ranks import finite
from feint.fingerprints import content_digest
from feint.progress import note, track
from feint.records import Clip, Unreadable


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def list_inputs(source: Path, features: bool | None = None) -> list[Path]:
    """The file `source`, or the videos or feature files below it; if `features` is None, whichever it has."""
    if not source.is_dir():
        if not source.exists():
            raise InputError(f"{source} does not exist.")
        return [source]
    paths = [] if features else VideoFolder(source).videos()
    if not paths and features is not False:
        paths = sorted(filter(is_feature_file, source.rglob("[!.]*")))
    if not paths:
        wanted = {True: ".npy feature files", False: "videos", None: "videos and no .npy feature files"}
        raise InputError(f"{source} holds no {wanted[features]}.")
    return paths


def fill_cache(
    cache: FeatureCache,
    paths: Sequence[Path],
    spans: Callable[[Path, float], list[Clip]],
    shape: tuple[int, int],
    encode: Callable[[Iterator[np.ndarray]], dict[str, Tensor]],
) -> tuple[dict[Path, str], dict[Path, str]]:
    """Cache each video by its content. Return the readable ones' keys, and a message for each of the rest.

    Args:
        spans: From a video and its seconds to the stretches that `encode` is given.
        shape: The frames in a stretch, and their short side.
    """
    keys = {path: content_digest([path]) for path in paths}
    new = [path for path, key in keys.items() if key not in cache]
    lengths = dict(zip(new, durations(new), strict=True))
    failed = {path: length for path, length in lengths.items() if isinstance(length, Unreadable)}
    planned = {
        path: spans(path, length) for path, length in lengths.items() if not isinstance(length, Unreadable)
    }
    decoded = decode_clips(((path, clip) for path, clips in planned.items() for clip in clips), *shape)

    def stretches(path: Path) -> Iterator[np.ndarray]:
        for frames in islice(decoded, len(planned[path])):
            if isinstance(frames, Unreadable):
                failed[path] = frames
            else:
                yield frames

    for path in track(planned, "Encoding videos", len(planned), "videos"):
        if (entry := encode(stretches(path))) and path not in failed:
            cache.put(keys[path], entry)
    problems = {path: failure.message(path) for path, failure in failed.items()}
    return {path: key for path, key in keys.items() if path not in failed}, problems


def note_left_out(problems: Collection[str], total: int) -> None:
    if problems:
        note("\n".join([f"Left out {len(problems):,} of {total:,} videos.", *problems]))


def open_features(path: Path) -> np.ndarray:
    """A file's matrix, mapped and not yet read."""
    advice = f"{path} does not hold one matrix of numbers. Save a row for each frame with numpy.save."
    try:
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(advice) from error
    if matrix.dtype.kind not in "fiu" or matrix.ndim != 2 or not matrix.size:
        raise InputError(advice)
    return matrix


def read_features(path: Path, rows: np.ndarray) -> np.ndarray:
    """Rows of the matrix in `path` as float32."""
    return finite(np.array(rows, np.float32), f"The features in {path}")
