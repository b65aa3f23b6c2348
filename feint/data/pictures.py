"""Still pictures: from a user's files, and into a page or a request."""

import base64
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image, ImageOps

from feint.errors import InputError

PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def read_picture(path: Path, enough: int | None = None) -> Image.Image:
    """RGB, upright as its EXIF data says. A large JPEG may come smaller, with sides of `enough` or more."""
    try:
        with Image.open(path) as picture:
            if enough:
                picture.draft("RGB", (enough, enough))
            return ImageOps.exif_transpose(picture).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as a picture: {error}. Replace or remove it.") from error


def data_url(picture: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(simplejpeg.encode_jpeg(picture, 90)).decode()
