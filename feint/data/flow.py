"""Optical flow: how far each pixel moves from one frame to the next.

A field is (2, H, W): x to the right, then y downwards, in pixels of its own frames.
"""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feint.config.motion import FlowMethod
from feint.device import inference, local_device
from feint.errors import InputError
from feint.imports import require_extra

MIN_DIS_SIDE = 96
"""Smaller frames are enlarged first: DIS loses a limb that is thinner than its patches, or crashes."""
MIN_RAFT_SIDE = 128
FULL_DETAIL_SIDE = 128
"""Above this short side DIS stops at half resolution, as its own preset does."""
CHANGE_THRESHOLD = 6
"""Levels out of 255 by which a patch must change, to be more than compression noise."""


def optical_flow(frames: np.ndarray, method: FlowMethod = "dis") -> Tensor:
    """uint8 (T, H, W, 3) frames to the float32 (T - 1, 2, H, W) fields between neighbours."""
    height, width = frames.shape[1:3]
    fields = torch.zeros(len(frames) - 1, 2, height, width)
    for number, (first, second) in enumerate(pairwise(frames)):
        if not np.array_equal(first, second):
            field = _raft(first, second, method) if "raft" in method else _opencv(first, second, method)
            fields[number] = resize_flow(field[None], (height, width))[0]
    return fields


def visible_flow(frames: np.ndarray, method: FlowMethod = "dis") -> Tensor:
    """Like `optical_flow`, but zero wherever the picture does not change.

    Solvers spread an object's motion over a plain background. That would look like a moving
    camera, and subtracting the mean would then erase the object too.
    """
    cv2 = _cv2()
    fields = optical_flow(frames, method)
    for field, (first, second) in zip(fields, pairwise(frames), strict=True):
        change = np.maximum.reduce(cv2.split(cv2.blur(cv2.absdiff(first, second), (3, 3))))
        field *= torch.from_numpy(cv2.dilate(change, np.ones((5, 5), np.uint8)) > CHANGE_THRESHOLD)
    return fields


def resize_flow(fields: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, 2, H, W) fields at another height and width, with vectors in the new pixels."""
    height, width = fields.shape[-2:]
    if (height, width) == size:
        return fields
    scale = fields.new_tensor([size[1] / width, size[0] / height])
    return functional.interpolate(fields, size, mode="bilinear", antialias=True) * scale[:, None, None]


def mirror_flow(fields: Tensor) -> Tensor:
    """The (..., 2, H, W) fields of the same frames flipped left to right."""
    return fields.flip(-1) * fields.new_tensor([-1, 1])[:, None, None]


def subtract_mean_flow(fields: Tensor) -> Tensor:
    """Remove each (..., 2, H, W) field's mean vector, which is mostly the camera's motion."""
    return fields - fields.mean((-2, -1), keepdim=True)


def colour_flow(field: Tensor, full_scale: float) -> np.ndarray:
    """A field as a uint8 (H, W, 3) picture: hue is direction, white is rest, `full_scale` is saturated."""
    cv2 = _cv2()
    length, degrees = cv2.cartToPolar(*field.float().numpy(), angleInDegrees=True)
    hsv = np.dstack([degrees, np.minimum(length / full_scale, 1), np.ones_like(length)])
    return (255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).round().astype(np.uint8)


@cache
def _cv2() -> Any:
    require_extra("cv2", "motion")
    import cv2

    return cv2


def _opencv(first: np.ndarray, second: np.ndarray, method: FlowMethod) -> Tensor:
    cv2 = _cv2()
    pair, short = _grey(first, second), min(first.shape[:2])
    if short < MIN_DIS_SIDE:
        pair = [
            cv2.resize(
                grey, None, fx=MIN_DIS_SIDE / short, fy=MIN_DIS_SIDE / short, interpolation=cv2.INTER_CUBIC
            )
            for grey in pair
        ]
    if method == "farneback":
        field = cv2.calcOpticalFlowFarneback(*pair, None, 0.5, 4, 15, 3, 5, 1.2, 0)
    else:
        solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        solver.setFinestScale(int(short > FULL_DETAIL_SIDE))
        field = solver.calc(*pair, None)
    return torch.from_numpy(field).permute(2, 0, 1)


def _grey(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Both frames along the colour axis that changes most: in plain luminance, red on green is invisible."""
    change = (second[::2, ::2].astype(np.float32) - first[::2, ::2]).reshape(-1, 3)
    axis = np.linalg.eigh(change.T @ change + 1)[1][:, -1]
    axis /= np.abs(axis).sum() * np.sign(axis[np.abs(axis).argmax()])
    weights = np.append(axis, -255 * axis[axis < 0].sum())[None]
    return [_cv2().transform(np.ascontiguousarray(frame), weights) for frame in (first, second)]


@inference("Computing flow", "never")
def _raft(first: np.ndarray, second: np.ndarray, method: FlowMethod) -> Tensor:
    model = _raft_model(method)
    scale = max(1.0, MIN_RAFT_SIDE / min(first.shape[:2]))
    size = [8 * round(side * scale / 8) for side in first.shape[:2]]
    pair = torch.from_numpy(np.stack([first, second])).permute(0, 3, 1, 2).to(next(model.parameters()))
    pair = functional.interpolate(pair / 127.5 - 1, size, mode="bilinear")
    return model(pair[:1], pair[1:])[-1][0].cpu()


@cache
def _raft_model(method: FlowMethod) -> torch.nn.Module:
    from torchvision.models import get_model

    try:
        model = get_model(method.replace("-", "_"), weights="DEFAULT")
    except OSError as error:
        raise InputError(
            f"Cannot download torchvision's weights for {method}: {error}. Run once with a network, "
            f"which keeps them in {torch.hub.get_dir()}, or use dis."
        ) from error
    return model.to(local_device()).eval()
