"""Frames as a video file that browsers play."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from feint.files import atomic

FRAMES_PER_SECOND = 8
_ENCODERS = {
    "mp4": ("libx264", {"crf": "14", "preset": "ultrafast"}),
    "webm": ("libvpx-vp9", {"crf": "32", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
}


def write_video(path: Path, frames: Iterable[np.ndarray], rate: float = FRAMES_PER_SECOND) -> None:
    """Write uint8 (H, W, 3) frames as WebM if the name says so, and else as MP4, which needs even sides."""
    kind = "webm" if path.suffix == ".webm" else "mp4"
    codec, options = _ENCODERS[kind]
    with atomic(path) as temporary, av.open(str(temporary), "w", format=kind) as container:
        container.metadata["comment"] = "Written by feint"
        stream: Any = container.add_stream(
            codec, Fraction(rate).limit_denominator(1001), options | {"threads": "1"}
        )
        for number, frame in enumerate(frames):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
