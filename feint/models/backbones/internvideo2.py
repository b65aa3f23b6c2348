"""InternVideo2-CLIP: a joint video transformer with attention pooling, and MobileCLIP's text tower."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from feint.errors import InputError
from feint.models import tensor_names
from feint.models.backbones.viclip import assemble
from feint.models.layers import (
    Attention,
    Mlp,
    Patches,
    PoolingAttention,
    Projection,
    Stack,
    attend,
    empty,
    for_products,
    with_class_token,
)
from feint.models.tensor_names import Rule, Shapes
from feint.models.towers import JointTower, TwoTowers
from feint.models.weights import Weights

FAMILY = "internvideo2_clip"
# Neither can be read from a file.
FRAME_SIZE = 224
POOLING_HEADS = 16

_DISTILLATION_PARTS = (
    "clip_decoder.",
    "final_clip_decoder.",
    "mae_decoder.",
    "clip_pos_embed",
    "mae_pos_embed",
)


class Stem(nn.Module):
    def __init__(self, width: int, size: int, patch: int, frames: int) -> None:
        super().__init__()
        self.patches = Patches(patch, width, bias=True)
        self.class_token = empty(width)
        self.positions = empty(1 + frames * (size // patch) ** 2, width)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, 3, H, W) to (B, 1 + T·G², W). A single image takes positions averaged over time."""
        patches = self.patches(frames)
        positions = self.positions[1:].unflatten(0, (-1, patches.shape[2]))
        patches = patches + (positions.mean(0) if frames.shape[1] == 1 else positions)
        return with_class_token(self.class_token + self.positions[0], patches.flatten(1, 2))


