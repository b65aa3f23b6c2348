"""From stored or decoded frames to a model's input: one path for training and inference."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feint.data.moments import Moments, end_to_end
from feint.data.video.decoding import decode
from feint.records import Clip

CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD = (0.26862954, 0.26130258, 0.27577711)
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """What a model expects of its frames. It travels with the weights."""

    frames: int = 8
    size: int = 224
    fit: Literal["crop", "squash"] = "crop"
    """crop scales the short side to `size` and keeps the centre; squash keeps everything."""
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    mean: tuple[float, ...] = CLIP_MEAN
    std: tuple[float, ...] = CLIP_STD
    sampling: Literal["middles", "ends"] = "middles"
    """middles takes the middle of each of `frames` equal parts; ends runs from start to end."""

    @property
    def moments(self) -> Moments:
        """What to ask of a decoder or a dataset."""
        return end_to_end(self.frames) if self.sampling == "ends" else self.frames

    def essentials(self) -> dict[str, Any]:
        """The settings that a stored model must spell out, and by which an index knows its model."""
        return {key: value for key, value in asdict(self).items() if (key, value) != ("sampling", "middles")}

    def resize(self, frames: Tensor) -> Tensor:
        """uint8 (T, 3, H, W) at any size to uint8 (T, 3, size, size)."""
        height, width = frames.shape[-2:]
        short = min(height, width)
        scaled = (self.size * height // short, self.size * width // short)
        if self.fit == "squash":
            scaled = (self.size, self.size)
        if scaled != (height, width):
            frames = functional.interpolate(frames, scaled, mode=self.interpolation, antialias=True)
        top, left = ((side - self.size) // 2 for side in scaled)
        return frames[..., top : top + self.size, left : left + self.size]

    def normalise(self, frames: Tensor) -> Tensor:
        """uint8 (..., 3, H, W) to normalised float32, on the frames' own device."""
        statistics = torch.tensor([self.mean, self.std]).to(frames.device, non_blocking=True)
        mean, std = 255 * statistics[..., None, None]
        return (frames - mean).div_(std)

    def prepare(self, clips: Iterable[np.ndarray], device: torch.device) -> Tensor:
        """Decoded (T, H, W, 3) clips of any sizes as a model's (B, T, 3, size, size) input."""
        return self.normalise(torch.stack([self.resize(as_tensor(clip)) for clip in clips]).to(device))


def as_tensor(frames: np.ndarray) -> Tensor:
    """Decoded (T, H, W, 3) frames as a (T, 3, H, W) view."""
    return torch.from_numpy(frames).permute(0, 3, 1, 2)


def read_frames(
    path: str | PathLike[str], count: Moments, start: float | None = None, end: float | None = None
) -> Tensor:
    """uint8 (count, 3, H, W) frames, upright, at display size, evenly spaced in time.

    Each is the frame on show in the middle of one of `count` equal parts of the video, or of its
    stretch from `start` to `end` seconds. For the frames that a model sees, pass its
    `preprocessing.moments` as the count.
    """
    return as_tensor(decode(Path(path), Clip(str(path), start, end), count)).contiguous()
