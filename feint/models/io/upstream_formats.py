"""Exports in the layout that a model came from: upstream's checkpoint, or a transformers folder.

What those layouts have no place for lies in files beside them, which `read_extras` puts back.
"""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from feint.errors import InputError
from feint.files import write_json
from feint.models import tensor_names
from feint.models.backbones import clip, internvideo, official, viclip
from feint.models.change_head import ChangeHead
from feint.models.encoder import VideoTextEncoder
from feint.models.image_tower import use_change_head
from feint.models.io import folder
from feint.models.temporal_head import TemporalHead
from feint.models.tokens import ClipTokenizer
from feint.models.towers import TwoTowers
from feint.models.weights import read_weights, require_match
from feint.progress import note

TEMPORAL_HEAD = "temporal_head.safetensors"

_ORIGINS = {
    "internvideo": tuple(official.FAMILIES),
    "transformers": (*clip.FAMILIES, "transformers", "videoprism"),
}


def require_origin(model: VideoTextEncoder, format_name: str) -> None:
    family = model.family if isinstance(model, TwoTowers) else type(model).__name__
    if not isinstance(model, TwoTowers) or family not in _ORIGINS[format_name]:
        raise InputError(
            f"--format {format_name} is for models that came from there, and this is a {family} model. "
            "Use --format onnx, or the default."
        )
    if model.architecture.get("activation", "quick_gelu") != "quick_gelu":
        raise InputError("Upstream's InternVideo would run these weights under another activation. Use onnx.")


def write_upstream(model: Any, out: Path) -> None:
    weights = tensor_names.published(model, official.FAMILIES[model.family].RULES)
    weights = {name: tensor.contiguous() for name, tensor in weights.items()}
    if model.family == internvideo.FAMILY:
        # Upstream's class has this tensor and never uses it.
        weights["clip.text_mask_embedding"] = torch.zeros(1, 1, model.architecture["text_width"])
        torch.save({"state_dict": weights}, out / "model.ckpt")
    else:
        torch.save({"model": weights} if model.family == viclip.FAMILY else weights, out / "model.pth")
    model.tokenize.save(out)
    folder.write_companions(model, out)


def write_transformers(model: Any, out: Path) -> None:
    context = model.tokenize.save(out)["context"]
    if model.family in clip.FAMILIES:
        rules = clip.rules(model)
        write_json(
            out / "tokenizer_config.json", {"tokenizer_class": "CLIPTokenizer", "model_max_length": context}
        )
    elif model.family == "videoprism":
        from feint.models.backbones import videoprism

        rules = videoprism.rules(model)
    else:
        from feint.models.backbones import pretrained

        rules = pretrained.rules(model)
    folder.write_weights(tensor_names.published(model, rules), out / folder.WEIGHTS)
    config = {key: value for key, value in model.architecture["config"].items() if key != "torch_dtype"}
    write_json(out / folder.CONFIG, config | {"dtype": "float32"})
    write_json(out / "preprocessor_config.json", model.architecture["processor"])
    folder.write_companions(model, out)
    if (head := _temporal_head(model)) and (isinstance(head, nn.Linear) or head.widen.weight.any()):
        folder.write_weights(head.state_dict(), out / TEMPORAL_HEAD)
        note(f"AutoModel loads only the two towers. The trained temporal head is in {TEMPORAL_HEAD}.")


def read_extras(model: TwoTowers, path: Path) -> TwoTowers:
    """Restore what an export left beside a checkpoint or a transformers model, if anything."""
    if not (path / folder.PREPROCESSING).exists():
        return model
    folder.read_companions(model, path)
    if model.family in official.FAMILIES:
        model.tokenize = ClipTokenizer.read(path, model.architecture["context"], clean=True)
    if _temporal_head(model) and (path / TEMPORAL_HEAD).exists():
        weights = read_weights(path / TEMPORAL_HEAD)
        if weights.keys() == {"weight"}:
            use_change_head(model)
        head = _temporal_head(model)
        require_match(
            {name: value.shape for name, value in head.state_dict().items()}, weights, path / TEMPORAL_HEAD
        )
        head.load_state_dict(weights)
    return model


def _temporal_head(model: nn.Module) -> Any:
    """What feint added to an image model: a `TemporalHead`, the map of a `ChangeHead`, or None."""
    head = next((module for module in model.modules() if isinstance(module, TemporalHead | ChangeHead)), None)
    return head.change if isinstance(head, ChangeHead) else head
