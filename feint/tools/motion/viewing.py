"""The flow of a whole video: cached, as a colour-coded video, and as an array."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor

from feint.config.motion import FlowMethod
from feint.data.features import FeatureCache
from feint.data.flow import colour_flow, optical_flow
from feint.data.video.writer import write_video
from feint.errors import InputError
from feint.files import atomic
from feint.fingerprints import content_digest
from feint.progress import track
from feint.tools.motion.playback import frame_edges, frame_rate, play

FIELDS_PER_ENTRY = 32
MIN_FULL_SCALE_PIXELS = 0.5
"""Keeps the noise of a still video from being painted as motion."""


@dataclass(frozen=True)
class VideoFlow:
    """The fields between a video's neighbouring frames, on disk, so its length costs no memory."""

    path: Path
    edges: np.ndarray
    short_side: int
    cache: FeatureCache

    @classmethod
    def compute(cls, path: Path, method: FlowMethod, short_side: int, folder: Path) -> "VideoFlow":
        edges = frame_edges(path)
        if len(edges) < 3:
            raise InputError(f"{path} has a single frame, and flow needs two.")
        flow = cls(
            path, edges, short_side, FeatureCache(folder, [content_digest([path]), method, short_side])
        )
        missing = [start for start in flow._starts if start not in flow.cache]
        if missing:
            frames = play(path, edges, range(missing[0], len(edges) - 1), short_side)
            window = [next(frames)]
            starts = range(missing[0], len(flow), FIELDS_PER_ENTRY)
            for start in track(
                starts, "Computing flow", len(flow) - missing[0], "frames", lambda _: FIELDS_PER_ENTRY
            ):
                window = [window[-1], *islice(frames, FIELDS_PER_ENTRY)]
                flow.cache.put(start, {"flow": optical_flow(np.stack(window), method).half()})
        return flow

    def __len__(self) -> int:
        return len(self.edges) - 2

    def __iter__(self) -> Iterator[Tensor]:
        for start in self._starts:
            yield from self.cache.get(start)["flow"].float()

    @property
    def _starts(self) -> range:
        return range(0, len(self), FIELDS_PER_ENTRY)

    def write_video(self, out: Path) -> float:
        """Write each frame beside its field, and return the pixels a frame that full colour stands for."""
        peaks = [np.quantile(np.hypot(*field[:, ::2, ::2].numpy()), 0.99) for field in self]
        full_scale = max(float(np.quantile(peaks, 0.95)), MIN_FULL_SCALE_PIXELS)
        frames = play(self.path, self.edges, range(len(self)), self.short_side)
        pictures = (
            np.pad(np.hstack([frame, colour_flow(field, full_scale)]), [(0, len(frame) % 2), (0, 0), (0, 0)])
            for frame, field in zip(frames, self, strict=True)
        )
        write_video(out, pictures, frame_rate(self.edges))
        return full_scale

    def write_array(self, out: Path) -> None:
        """Write float32 (fields, H, W, 2), the layout that OpenCV uses."""
        header = {
            "descr": "<f4",
            "fortran_order": False,
            "shape": (len(self), *next(iter(self)).shape[1:], 2),
        }
        # Not mapped: on a full disk that ends in a bus error.
        with atomic(out) as temporary, temporary.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(field.permute(1, 2, 0).numpy().tobytes() for field in self)
