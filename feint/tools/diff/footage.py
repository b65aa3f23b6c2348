"""One performance: a video or a folder of pictures, perhaps trimmed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from feint.data.pictures import PICTURE_SUFFIXES, read_picture
from feint.errors import InputError
from feint.tools.diff import measures
from feint.tools.diff.measures import Motion
from feint.tools.motion.playback import frame_edges, play

MAX_SECONDS = 600
SHOWN_SHORT_SIDE = 384


@dataclass(frozen=True, eq=False)
class Footage:
    """Frames are numbered, and timed, from the start of the trimmed part."""

    path: Path
    edges: np.ndarray
    """When each frame of the whole file appears, and when the last ends."""
    kept: range
    pictures: Sequence[Path] = ()

    @classmethod
    def open(cls, path: Path, fps: float | None = None, trim: slice = slice(None)) -> "Footage":
        """`fps` is the rate of a folder of pictures, and `trim` picks the frames to keep."""
        pictures = []
        if path.is_dir():
            pictures = sorted(file for file in path.iterdir() if file.suffix.lower() in PICTURE_SUFFIXES)
            if not (pictures and fps):
                raise InputError(
                    f"{path} is a folder. Name a video, or in a benchmark, pictures and their rate."
                )
            edges = np.arange(len(pictures) + 1) / fps
        else:
            edges = frame_edges(path)
        footage = cls(path, edges, range(len(edges) - 1)[trim], pictures)
        if not footage.kept or footage.kept.step < 0:
            raise InputError(f"The trim leaves none of the {len(edges) - 1} frames of {path}. Correct it.")
        if footage.seconds[-1] > MAX_SECONDS:
            raise InputError(
                f"{path} lasts {footage.seconds[-1]:.0f} s, over {MAX_SECONDS}. Cut it to the action."
            )
        return footage

    @cached_property
    def seconds(self) -> np.ndarray:
        """When each kept frame appears, and when the last ends."""
        return self.edges[[*self.kept, self.kept[-1] + 1]] - self.edges[self.kept[0]]

    def sample(self, fps: float, most: int | None = None) -> list[int]:
        """Distinct frames, evenly spaced in time. A whole-number stride would get the rate wrong."""
        count = max(1, round(min(self.seconds[-1] * fps, most or len(self.kept))))
        times = (np.arange(count) + 0.5) * self.seconds[-1] / count
        return sorted({self.frame_at(second) for second in times})

    def frame_at(self, second: float) -> int:
        return int(np.searchsorted(self.seconds, second, side="right")) - 1

    def frames(self, numbers: Sequence[int], short_side: int = SHOWN_SHORT_SIDE) -> Iterator[np.ndarray]:
        """The frames with these ascending numbers."""
        wanted = [self.kept[number] for number in numbers]
        if not self.pictures:
            return play(self.path, self.edges, wanted, short_side)
        size = read_picture(self.pictures[0]).size
        scale = min(1, short_side / min(size))
        shrunk = (max(1, round(size[0] * scale)), max(1, round(size[1] * scale)))
        return (np.array(read_picture(self.pictures[number]).resize(shrunk)) for number in wanted)

    @property
    def motion(self) -> Motion:
        return _motion(self)


@lru_cache(2)  # one pair: a benchmark holds hundreds
def _motion(footage: Footage) -> Motion:
    stride = max(1, round(len(footage.kept) / footage.seconds[-1] / measures.MAX_FPS))
    numbers = range(0, len(footage.kept), stride)
    return Motion.measure(footage.frames(numbers, measures.SHORT_SIDE), footage.seconds[[*numbers, -1]])
