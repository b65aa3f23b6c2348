"""A frozen timm image model, and the cache that keeps each video from being encoded twice."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import timm
from torch import Tensor, nn

from feint.data.features import FeatureCache
from feint.data.transforms import Preprocessing
from feint.data.video.decoding import decode_clips
from feint.device import inference, local_device
from feint.errors import InputError
from feint.hub import model_folder
from feint.models.encoder import weights_digest
from feint.models.io.folder import write_weights
from feint.records import Clip, Unreadable
from feint.tools.saving import load_weights

WEIGHTS = "encoder.safetensors"
SMALLEST_SIZE = 96
"""Three tokens high, for a model that shrinks its input 32 times."""
VIDEOS_SAMPLED = 8


def is_image_model(name: str) -> bool:
    """Whether `name` is one of timm's own, such as timm/resnet18.a1_in1k, and not a path."""
    # IMAGE+TEXT is a pair that feint loads, and timm would take the rest for a tag.
    return "+" not in name and (name.startswith("timm/") or timm.is_model(name)) and not Path(name).exists()


def fitting_size(name: str, videos: Sequence[Path]) -> int | None:
    """An input size below the model's own if the videos are smaller: enlarged frames are only blurred."""
    published = _published(name)
    if published.fixed_input_size:
        return None
    own, sampled = published.input_size[-1], videos[:: 1 + len(videos) // VIDEOS_SAMPLED]
    decoded = decode_clips(((path, Clip(path.name, 0, 0.01)) for path in sampled), 1, own)
    side = max(
        (max(frames.shape[1:3]) for frames in decoded if not isinstance(frames, Unreadable)), default=own
    )
    return min(own, max(SMALLEST_SIZE, side + -side % 32))


class ImageBackbone(nn.Module):
    """Features of single frames. Frames are squashed, not cropped, since action happens at the edges too.

    Args:
        size: The side of the input in pixels; the model's own if unset.
    """

    def __init__(self, name: str, size: int | None = None, pretrained: bool = True) -> None:
        super().__init__()
        self.name, published = name.removeprefix("timm/"), _published(name)
        size = size or published.input_size[-1]
        options: dict[str, Any] = {"img_size": size} if published.fixed_input_size else {}
        self.network = timm_network(name, pretrained, **options)
        self.preprocessing = Preprocessing(size=size, fit="squash", mean=published.mean, std=published.std)
        self.requires_grad_(False).eval().to(local_device())

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the weights, and return what `restore` needs beside them."""
        write_weights(self.network.state_dict(), folder / WEIGHTS)
        return {"timm": self.name, "size": self.preprocessing.size}

    @classmethod
    def restore(cls, folder: Path, described: dict[str, Any]) -> "ImageBackbone":
        backbone = cls(described["timm"], described["size"], pretrained=False)
        load_weights(backbone.network, folder / WEIGHTS)
        return backbone

    def vectors(self, frames: np.ndarray) -> Tensor:
        """Decoded (N, H, W, 3) frames to the model's own pooled (N, D) features."""
        with inference("Encoding frames") as device:
            return self.network(self.preprocessing.prepare([frames], device)[0]).float().cpu()

    def tokens(self, frames: np.ndarray) -> Tensor:
        """Decoded (N, H, W, 3) frames to (N, tokens, D), row by row from the top."""
        with inference("Encoding frames") as device:
            features = self.network.forward_features(self.preprocessing.prepare([frames], device)[0]).float()
        if features.ndim == 4 and getattr(self.network, "output_fmt", "NCHW") == "NCHW":
            features = features.permute(0, 2, 3, 1)
        return features.flatten(1, -2)


def timm_network(name: str, pretrained: bool, **options: Any) -> Any:
    """One of timm's own models, without its classifier."""
    published = _published(name)
    if pretrained:
        if not published.hf_hub_id:
            raise InputError(f"timm has no pretrained weights for {name}. Name another model.")
        # timm's own download would ask the hub again for weights that are cached.
        file = model_folder(published.hf_hub_id) / "model.safetensors"
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    return timm.create_model(name.removeprefix("timm/"), pretrained=pretrained, num_classes=0, **options)


def _published(name: str) -> Any:
    """Only timm's own registered names pass, so a model folder cannot point at a hub or a file."""
    try:
        return timm.get_pretrained_cfg(name.removeprefix("timm/"), allow_unregistered=False)
    except RuntimeError as error:
        raise InputError(f"{name} is not a timm model. Name one such as timm/resnet18.a1_in1k.") from error


def open_cache(
    folder: Path, model: nn.Module, preprocessing: Preprocessing, *purpose: object
) -> FeatureCache:
    weights = weights_digest(model.state_dict().items())
    return FeatureCache(folder, [weights, asdict(preprocessing), *purpose])
