"""The settings of a transformers image processor, as feint's preprocessing."""

from pathlib import Path
from typing import Any

from feint.data.transforms import CLIP_MEAN, CLIP_STD, Preprocessing
from feint.errors import InputError
from feint.files import read_json

PIL_BILINEAR = 2


def read_processor(folder: Path) -> dict[str, Any]:
    for name in ("preprocessor_config.json", "video_preprocessor_config.json"):
        if (folder / name).exists():
            return read_json(folder / name)
    if (path := folder / "processor_config.json").exists():
        nested = read_json(path)
        if settings := nested.get("image_processor") or nested.get("video_processor"):
            return settings
    raise InputError(
        f"{folder} lacks preprocessor_config.json, which says how to normalise frames. "
        "Save the model's processor there too, with `save_pretrained`."
    )


def to_preprocessing(settings: dict[str, Any], size: int) -> Preprocessing:
    exact = isinstance(settings.get("size"), dict) and "height" in settings["size"]
    normalised = settings.get("do_normalize", True)
    return Preprocessing(
        size=size,
        fit="squash" if exact or not settings.get("do_center_crop", "crop_size" in settings) else "crop",
        interpolation="bilinear" if settings.get("resample") == PIL_BILINEAR else "bicubic",
        mean=tuple(settings.get("image_mean", CLIP_MEAN)) if normalised else (0.0, 0.0, 0.0),
        std=tuple(settings.get("image_std", CLIP_STD)) if normalised else (1.0, 1.0, 1.0),
    )
