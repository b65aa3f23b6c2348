"""CLIP and X-CLIP in transformers' format, run on feint's own layers.

That gives them the prefix tree and the cut at any layer, and spares the import of transformers.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feint.data.transforms import Preprocessing
from feint.files import read_json
from feint.models import tensor_names
from feint.models.backbones.processor import read_processor, to_preprocessing
from feint.models.encoder import reorder
from feint.models.image_tower import ImageTower
from feint.models.initialisation import blank, seeded
from feint.models.layers import ACTIVATIONS, Attention, FrameStem, Layer, Projection, Stack, empty
from feint.models.temporal_head import TemporalHead
from feint.models.tensor_names import Rule
from feint.models.text import CausalText
from feint.models.tokens import CLIP_VOCABULARY, ClipTokenizer
from feint.models.towers import TwoTowers
from feint.models.weights import read_folder_weights

FAMILIES = ("clip", "xclip")

# A config.json may leave out whatever equals these defaults of transformers.
_SHARED_DEFAULTS = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_TEXT_DEFAULTS = _SHARED_DEFAULTS | {
    "hidden_size": 512,
    "num_attention_heads": 8,
    "intermediate_size": 2048,
    "vocab_size": CLIP_VOCABULARY,
    "max_position_embeddings": 77,
}
_VISION_DEFAULTS = _SHARED_DEFAULTS | {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "image_size": 224,
    "patch_size": 32,
    "num_frames": 8,
    "mit_hidden_size": 512,
    "mit_num_hidden_layers": 1,
    "mit_num_attention_heads": 8,
    "mit_intermediate_size": 2048,
}


class FrameLayer(Layer):
    def forward(self, x: Tensor, last: bool = False, extra: Tensor | None = None) -> Tensor:
        """(B, T, S, W) to the same, or if `last` to the (B, T, 1, W) class tokens."""
        return super().forward(x.flatten(0, 1), last, extra).unflatten(0, x.shape[:2])


class MessageLayer(FrameLayer):
    """X-CLIP's layer: each frame also attends to a message mixed from all frames' class tokens."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.message = nn.Linear(stack.width, stack.width)
        self.message_norm = stack.norm()
        self.message_attention = Attention(stack)

    def forward(self, x: Tensor, last: bool = False, extra: Tensor | None = None) -> Tensor:
        messages = self.message(x[:, :, 0]).to(x.dtype)
        context = self.message_norm(messages)
        messages = messages + self.message_attention(context, context)
        return super().forward(x, last, messages.flatten(0, 1)[:, None])


class Integration(nn.Module):
    """X-CLIP's temporal transformer, the only part of it that sees the order of frames."""

    def __init__(self, stack: Stack, frames: int) -> None:
        super().__init__()
        self.positions = empty(frames, stack.width)
        self.layers = nn.Sequential(*(Layer(stack) for _ in range(stack.layers)))

    def forward(self, frames: Tensor) -> Tensor:
        return (self.layers(frames + self.positions) + frames).mean(1)


class FrameHead(nn.Module):
    def __init__(self, stack: Stack, embedding: int, temporal: nn.Module) -> None:
        super().__init__()
        self.projection = Projection(stack.width, embedding, stack.eps)
        self.temporal = temporal

    def forward(self, x: Tensor) -> Tensor:
        return self.temporal(self.projection(x[:, :, 0]))


class ClipTower(ImageTower):
    layer: type[Layer] = FrameLayer

    def __init__(self, vision: dict[str, Any], embedding: int, temporal: nn.Module) -> None:
        super().__init__()
        stack = to_stack(vision)
        self.stem = FrameStem(stack, vision["image_size"], vision["patch_size"])
        self.layers = nn.ModuleList(self.layer(stack) for _ in range(stack.layers))
        self.head = FrameHead(stack, embedding, temporal)
        self.batch_factor = 4 if vision["patch_size"] >= 32 else 1

    def frames_and_patches(self, x: Tensor, start: int) -> tuple[Tensor, Tensor]:
        x = self.run(self.layers[-1], self.frames_alone(x, start, self.depth), False)
        return x[:, :, 0], x[:, :, 1:].unflatten(2, (math.isqrt(x.shape[2] - 1), -1))


class XClipTower(ClipTower):
    layer = MessageLayer

    def __init__(self, vision: dict[str, Any], embedding: int) -> None:
        super().__init__(vision, embedding, Integration(to_stack(vision, "mit_"), vision["num_frames"]))
        self.frame_count = vision["num_frames"]

    def below_head(self, frames: Tensor, orders: Tensor) -> Iterator[Tensor]:
        """Messages depend on which frames there are, but not on their order or on even repetition."""
        head, count, whole = self.end - 1, frames.shape[1], None
        for order in orders:
            if (order == order[:, :1]).all():
                yield self(reorder(frames, order[:, :1]), 0, head).expand(-1, order.shape[1], -1, -1)
            elif order.shape[1] == count and (order.sort().values == torch.arange(count)).all():
                whole = self(frames, 0, head) if whole is None else whole
                yield reorder(whole, order)
            else:
                yield self(reorder(frames, order), 0, head)


