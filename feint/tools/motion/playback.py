"""A video's own frames, one after another, for work that must neither skip nor repeat any."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from feint.data.video.decoding import decode_clips, read_timeline, readable
from feint.records import Clip


def frame_edges(path: Path) -> np.ndarray:
    """The second at which each frame appears, and then the one at which the last ends."""
    timeline = read_timeline(path)
    return np.unique([*timeline.seconds, timeline.duration_seconds])


def frame_rate(edges: np.ndarray) -> float:
    return (len(edges) - 1) / float(edges[-1] - edges[0])


def play(
    path: Path, edges: np.ndarray, numbers: Sequence[int], short_side: int | None
) -> Iterator[np.ndarray]:
    """The uint8 (H, W, 3) frames with these ascending, distinct numbers."""
    clips = ((path, Clip(path.name, edges[number], edges[number + 1])) for number in numbers)
    return (readable(frames, path)[0] for frames in decode_clips(clips, 1, short_side))
