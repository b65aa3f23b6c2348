"""Image-text models from transformers, and timm image models paired with a transformers text model."""

import copy
import inspect
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feint.data.transforms import Preprocessing
from feint.errors import InputError
from feint.files import read_json
from feint.models.backbones.from_transformers import blank_model, transformers_config, transformers_model
from feint.models.backbones.processor import read_processor, to_preprocessing
from feint.models.backbones.wrapped import PretrainedTokenizer, WrappedImages, WrappedText
from feint.models.initialisation import described_by, seeded
from feint.models.temporal_head import TemporalHead
from feint.models.tensor_names import Rule
from feint.models.towers import TwoTowers
from feint.models.weights import read_folder_weights, require_match

MAX_TEXT_TOKENS = 77
# Where image-text models keep their last linear layer, which becomes part of the tower's head.
_IMAGE_PROJECTIONS = ("visual_projection",)
_TEXT_PROJECTIONS = ("text_projection", "text_model.head")


def read_image_text(folder: Path) -> TwoTowers:
    with seeded(), described_by(folder):
        architecture = {"config": read_json(folder / "config.json")}
        config = transformers_config(architecture["config"], folder)
        if not (hasattr(config, "vision_config") and hasattr(config, "text_config")):
            raise InputError(
                f"{folder} is a {config.model_type} model, not an image-text or video-text model."
            )
        architecture["processor"] = read_processor(folder)
        context, siglip = config.text_config.max_position_embeddings, config.model_type.startswith("siglip")
        tokenizer = PretrainedTokenizer.read(folder, min(context, MAX_TEXT_TOKENS), siglip)
        return _image_text(architecture, transformers_model(folder, config, whole=True), tokenizer)


def read_pair(image_folder: Path, text_folder: Path) -> TwoTowers:
    with seeded(), described_by(f"{image_folder}+{text_folder}"):
        architecture = {
            "image": read_json(image_folder / "config.json"),
            "text": read_json(text_folder / "config.json"),
        }
        if "pretrained_cfg" not in architecture["image"]:
            raise InputError(f"{image_folder} is not a timm model. Write the pair as TIMM_MODEL+TEXT_MODEL.")
        images, weights = _timm(architecture["image"]), read_folder_weights(image_folder)
        require_match(
            {name: tensor.shape for name, tensor in images.state_dict().items()}, weights, image_folder
        )
        images.load_state_dict(weights)
        config = transformers_config(architecture["text"], text_folder)
        context = min(getattr(config, "max_position_embeddings", MAX_TEXT_TOKENS), MAX_TEXT_TOKENS)
        tokenizer = PretrainedTokenizer.read(text_folder, context, siglip=False)
        return _pair(architecture, images, transformers_model(text_folder, config, whole=False), tokenizer)


def rebuild(family: str, architecture: dict[str, Any], tokenizer: dict[str, Any], folder: Path) -> TwoTowers:
    """The model of a feint folder, with weights still to be loaded."""
    tokenize = PretrainedTokenizer.read(folder, **tokenizer)
    config = transformers_config(architecture["config" if family == "transformers" else "text"], folder)
    with seeded():
        model = blank_model(config)
        if family == "transformers":
            return _image_text(architecture, model, tokenize)
        return _pair(architecture, _timm(architecture["image"]), model, tokenize)


def rules(model: TwoTowers) -> list[Rule]:
    """The way back to transformers' names, for a model from `read_image_text`."""
    projection, _ = next(model.video.head.named_children())
    heads = zip((f"video.head.{projection}", "text.head"), model.architecture["projections"], strict=True)
    scale_shape = model.architecture["scale_shape"]
    return [
        *(
            [Rule("log_scale", "logit_scale", lambda scale: scale.view(scale_shape))]
            * (scale_shape is not None)
        ),
        *(Rule(ours, theirs) for ours, theirs in heads if theirs),
        *(
            Rule(f"{tower}.backbone.{name}", name)
            for tower in ("video", "text")
            for name in {key.partition(".")[0] for key in getattr(model, tower).backbone.state_dict()}
        ),
    ]