def to_stack(section: dict[str, Any], prefix: str = "") -> Stack:
    keys = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    width, layers, heads, hidden = (section[prefix + key] for key in keys)
    return Stack(width, layers, heads, hidden, section["hidden_act"], section["layer_norm_eps"])


def sections(config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], int]:
    """The vision and text settings, with defaults filled in, and the embedding's width."""
    vision, text = (
        defaults | (config.get(f"{name}_config_dict") or config.get(f"{name}_config") or {})
        for name, defaults in (("vision", _VISION_DEFAULTS), ("text", _TEXT_DEFAULTS))
    )
    return vision, text, config.get("projection_dim", 512)


def is_standard(config: dict[str, Any], folder: Path) -> bool:
    """Whether this module can run a CLIP; transformers runs those with other parts."""
    known = all(section["hidden_act"] in ACTIVATIONS for section in sections(config)[:2])
    return known and (folder / "tokenizer.json").exists()


def build(architecture: dict[str, Any]) -> TwoTowers:
    family = architecture["config"]["model_type"]
    vision, text, embedding = sections(architecture["config"])
    video = (
        XClipTower(vision, embedding)
        if family == "xclip"
        else ClipTower(vision, embedding, TemporalHead(embedding))
    )
    context = text["max_position_embeddings"]
    model = TwoTowers(
        family,
        architecture,
        video,
        CausalText(to_stack(text), text["vocab_size"], context, embedding),
        Preprocessing(frames=vision["num_frames"], size=vision["image_size"]),
        ClipTokenizer(context, clean=False),
    )
    # X-CLIP's prompts make a text depend on the video, so a dual encoder never runs them. They are
    # carried along, frozen, for the way back to transformers.
    model.prompts = nn.ParameterList(empty(*shape) for shape in architecture["prompts"].values())
    model.prompts.requires_grad_(False)
    return model


def read(folder: Path) -> TwoTowers:
    """A CLIP or X-CLIP folder as transformers writes it."""
    weights = {
        name: tensor for name, tensor in read_folder_weights(folder).items() if "position_ids" not in name
    }
    architecture = {
        "config": read_json(folder / "config.json"),
        "processor": read_processor(folder),
        "prompts": {
            name: list(weights[name].shape) for name in sorted(weights) if name.startswith("prompts_")
        },
    }
    model = blank(build, architecture, folder)
    if model.family == "clip":
        with seeded():
            model.video.head.temporal = TemporalHead(sections(architecture["config"])[2])
    tensor_names.adopt(model, rules(model), weights, folder)
    model.preprocessing = replace(
        to_preprocessing(architecture["processor"], model.preprocessing.size),
        frames=model.preprocessing.frames,
    )
    model.tokenize = ClipTokenizer.read(
        folder, sections(architecture["config"])[1]["max_position_embeddings"], False
    )
    return model


def _attention(ours: str, theirs: str) -> dict[str, str]:
    roles = {"query": "q", "key": "k", "value": "v", "out": "out"}
    return {f"{ours}.{role}": f"{theirs}.{letter}_proj" for role, letter in roles.items()}


_LAYER = {
    "norm1": "layer_norm1",
    **_attention("attention", "self_attn"),
    "norm2": "layer_norm2",
    "mlp.up": "mlp.fc1",
    "mlp.down": "mlp.fc2",
}
_MESSAGES = {
    "message": "message_fc",
    "message_norm": "message_ln",
    **_attention("message_attention", "message_attn"),
}


def rules(model: TwoTowers) -> list[Rule]:
    stem = {
        "patches": "embeddings.patch_embedding",
        "class_token": "embeddings.class_embedding",
        "positions": "embeddings.position_embedding.weight",
        "norm": "pre_layernorm" if model.family == "xclip" else "pre_layrnorm",  # transformers' own spelling
    }
    return [
        Rule("log_scale", "logit_scale"),
        Rule("text.stem.tokens", "text_model.embeddings.token_embedding.weight"),
        Rule("text.stem.positions", "text_model.embeddings.position_embedding.weight"),
        *tensor_names.below("text.layers.#", "text_model.encoder.layers.#", _LAYER),
        Rule("text.head.norm", "text_model.final_layer_norm"),
        Rule("text.head.linear", "text_projection"),
        *tensor_names.below("video.stem", "vision_model", stem),
        *tensor_names.below("video.layers.#", "vision_model.encoder.layers.#", _LAYER | _MESSAGES),
        Rule("video.head.projection.norm", "vision_model.post_layernorm"),
        Rule("video.head.projection.linear", "visual_projection"),
        tensor_names.with_axes("video.head.temporal.positions", "mit.position_embedding", 1),
        *tensor_names.below("video.head.temporal.layers.#", "mit.encoder.layers.#", _LAYER),
        *(Rule(f"prompts.{index}", name) for index, name in enumerate(model.architecture["prompts"])),
    ]
