"""Videos with each frame's number painted in as ten black or white bars."""

import os
import time
from fractions import Fraction

import av
import numpy as np


def write_numbered(path, milliseconds, codec="libx264", options=None):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": "12", **(options or {})})
        stream.codec_context.width, stream.codec_context.height = 160, 32
        tick = Fraction(1, 25) if path.suffix in (".avi", ".h264", ".mpg") else Fraction(1, 1000)
        stream.codec_context.time_base = tick
        for number, shown in enumerate(milliseconds):
            bars = np.repeat([255 * (number >> bit & 1) for bit in range(10)], 16).astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(np.tile(bars[None, :, None], (32, 1, 3)), "rgb24")
            frame.pts, frame.time_base = round(Fraction(int(shown), 1000) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbers(frames):
    """From (T, H, W, 3) frames."""
    return [sum(int(frame[16, 16 * bit + 8, 1] > 127) << bit for bit in range(10)) for frame in frames]


def hang_on_one_and_crash_on_two(frames):
    if numbers(frames) == [1]:
        time.sleep(60)
    if numbers(frames) == [2]:
        os._exit(11)
    return numbers(frames)