def _image_text(architecture: dict[str, Any], whole: Any, tokenizer: PretrainedTokenizer) -> TwoTowers:
    if not (hasattr(whole, "get_image_features") and hasattr(whole, "get_text_features")):
        raise TypeError(f"{type(whole).__name__} does not embed images and texts separately")
    scale = whole._parameters.pop("logit_scale", None)
    image_name, image_projection = _take_projection(whole, _IMAGE_PROJECTIONS)
    text_name, text_projection = _take_projection(whole, _TEXT_PROJECTIONS)
    vision = whole.config.vision_config
    size = getattr(vision, "image_size", None) or math.isqrt(vision.num_patches) * vision.patch_size

    text = WrappedText(_half(whole, text=True), _text_features, text_projection, new=False)
    text.tokenize = tokenizer
    with torch.no_grad():
        known = getattr(text_projection, "out_features", None)
        embedding = known or text(None, 0, text.end, tokenizer(["a"])).shape[-1]
    head = nn.Sequential(image_projection, TemporalHead(embedding))
    video = WrappedImages(_half(whole, text=False), _image_features, head, new=False)
    video.size = size
    learned = {
        "projections": [image_name, text_name],
        "scale_shape": None if scale is None else list(scale.shape),
    }
    preprocessing = to_preprocessing(architecture["processor"], size)
    model = TwoTowers("transformers", architecture | learned, video, text, preprocessing, tokenizer)
    if scale is not None:
        model.log_scale = nn.Parameter(scale.detach().reshape(()))
    return model


def _pair(architecture: dict[str, Any], images: Any, texts: Any, tokenizer: PretrainedTokenizer) -> TwoTowers:
    """The shared space starts as the text model's own, and the image projection as noise."""
    settings = architecture["image"]["pretrained_cfg"]
    preprocessing = Preprocessing(
        size=settings["input_size"][-1],
        fit="squash" if settings.get("crop_mode") == "squash" else "crop",
        interpolation="bilinear" if settings.get("interpolation") == "bilinear" else "bicubic",
        mean=tuple(settings["mean"]),
        std=tuple(settings["std"]),
    )
    embedding = texts.config.hidden_size
    projection = nn.Linear(embedding, embedding, bias=False)
    nn.init.eye_(projection.weight)
    text = WrappedText(
        texts.get_encoder() if texts.config.is_encoder_decoder else texts, _mean_state, projection, new=True
    )
    text.tokenize = tokenizer
    images.reset_classifier(0)
    head = nn.Sequential(nn.Linear(images.head_hidden_size, embedding), TemporalHead(embedding))
    video = WrappedImages(images, _call, head, new=True)
    video.size = preprocessing.size
    return TwoTowers("timm", architecture, video, text, preprocessing, tokenizer)


def _call(model: nn.Module, images: Tensor) -> Tensor:
    return model(images)


def _image_features(model: Any, images: Tensor) -> Tensor:
    if model.config.model_type != "siglip2":
        return model.get_image_features(pixel_values=images).pooler_output
    # SigLIP 2's NaFlex models take patches that are already cut.
    patch = model.config.vision_config.patch_size
    grid = images.shape[-1] // patch
    patches = (
        images.unflatten(3, (grid, -1))
        .unflatten(2, (grid, -1))
        .permute(0, 2, 4, 3, 5, 1)
        .flatten(3)
        .flatten(1, 2)
    )
    return model.get_image_features(
        pixel_values=patches,
        pixel_attention_mask=torch.ones(patches.shape[:2], dtype=torch.int32, device=images.device),
        spatial_shapes=torch.full((images.shape[0], 2), grid),
    ).pooler_output


def _text_features(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
    visible = None if model.config.model_type.startswith("siglip") else mask.long()
    return model.get_text_features(input_ids=ids, attention_mask=visible).pooler_output


def _mean_state(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
    states = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _take_projection(model: nn.Module, candidates: tuple[str, ...]) -> tuple[str | None, nn.Module]:
    modules = dict(model.named_modules())
    for name in candidates:
        if isinstance(modules.get(name), nn.Linear):
            model.set_submodule(name, nn.Identity())
            return name, modules[name]
    return None, nn.Identity()


def _half(model: nn.Module, text: bool) -> nn.Module:
    """The model with only its text parts, or only the others, so that each tower owns its parameters."""
    half = copy.copy(model)
    for attribute, value in vars(model).items():
        if attribute in ("_modules", "_parameters", "_buffers"):
            vars(half)[attribute] = {
                name: part for name, part in value.items() if name.startswith("text") == text
            }
        elif isinstance(value, dict):  # hooks
            vars(half)[attribute] = copy.copy(value)
    return half


def _timm(config: dict[str, Any]) -> Any:
    import timm

    name = config["architecture"]
    if ":" in name or not timm.is_model(name):
        raise ValueError(f"timm has no architecture {name}")
    # A file may size the model, but not tell timm to load or fetch anything.
    reserved = inspect.signature(timm.create_model).parameters
    sizes = {key: value for key, value in config.get("model_args", {}).items() if key not in reserved}
    sizes.setdefault("num_classes", config.get("num_classes", 0))
    settings = config["pretrained_cfg"]
    overlay = {key: settings[key] for key in ("input_size", "fixed_input_size") if key in settings}
    return timm.create_model(name, pretrained=False, pretrained_cfg_overlay=overlay, **sizes)