class Block(nn.Module):
    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.norm1, self.norm2, self.query_norm, self.key_norm = (
            nn.RMSNorm(stack.width, 1e-6) for _ in range(4)
        )
        self.attention = Attention(stack, bias=False)
        self.mlp = Mlp(stack)
        self.gain1, self.gain2 = empty(stack.width), empty(stack.width)

    def forward(self, x: Tensor, last: bool) -> Tensor:
        """The pooling head reads every token, so the last block is like any other."""

        def mix(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
            queries, keys = self.query_norm(queries.to(x.dtype)), self.key_norm(keys.to(x.dtype))
            return attend(queries.to(values.dtype), keys.to(values.dtype), values, heads)

        context = for_products(self.norm1(x))
        x = x + self.gain1 * self.attention(context, context, mix)
        return x + self.gain2 * self.mlp(self.norm2(x))


class PoolingHead(nn.Module):
    def __init__(self, width: int, pooled_width: int, embedding: int) -> None:
        super().__init__()
        self.norm_q, self.norm_k, self.norm_v = (nn.LayerNorm(width) for _ in range(3))
        self.attention = PoolingAttention(width, POOLING_HEADS, pooled_width)
        self.projection = Projection(pooled_width, embedding, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.projection(self.attention(self.norm_q(x.mean(1)), self.norm_k(x), self.norm_v(x)))


class InternVideo2Tower(JointTower):
    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        stack = Stack.standard(sizes["width"], sizes["layers"], "gelu")
        self.frame_count = sizes["frames"]
        self.stem = Stem(stack.width, sizes["size"], sizes["patch"], sizes["frames"])
        self.layers = nn.ModuleList(Block(stack) for _ in range(stack.layers))
        self.head = PoolingHead(stack.width, sizes["pooled_width"], sizes["embedding"])


def build(architecture: dict[str, Any]) -> TwoTowers:
    return assemble(FAMILY, architecture, InternVideo2Tower(architecture), "gelu")


def infer(shapes: Shapes) -> dict[str, Any]:
    width, *_, patch = shapes.of("vision_encoder.patch_embed.proj.weight", 5)
    vocabulary, text_width = shapes.of("text_encoder.embedding_layer.weight", 2)
    return {
        "size": FRAME_SIZE,
        "patch": patch,
        "frames": max(1, shapes.of("vision_encoder.pos_embed", 3)[1] // (FRAME_SIZE // patch) ** 2),
        "width": width,
        "layers": shapes.layers("vision_encoder.blocks"),
        "pooled_width": shapes.of("vision_align.0.weight", 1)[0],
        "vocabulary": vocabulary,
        "text_width": text_width,
        "text_layers": shapes.layers("text_encoder.transformer"),
        "context": shapes.of("text_encoder.positional_embedding.pos_embed.pos_embed", 4)[2],
        "embedding": shapes.of("text_encoder.projection_layer", 2)[1],
    }


def is_used(name: str) -> bool:
    return not name.removeprefix("vision_encoder.").startswith(_DISTILLATION_PARTS)


def merge(files: Mapping[Path, Weights], source: object) -> Weights:
    """The three official files as one model. They are told apart by content, as two share a name."""
    parts = {
        "the vision trunk (stage1/…/pytorch_model.bin)": "blocks.",
        "MobileCLIP's text tower (mobileclip_blt.pt)": "text_encoder.transformer.",
        "the trained head (clip/…/pytorch_model.bin)": "vision_align.",
    }
    found = []
    for part, prefix in parts.items():
        paths = [path for path, weights in files.items() if any(name.startswith(prefix) for name in weights)]
        if len(paths) != 1:
            problem = f"holds it more than once, in {' and '.join(map(str, paths))}" if paths else "lacks it"
            raise InputError(
                f"InternVideo2-CLIP needs {part}, and {source} {problem}. "
                "Put one model's three files in a folder of their own, or name a single checkpoint file."
            )
        found.append(files[paths[0]])
    trunk, mobileclip, head = found
    text = {name: tensor for name, tensor in mobileclip.items() if name.startswith("text_encoder.")}
    return {f"vision_encoder.{name}": tensor for name, tensor in trunk.items()} | text | head


_MOBILECLIP_LAYER = {
    "norm1": "pre_norm_mha.0",
    **tensor_names.packed("attention", "pre_norm_mha.1.qkv_proj"),
    "attention.out": "pre_norm_mha.1.out_proj",
    "norm2": "pre_norm_ffn.0",
    "mlp.up": "pre_norm_ffn.1",
    "mlp.down": "pre_norm_ffn.4",
}
_BLOCK = {
    "norm1": "norm1",
    **tensor_names.packed("attention", "attn.qkv"),
    "query_norm": "attn.q_norm",
    "key_norm": "attn.k_norm",
    "attention.out": "attn.proj",
    "gain1": "ls1.gamma",
    "norm2": "norm2",
    "mlp.up": "mlp.fc1",
    "mlp.down": "mlp.fc2",
    "gain2": "ls2.gamma",
}
_POOLING = {
    **{f"norm_{role}": f"norm1_{role}" for role in "qkv"},
    "attention.query.weight": "cross_attn.q.weight",
    "attention.query.bias": "cross_attn.q_bias",
    "attention.key_weight": "cross_attn.k.weight",
    "attention.key_bias": "cross_attn.k_bias",
    "attention.value_weight": "cross_attn.v.weight",
    "attention.value_bias": "cross_attn.v_bias",
    "attention.out": "cross_attn.proj",
}
RULES = [
    tensor_names.temperature("temp"),
    Rule("text.stem.tokens", "text_encoder.embedding_layer.weight"),
    tensor_names.with_axes("text.stem.positions", "text_encoder.positional_embedding.pos_embed.pos_embed", 2),
    *tensor_names.below("text.layers.#", "text_encoder.transformer.#", _MOBILECLIP_LAYER),
    Rule("text.head.norm", "text_encoder.final_layer_norm"),
    tensor_names.bare_matrix("text.head.linear", "text_encoder.projection_layer"),
    tensor_names.video_kernel("video.stem.patches", "vision_encoder.patch_embed.proj"),
    Rule("video.stem.patches.bias", "vision_encoder.patch_embed.proj.bias"),
    tensor_names.with_axes("video.stem.class_token", "vision_encoder.cls_token", 2),
    tensor_names.with_axes("video.stem.positions", "vision_encoder.pos_embed", 1),
    *tensor_names.below("video.layers.#", "vision_encoder.blocks.#", _BLOCK),
    *tensor_names.below("video.head", "vision_encoder.clip_projector", _POOLING),
    *tensor_names.below("video.head.projection", "vision_align", {"norm": "0", "linear": "1"}),
]
