"""InternVideo1 and its optimizer, written plainly: the baselines that feint is timed and tested against.

As upstream has it (the default), tensors are sequence-first, attention is unfused, each vision layer
checkpoints its attention and its MLP, and the global blocks project every token. `modern=True`
gives the same model as one would write it today: fused attention and no checkpointing.
Tensor names are upstream's, below `clip.`.
"""

import math
from collections import OrderedDict

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

FROZEN = (
    "visual.conv1",
    "visual.class_embedding",
    "visual.positional_embedding",
    "visual.ln_pre",
    "visual.transformer.temporal_cls_token",
    "visual.transformer.balance",
    "visual_ln_post",
    "visual_proj",
    "positional_embedding",
    "token_embedding",
)


class QuickGelu(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(1.702 * x)


class Attention(nn.Module):
    def __init__(self, width, modern):
        super().__init__()
        self.heads, self.modern = max(1, width // 64), modern
        self.in_proj_weight = nn.Parameter(torch.empty(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.empty(3 * width))
        self.out_proj = nn.Linear(width, width)

    def forward(self, x, context=None, causal=False):
        if context is None:
            projected = functional.linear(x, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        else:
            parts = (x, context, context), self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3)
            projected = map(functional.linear, *parts)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).permute(1, 2, 0, 3) for part in projected)
        if self.modern:
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
        else:
            scores = (q * q.shape[-1] ** -0.5) @ k.mT
            if causal:
                scores = scores + torch.full(scores.shape[-2:], -math.inf, device=x.device).triu(1)
            mixed = scores.softmax(-1) @ v
        return self.out_proj(mixed.permute(2, 0, 1, 3).flatten(2))


class Block(nn.Module):
    def __init__(self, width, modern):
        super().__init__()
        self.attn = Attention(width, modern)
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(OrderedDict(c_fc=up, gelu=QuickGelu(), c_proj=down))

    def forward(self, x, causal=False, checkpointed=False):
        if checkpointed:
            x = x + checkpoint(self.attn, self.ln_1(x), use_reentrant=True)
            return x + checkpoint(self.mlp, self.ln_2(x), use_reentrant=True)
        x = x + self.attn(self.ln_1(x), causal=causal)
        return x + self.mlp(self.ln_2(x))


class GlobalBlock(Block):
    def __init__(self, width, modern):
        super().__init__(width, modern)
        self.ln_3 = nn.LayerNorm(width)

    def forward(self, query, tokens):
        query = query + self.attn(self.ln_1(query), self.ln_3(tokens))
        return query + self.mlp(self.ln_2(query))


class VisionTransformer(nn.Module):
    def __init__(self, sizes, modern):
        super().__init__()
        width, self.modern = sizes.width, modern
        self.resblocks = nn.ModuleList(Block(width, modern) for _ in range(sizes.layers))
        self.temporal_cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.balance = nn.Parameter(torch.empty(width))
        blocks = range(sizes.global_blocks)
        self.dpe = nn.ModuleList(nn.Conv3d(width, width, 3, padding=1, groups=width) for _ in blocks)
        self.dec = nn.ModuleList(GlobalBlock(width, modern) for _ in blocks)

    def forward(self, x, clips):
        length, _, width = x.shape
        grid = math.isqrt(length - 1)
        query = self.temporal_cls_token.repeat(1, clips, 1)
        for index, block in enumerate(self.resblocks, start=len(self.dec) - len(self.resblocks)):
            x = block(x, checkpointed=self.training and not self.modern)
            if index >= 0:
                copy = x.clone().unflatten(1, (clips, -1))  # (1 + G², B, T, W)
                volume = copy[1:].permute(1, 3, 2, 0).reshape(clips, width, -1, grid, grid)
                copy[1:] = copy[1:] + self.dpe[index](volume.clone()).flatten(3).permute(3, 0, 2, 1)
                query = self.dec[index](query, copy.permute(2, 0, 1, 3).flatten(0, 1))
        gate = self.balance.sigmoid()
        return (1 - gate) * query[0] + gate * x[0].unflatten(0, (clips, -1)).mean(1)


class Vision(nn.Module):
    def __init__(self, sizes, modern):
        super().__init__()
        kernel = (1, sizes.patch, sizes.patch)
        self.conv1 = nn.Conv3d(3, sizes.width, kernel, kernel, bias=False)
        self.class_embedding = nn.Parameter(torch.empty(sizes.width))
        self.positional_embedding = nn.Parameter(
            torch.empty(1 + (sizes.size // sizes.patch) ** 2, sizes.width)
        )
        self.ln_pre = nn.LayerNorm(sizes.width)
        self.transformer = VisionTransformer(sizes, modern)

    def forward(self, frames):
        x = self.conv1(frames.transpose(1, 2)).permute(0, 2, 3, 4, 1).flatten(2, 3).flatten(0, 1)
        x = torch.cat([self.class_embedding.expand(len(x), 1, -1), x], 1) + self.positional_embedding
        return self.transformer(self.ln_pre(x).transpose(0, 1), len(frames))


class PlainInternVideo(nn.Module):
    def __init__(self, sizes, modern=False):
        super().__init__()
        self.visual = Vision(sizes, modern)
        self.visual_ln_post = nn.LayerNorm(sizes.width)
        self.visual_proj = nn.Parameter(torch.empty(sizes.width, sizes.embedding))
        self.token_embedding = nn.Embedding(sizes.vocabulary, sizes.text_width)
        self.positional_embedding = nn.Parameter(torch.empty(sizes.context, sizes.text_width))
        layers = nn.ModuleList(Block(sizes.text_width, modern) for _ in range(sizes.text_layers))
        self.transformer = nn.ModuleDict({"resblocks": layers})
        self.ln_final = nn.LayerNorm(sizes.text_width)
        self.text_projection = nn.Parameter(torch.empty(sizes.text_width, sizes.embedding))
        self.logit_scale = nn.Parameter(torch.empty(()))

    def embed_frames(self, frames):
        return self.visual_ln_post(self.visual(frames)) @ self.visual_proj

    def embed_ids(self, ids):
        x = (self.token_embedding(ids) + self.positional_embedding[: ids.shape[1]]).transpose(0, 1)
        for block in self.transformer.resblocks:
            x = block(x, causal=True)
        x = self.ln_final(x.transpose(0, 1))
        return x[torch.arange(len(ids), device=ids.device), ids.argmax(1)] @ self.text_projection

    def freeze_as_upstream(self):
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(not name.startswith(FROZEN))
        return self


def plain_copy(model, modern=False):
    """A PlainInternVideo with the weights of one of feint's."""
    from feint.models import tensor_names
    from feint.models.backbones import internvideo

    plain = PlainInternVideo(internvideo.Sizes(**model.architecture), modern)
    weights = tensor_names.published(model, internvideo.RULES)
    plain.load_state_dict({name.removeprefix("clip."): tensor for name, tensor in weights.items()})
    return plain


class BertAdam(torch.optim.Optimizer):
    """Adam without bias correction, as a Python loop that also clips each tensor's gradient."""

    def __init__(self, model, lr):
        trained = [
            (name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad
        ]
        groups = [
            {
                "params": [p for name, p in trained if ("bias" in name) == is_bias],
                "decay": 0 if is_bias else 0.2,
            }
            for is_bias in (False, True)
        ]
        super().__init__(groups, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                state = self.state[parameter]
                if not state:
                    state.update(mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
                nn.utils.clip_grad_norm_(parameter, 1.0)
                state["mean"].mul_(0.9).add_(parameter.grad, alpha=0.1)
                state["square"].mul_(0.98).addcmul_(parameter.grad, parameter.grad, value=0.02)
                update = state["mean"] / (state["square"].sqrt() + 1e-6)
                if group["decay"]:
                    update += group["decay"] * parameter
                parameter.add_(-(group["lr"] * update))
