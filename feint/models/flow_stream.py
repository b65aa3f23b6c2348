"""Optical flow as a second stream of any video-text model."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from feint.config.fields import TrainedLayers
from feint.data.flow import resize_flow, visible_flow
from feint.data.transforms import Preprocessing
from feint.errors import InputError
from feint.files import digest
from feint.models.encoder import Tokens, TowerName, VideoTextEncoder, reorder, unit
from feint.models.initialisation import seeded

FLOW_SIDE = 96
FIELDS = (7, 2, 16, 16)
"""What the branch reads of a clip, whatever its number of frames: steps, x and y, height, width."""
WIDTH = 64


class FlowBranch(nn.Module):
    """From (B, *FIELDS) flow to a (B, D) correction that starts at zero."""

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.spatial = nn.Sequential(
            nn.Conv2d(2, WIDTH // 2, 3, 2, 1), nn.GELU(), nn.Conv2d(WIDTH // 2, WIDTH, 3, 2, 1), nn.GELU()
        )
        pooled = 2 * WIDTH * FIELDS[0]
        self.temporal = nn.Sequential(nn.LayerNorm(pooled), nn.Linear(pooled, 4 * WIDTH), nn.GELU())
        self.out = nn.Linear(4 * WIDTH, embedding, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, fields: Tensor) -> Tensor:
        maps = self.spatial(fields.flatten(0, 1).to(self.out.weight.dtype)).flatten(2)
        pooled = torch.cat([maps.mean(2), maps.amax(2)], 1).reshape(len(fields), -1)
        return self.out(self.temporal(pooled)) / math.sqrt(4 * WIDTH)


class FlowStream(VideoTextEncoder):
    """Adds to `base`'s clip embedding what a small network makes of the flow between its frames.

    Untrained, it embeds exactly as `base` does. The branch learns however much of `base` is frozen.
    """

    def __init__(self, base: VideoTextEncoder, embedding: int | None = None) -> None:
        """`embedding` is the width of `base`'s vectors, for a base that has no weights yet."""
        nn.Module.__init__(self)  # the temperature, tokenizer and preprocessing stay those of `base`
        if isinstance(base, FlowStream):
            raise InputError("This model has a flow stream already. Leave out `flow:`.")
        self.base = base
        self.drops_patches, self.trained_on = base.drops_patches, base.trained_on
        self.classes = base.classes
        with seeded():
            self.flow = FlowBranch(embedding or base.encode_text([""]).shape[1])

    video: Any = property(lambda self: self.base.video)
    text: Any = property(lambda self: self.base.text)
    log_scale: Any = property(lambda self: self.base.log_scale)
    tokenize: Callable[[Sequence[str]], Tokens] = property(lambda self: self.base.tokenize)  # type: ignore[assignment]
    preprocessing: Any = property(
        lambda self: self.base.preprocessing, lambda self, value: setattr(self.base, "preprocessing", value)
    )
    patch_dropout: Any = property(
        lambda self: self.base.patch_dropout, lambda self, value: setattr(self.base, "patch_dropout", value)
    )

    def video_trunk(self, frames: Tensor) -> Tensor:
        """The base's features, with the flow in further rows, so that one cached tensor holds both."""
        return append_fields(self.base.video_trunk(frames), clip_fields(frames, self.preprocessing))

    def video_top(self, features: Tensor) -> Tensor:
        rows = _rows(features)
        fields = features[:, -rows:].flatten(1)[:, : math.prod(FIELDS)].unflatten(1, FIELDS)
        return self._joined(self.base.video_top(features[:, :-rows]), fields)

    def embed_orders(self, frames: Tensor, orders: Tensor) -> Tensor:
        embeddings = self.base.embed_orders(frames, orders)
        fields = [clip_fields(reorder(frames, order), self.preprocessing) for order in orders]
        return torch.stack([self._joined(*pair) for pair in zip(embeddings, fields, strict=True)])

    def _joined(self, embeddings: Tensor, fields: Tensor) -> Tensor:
        return unit(embeddings) + self.flow(fields)

    def text_trunk(self, tokens: Tokens) -> Tensor:
        return self.base.text_trunk(tokens)

    def text_top(self, features: Tensor, tokens: Tokens) -> Tensor:
        return self.base.text_top(features, tokens)

    def embed_tokens(self, tokens: Tokens) -> Tensor:
        return self.base.embed_tokens(tokens)

    def freeze(self, video: TrainedLayers, text: TrainedLayers) -> None:
        self.base.freeze(video, text)

    def has_trunk(self, tower: TowerName) -> bool:
        return self.base.has_trunk(tower)

    def trunk_digest(self, tower: TowerName) -> str:
        own = self.base.trunk_digest(tower)
        return digest([own, "flow", FLOW_SIDE, FIELDS]) if tower == "video" else own

    def adapter_targets(self) -> list[str]:
        return [f"base.{name}" for name in self.base.adapter_targets()]

    def new_modules(self) -> list[str]:
        """The heads are listed too, since they are not where training looks for them."""
        heads = [name for name, _ in self.base.named_modules() if name in ("video.head", "text.head")]
        return ["flow", *(f"base.{name}" for name in [*heads, *self.base.new_modules()])]

    def checkpoint_activations(self, enabled: bool) -> None:
        self.base.checkpoint_activations(enabled)

    def set_frames(self, count: int) -> None:
        self.base.set_frames(count)


def clip_fields(frames: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Normalised (B, T, 3, H, W) frames to (B, *FIELDS) flow. Camera motion stays: captions speak of it."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        raise InputError(
            "A flow stream runs OpenCV, which an exported graph cannot hold. Export a model folder."
        )
    # As a decorator this would import the compiler, a second's work, for every model that feint loads.
    return torch.compiler.disable(_clip_fields)(frames, preprocessing)


@torch.no_grad()
def _clip_fields(frames: Tensor, preprocessing: Preprocessing) -> Tensor:
    fields = torch.zeros(len(frames), *FIELDS)
    mean, std = torch.tensor([preprocessing.mean, preprocessing.std], device=frames.device)[..., None, None]
    side = min(FLOW_SIDE, frames.shape[-1])
    for number, clip in enumerate(frames if frames.shape[1] > 1 else []):
        pixels = functional.interpolate(clip.float() * std + mean, side, mode="bilinear", antialias=True)
        pictures = (255 * pixels).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        flow = resize_flow(visible_flow(pictures), FIELDS[2:]) * len(clip) / (FIELDS[0] + 1)
        steps = functional.adaptive_avg_pool1d(flow.flatten(1).T, FIELDS[0]).T
        fields[number] = torch.asinh(4 * steps).view(FIELDS)
    return fields.to(frames.device)


def append_fields(features: Tensor, fields: Tensor) -> Tensor:
    """(B, N, ...) features with the (B, *FIELDS) flow as further rows, the last padded with zeros."""
    rows = features.new_zeros(len(features), _rows(features), *features.shape[2:])
    rows.view(len(rows), -1)[:, : math.prod(FIELDS)] = fields.flatten(1)
    return torch.cat([features, rows], 1)


def _rows(features: Tensor) -> int:
    return math.ceil(math.prod(FIELDS) / math.prod(features.shape[2:]))
