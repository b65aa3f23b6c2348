"""The transformer parts that all of feint's own towers are made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 64
MAX_LAYERS = 1000
QUICK = 1.702

Mixer = Callable[[Tensor, Tensor, Tensor, int], Tensor]
"""Projected queries, keys and values, and the number of heads, to the attention's result."""


class _QuickGelu(torch.autograd.Function):
    """The two constants cancel in the derivative, which leaves one pass over memory instead of three."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(scaled := x.mul_(QUICK))
        return functional.silu(scaled).div_(QUICK)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.silu_backward(gradient, *context.saved_tensors)


def quick_gelu(x: Tensor) -> Tensor:
    """x·σ(1.702x) through the fused SiLU kernel. It overwrites `x`, a linear layer's output."""
    if torch.compiler.is_compiling():  # which fuses the plain formula itself
        return x * torch.sigmoid(QUICK * x)
    if x.requires_grad:
        return _QuickGelu.apply(x)
    return functional.silu(x.mul_(QUICK), inplace=True).div_(QUICK)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"quick_gelu": quick_gelu, "gelu": functional.gelu}


@dataclass(frozen=True)
class Stack:
    """The sizes of a stack of layers."""

    width: int
    layers: int
    heads: int
    hidden: int
    activation: str = "quick_gelu"
    eps: float = 1e-5

    def __post_init__(self) -> None:
        if (
            not 1 <= self.layers <= MAX_LAYERS
            or self.width % self.heads
            or self.activation not in ACTIVATIONS
        ):
            raise ValueError(f"no transformer can be built as {self}")

    @classmethod
    def standard(cls, width: int, layers: int, activation: str = "quick_gelu") -> "Stack":
        """CLIP's proportions, which all InternVideo models keep."""
        return cls(width, layers, max(1, width // HEAD_WIDTH), 4 * width, activation)

    def norm(self) -> nn.LayerNorm:
        return nn.LayerNorm(self.width, self.eps)

    def norm_for_products(self) -> nn.LayerNorm:
        return NormForProducts(self.width, self.eps)


def empty(*shape: int) -> nn.Parameter:
    """A parameter that a checkpoint or an initialiser is about to fill."""
    return nn.Parameter(torch.empty(shape))


def is_autocast(x: Tensor) -> bool:
    return x.device.type != "meta" and torch.is_autocast_enabled(x.device.type)


def for_products(x: Tensor) -> Tensor:
    """Cast once what autocast would otherwise cast, and store, for each product that reads it."""
    return x.to(torch.get_autocast_dtype(x.device.type)) if is_autocast(x) else x


class NormForProducts(nn.LayerNorm):
    """A norm whose result only matrix products read.

    Autocast would norm in fp32 and then round. Rounding first moves and stores half the bytes, and the
    statistics are still summed in fp32.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not is_autocast(x):
            return super().forward(x)
        x, weight, bias = map(for_products, (x, self.weight, self.bias))
        with torch.autocast(x.device.type, enabled=False):
            return functional.layer_norm(x, self.normalized_shape, weight, bias, self.eps)


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    heads: int,
    mask: Tensor | None = None,
    causal: bool = False,
) -> Tensor:
    """Fused attention of (B, Q, W) queries over (B, S, W) keys and values."""
    queries, keys, values = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    mixed = functional.scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal)
    return mixed.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    def __init__(self, stack: Stack, bias: bool = True) -> None:
        super().__init__()
        self.heads = stack.heads
        self.query = nn.Linear(stack.width, stack.width, bias)
        self.key = nn.Linear(stack.width, stack.width, bias)
        self.value = nn.Linear(stack.width, stack.width, bias)
        self.out = nn.Linear(stack.width, stack.width)

    def forward(self, queries: Tensor, context: Tensor, mix: Mixer = attend) -> Tensor:
        return self.out(mix(self.query(queries), self.key(context), self.value(context), self.heads))


class PoolingAttention(nn.Module):
    """Attention for one query, which never projects the tokens.

    The key projection is applied, transposed, to the query, and the value projection to the
    weighted mean of the tokens. That costs heads / width of the usual products.
    """

    def __init__(self, width: int, heads: int, out_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_weight = empty(width, width)
        # It shifts all scores alike, which softmax cancels. Upstream's files hold it, so it is kept.
        self.key_bias = nn.Parameter(torch.zeros(width), requires_grad=False)
        self.value_weight = empty(width, width)
        self.value_bias = empty(width)
        self.out = nn.Linear(width, out_width)

    def forward(self, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """A (B, W) query over (B, S, W) keys and values, to (B, out_width)."""
        query = self.query(query).unflatten(-1, (self.heads, -1))
        probes = torch.einsum("bhd,hdw->bhw", query, self.key_weight.unflatten(0, (self.heads, -1)))
        # Tokens come first in both products, so that their gradients need no transposing.
        scores = keys @ (probes / math.sqrt(query.shape[-1])).mT  # (B, S, heads)
        means = scores.mT.softmax(-1) @ values  # (B, heads, W)
        mixed = torch.einsum("bhw,hdw->bhd", means, self.value_weight.unflatten(0, (self.heads, -1)))
        return self.out(mixed.flatten(1) + self.value_bias)


class Mlp(nn.Module):
    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.up = nn.Linear(stack.width, stack.hidden)
        self.activation = ACTIVATIONS[stack.activation]
        self.down = nn.Linear(stack.hidden, stack.width)

    def forward(self, x: Tensor) -> Tensor:
        if self.activation is quick_gelu and is_memory_bound(x) and _is_bare(self.up) and _is_bare(self.down):
            # QuickGELU is a SiLU between two scalings, which cost far less on the weights than on the tokens.
            hidden = functional.linear(x, QUICK * self.up.weight, QUICK * self.up.bias)
            hidden = functional.silu(hidden, inplace=not hidden.requires_grad)
            return functional.linear(hidden, self.down.weight / QUICK, self.down.bias)
        return self.down(self.activation(self.up(x)))


def is_memory_bound(x: Tensor) -> bool:
    """Whether a pass over the tokens is worth avoiding by hand, as on a GPU without compilation."""
    return x.is_cuda and not torch.compiler.is_compiling()


def _is_bare(linear: nn.Module) -> bool:
    """Whether a call would only apply its weights. LoRA adds to them, and ZeRO-3 fetches them in a hook."""
    return type(linear) is nn.Linear and not (linear._forward_pre_hooks or linear._forward_hooks)


class Layer(nn.Module):
    """CLIP's pre-norm transformer layer."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.norm1 = stack.norm_for_products()
        self.attention = Attention(stack)
        self.norm2 = stack.norm_for_products()
        self.mlp = Mlp(stack)

    def forward(self, x: Tensor, last: bool = False, extra: Tensor | None = None) -> Tensor:
        """(B, S, W) tokens to the same.

        Args:
            last: Only the class token will be read, so compute that (B, 1, W) row alone.
            extra: (B, E, W) further tokens that are attended to but have no output.
        """
        rows = 1 if last else x.shape[1]
        context = self.norm1(x if extra is None else torch.cat([x, extra], 1))
        x = x[:, :rows] + self.attention(context[:, :rows].contiguous(), context)
        return x + self.mlp(self.norm2(x))


class Patches(nn.Module):
    """A convolution whose stride is its kernel, as the one matrix product that it is."""

    def __init__(self, patch: int, width: int, bias: bool = False) -> None:
        super().__init__()
        self.patch = patch
        self.weight = empty(width, 3, patch, patch)
        self.bias = empty(width) if bias else None

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, 3, H, W) frames to (B, T, G², width) tokens in row-major order."""
        grid = frames.shape[-1] // self.patch
        side = grid * self.patch
        cut = for_products(frames[..., :side, :side]).unflatten(4, (grid, -1)).unflatten(3, (grid, -1))
        patches = cut.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).flatten(2, 3)
        return functional.linear(patches, self.weight.flatten(1), self.bias)


class FrameStem(nn.Module):
    """CLIP's input stage, applied to each frame: patches, a class token, positions and a norm."""

    def __init__(self, stack: Stack, size: int, patch: int) -> None:
        super().__init__()
        self.patches = Patches(patch, stack.width)
        self.class_token = empty(stack.width)
        self.positions = empty(1 + (size // patch) ** 2, stack.width)
        self.norm = stack.norm()

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, 3, H, W) to (B, T, 1 + G², W)."""
        return self.norm(with_class_token(self.class_token, self.patches(frames)) + self.positions)


def with_class_token(token: Tensor, tokens: Tensor) -> Tensor:
    """Put one (W,) token in front of each sequence of (..., S, W) tokens."""
    return torch.cat([token.expand(*tokens.shape[:-2], 1, -1), tokens.to(token.dtype)], -2)


class Projection(nn.Module):
    """A tower's last step: a norm, then a linear map into the shared space."""

    def __init__(self, width: int, embedding: int, eps: float = 1e-5, bias: bool = False) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, eps)
        self.linear = nn.Linear(width, embedding, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(x))
