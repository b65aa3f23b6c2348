"""Frames as a model or a page takes them."""

import base64
import math
from collections.abc import Sequence

import numpy as np
import simplejpeg


def data_url(picture: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(simplejpeg.encode_jpeg(picture, 90)).decode()


def tiled(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Pictures of one size in a nearly square grid, in reading order."""
    columns = math.ceil(math.sqrt(len(pictures)))
    cells = [*pictures, *[np.zeros_like(pictures[0])] * (-len(pictures) % columns)]
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
