"""InternVideo1: CLIP on each frame, and global blocks in which one query gathers the whole clip."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from feint.data.transforms import Preprocessing
from feint.models import tensor_names
from feint.models.backbones.depthwise import DepthwiseConv3d
from feint.models.encoder import reorder
from feint.models.layers import (
    FrameStem,
    Layer,
    Mlp,
    PoolingAttention,
    Projection,
    Stack,
    empty,
    for_products,
)
from feint.models.tensor_names import Rule, Shapes
from feint.models.text import CausalText
from feint.models.tokens import CLIP_VOCABULARY, ClipTokenizer
from feint.models.towers import TwoTowers, VideoTower

FAMILY = "internvideo1"


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The defaults are B/16's."""

    size: int = 224
    patch: int = 16
    width: int = 768
    layers: int = 12
    global_blocks: int = 4
    text_width: int = 512
    text_layers: int = 12
    context: int = 77
    vocabulary: int = CLIP_VOCABULARY
    embedding: int = 512
    activation: str = "quick_gelu"


L14 = Sizes(patch=14, width=1024, layers=24, text_width=768, embedding=768)


class GlobalBlock(nn.Module):
    def __init__(self, stack: Stack, grid: int) -> None:
        super().__init__()
        self.grid = grid
        # The only part of the model that sees the order of frames.
        self.motion = DepthwiseConv3d(stack.width)
        self.token_norm = stack.norm_for_products()
        self.norm1 = stack.norm()
        self.attention = PoolingAttention(stack.width, stack.heads, stack.width)
        self.norm2 = stack.norm()
        self.mlp = Mlp(stack)

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        """Update the (B, W) query from one layer's (B, T, 1 + G², W) tokens."""
        grid = self.grid
        classes, patches = for_products(tokens).split([1, grid * grid], 2)
        volume = patches.unflatten(2, (grid, grid)).permute(0, 4, 1, 2, 3)
        patches = patches + self.motion(volume).permute(0, 2, 3, 4, 1).flatten(2, 3)
        context = self.token_norm(torch.cat([classes, patches], 2)).flatten(1, 2)
        query = query + self.attention(self.norm1(query), context, context)
        return query + self.mlp(self.norm2(query))


class GlobalHead(nn.Module):
    def __init__(self, stack: Stack, sizes: Sizes) -> None:
        super().__init__()
        self.query = empty(stack.width)
        self.balance = empty(stack.width)
        grid = sizes.size // sizes.patch
        self.blocks = nn.ModuleList(GlobalBlock(stack, grid) for _ in range(sizes.global_blocks))
        self.projection = Projection(stack.width, sizes.embedding)

    def forward(self, states: list[Tensor], run: Any) -> Tensor:
        """The last layers' (B, T, 1 + G², W) outputs, one for each block, to (B, D)."""
        query = self.query.expand(states[0].shape[0], -1)
        for block, tokens in zip(self.blocks, states, strict=True):
            query = run(block, query, tokens)
        gate = self.balance.sigmoid()
        return self.projection((1 - gate) * query + gate * states[-1][:, :, 0].mean(1))


class InternVideoTower(VideoTower):
    head: GlobalHead

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        if not 1 <= sizes.global_blocks <= sizes.layers:
            raise ValueError(f"{sizes.global_blocks} global blocks cannot read {sizes.layers} layers")
        stack = Stack.standard(sizes.width, sizes.layers, sizes.activation)
        self.stem = FrameStem(stack, sizes.size, sizes.patch)
        self.layers = nn.ModuleList(Layer(stack) for _ in range(sizes.layers))
        self.head = GlobalHead(stack, sizes)

    def forward(self, x: Tensor, start: int, stop: int, patch_dropout: float = 0.0) -> Tensor:
        """Between stages, features are (B, K, T, 1 + G², W): each layer output that is still to be read."""
        states = self._states([self.stem(x)] if start == 0 else list(x.unbind(1)), start, stop)
        return self.head(states, self.run) if stop == self.end else torch.stack(states, 1)

    def below_head(self, frames: Tensor, orders: Tensor) -> Iterator[Tensor]:
        states = self._states([self.stem(frames)], 0, self.end)
        return (torch.stack([reorder(x, order) for x in states], 1) for order in orders)

    def _states(self, states: list[Tensor], start: int, stop: int) -> list[Tensor]:
        for index in self.layer_range(start, stop):
            x = self.run(self.layers[index], states[-1].flatten(0, 1)).view(states[-1].shape)
            states = [*states, x] if index > self.depth - len(self.head.blocks) else [x]
        return states

    def freeze_below_cut(self) -> None:
        super().freeze_below_cut()
        if self.cut > 0:  # as upstream finetunes: of the head, only the global blocks learn
            for part in (self.head.query, self.head.balance, self.head.projection):
                part.requires_grad_(False)

    def new_modules(self) -> list[nn.Module]:
        """Global blocks that were added to CLIP weights and have not been trained since."""
        blocks: Any = self.head.blocks
        return [block for block in blocks if not block.motion.weight.any()]


def build(architecture: dict[str, Any]) -> TwoTowers:
    sizes = Sizes(**architecture)
    stack = Stack.standard(sizes.text_width, sizes.text_layers, sizes.activation)
    text = CausalText(stack, sizes.vocabulary, sizes.context, sizes.embedding)
    preprocessing, tokenizer = Preprocessing(size=sizes.size), ClipTokenizer(sizes.context)
    return TwoTowers(FAMILY, asdict(sizes), InternVideoTower(sizes), text, preprocessing, tokenizer)


def infer(shapes: Shapes) -> dict[str, Any]:
    blocks = shapes.layers("clip.visual.transformer.dec")
    return {**shapes.openai_video("clip.visual"), **shapes.openai_text("clip"), "global_blocks": blocks}


def is_used(name: str) -> bool:
    """Official files also hold pretraining heads."""
    return name.startswith("clip.") and name != "clip.text_mask_embedding"


_GLOBAL_BLOCK = {
    **tensor_names.OPENAI_LAYER,
    **{
        f"attention.{role}_{kind}": f"attn.in_proj_{kind}"
        for role in ("key", "value")
        for kind in ("weight", "bias")
    },
    "token_norm": "ln_3",
}
RULES = [
    Rule("log_scale", "clip.logit_scale"),
    *tensor_names.openai_text("clip"),
    *tensor_names.openai_stem("clip.visual"),
    *tensor_names.below("video.layers.#", "clip.visual.transformer.resblocks.#", tensor_names.OPENAI_LAYER),
    *tensor_names.below("video.head.blocks.#", "clip.visual.transformer.dec.#", _GLOBAL_BLOCK),
    Rule("video.head.blocks.#.motion", "clip.visual.transformer.dpe.#"),
    tensor_names.with_axes("video.head.query", "clip.visual.transformer.temporal_cls_token", 2),
    Rule("video.head.balance", "clip.visual.transformer.balance"),
    Rule("video.head.projection.norm", "clip.visual_ln_post"),
    tensor_names.bare_matrix("video.head.projection.linear", "clip.visual_proj"),
]
