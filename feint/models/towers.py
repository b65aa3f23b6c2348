"""Towers that can be cut into a frozen trunk and a trained top, and the encoder made of two."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from feint.config.fields import TrainedLayers
from feint.data.transforms import Preprocessing
from feint.errors import InputError
from feint.files import digest
from feint.models.encoder import TowerName, VideoTextEncoder, reorder, weights_digest
from feint.models.layers import Attention, Mlp, PoolingAttention
from feint.models.tokens import Tokens
from feint.models.views import View, frame_order


class Tower(nn.Module):
    """A stem, a stack of layers and a head: stages 0, 1 to `depth`, and `depth + 1`.

    `forward(x, start, stop)` runs the stages from `start` up to, but not including, `stop`.
    """

    stem: nn.Module
    layers: nn.ModuleList
    head: nn.Module
    cut = 0
    """The first stage that learns."""
    checkpointing = False
    kept: frozenset[nn.Module] = frozenset()
    """Layers that checkpointing spares, since their activations fit."""

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def end(self) -> int:
        return self.depth + 2

    @property
    def split(self) -> int:
        """The top's first stage. A stem's output is larger than its input, so no trunk is only that."""
        return self.cut if self.cut > 1 else 0

    def stages(self) -> list[nn.Module]:
        return [self.stem, *self.layers, self.head]

    def place_cut(self, trained: TrainedLayers, name: str) -> None:
        if isinstance(trained, int) and not 0 <= trained <= self.depth:
            raise InputError(
                f"The {name} tower has {self.depth} layers, so {trained} cannot be trained. "
                f"Choose 0 to {self.depth}, all, head or frozen."
            )
        named = {"all": 0, "head": self.depth + 1, "frozen": self.end}
        self.cut = self.depth + 1 - trained if isinstance(trained, int) else named[trained]
        self.freeze_below_cut()

    def freeze_below_cut(self) -> None:
        for index, stage in enumerate(self.stages()):
            stage.requires_grad_(index >= self.cut)
        for module in self.modules():
            if isinstance(module, PoolingAttention):
                module.key_bias.requires_grad_(False)

    def trunk_tensors(self) -> list[tuple[str, Tensor]]:
        return [item for stage in self.stages()[: self.split] for item in stage.state_dict().items()]

    def adaptable(self) -> list[nn.Module]:
        """The linear layers of attention and MLPs that the forward pass calls."""
        parents = [
            module for module in self.modules() if isinstance(module, Attention | PoolingAttention | Mlp)
        ]
        return [child for parent in parents for child in parent.children()]

    def new_modules(self) -> list[nn.Module]:
        return []

    def layer_range(self, start: int, stop: int) -> range:
        """The indices of the layers among the stages."""
        return range(max(start, 1) - 1, min(stop - 1, self.depth))

    def run(self, module: Callable[..., Tensor], *inputs: Any) -> Tensor:
        if self.checkpointing and torch.is_grad_enabled() and module not in self.kept:
            return checkpoint(module, *inputs, use_reentrant=False, preserve_rng_state=False)
        return module(*inputs)


class VideoTower(Tower):
    frame_count: int | None = None
    """The only number of frames that the weights allow, if there is one."""
    batch_factor = 1
    """How many times the usual pixels make an efficient batch: large patches give few tokens."""
    views_are_free = False
    drops_patches = False
    """Whether the layers' input is one (B, 1 + S, W) sequence, from which patches may be left out."""

    def forward(self, x: Tensor, start: int, stop: int, patch_dropout: float = 0.0) -> Tensor:
        if start == 0:
            x = self.stem(x)
        if patch_dropout and start <= self.depth:
            x = _drop_patches(x, patch_dropout)
        for index in self.layer_range(start, stop):
            x = self.run(self.layers[index], x, index == self.depth - 1)
        return self.head(x) if stop == self.end else x

    def below_head(self, frames: Tensor, orders: Tensor) -> Iterator[Tensor]:
        """The head's input for each order. By default the layers see each frame alone, and so run once."""
        features = self(frames, 0, self.end - 1)
        return (reorder(features, order) for order in orders)

    def views_below_head(self, frames: Tensor, views: Sequence[View]) -> list[Tensor]:
        """The head's input for each view."""
        reordered = [view for view in views if view != "mirrored"]
        orders = torch.tensor([[frame_order(view, frames.shape[1])] * len(frames) for view in reordered])
        features = iter(self.below_head(frames, orders) if reordered else ())
        return [
            self(frames.flip(-1), 0, self.end - 1) if view == "mirrored" else next(features) for view in views
        ]


class JointTower(VideoTower):
    """A tower whose layers attend over all the patches of all frames."""

    drops_patches = True

    def below_head(self, frames: Tensor, orders: Tensor) -> Iterator[Tensor]:
        return (self(reorder(frames, order), 0, self.end - 1) for order in orders)


def _drop_patches(tokens: Tensor, share: float) -> Tensor:
    count = tokens.shape[1] - 1
    noise = torch.rand(len(tokens), count, device=tokens.device)
    kept = 1 + noise.topk(max(1, round(count * (1 - share))), sorted=False).indices
    return torch.cat([tokens[:, :1], tokens.take_along_dim(kept[..., None], 1)], 1)


class TwoTowers(VideoTextEncoder):
    """Every built-in backbone. `family` and `architecture` are all it takes to build it again."""

    video: VideoTower
    text: Tower

    def __init__(
        self,
        family: str,
        architecture: dict[str, Any],
        video: VideoTower,
        text: Tower,
        preprocessing: Preprocessing,
        tokenize: Callable[[Sequence[str]], Tokens],
    ) -> None:
        super().__init__(preprocessing, tokenize)
        self.family, self.architecture = family, architecture
        self.video, self.text = video, text
        self.drops_patches = video.drops_patches

    @property
    def clips_per_batch(self) -> int:
        return self.video.batch_factor * super().clips_per_batch

    def video_trunk(self, frames: Tensor) -> Tensor:
        if self.video.frame_count is not None and frames.shape[1] != 1:
            self._require_frames(frames.shape[1])
        return self.video(self._cast(frames), 0, self.video.split) if self.video.split else frames

    def trunk_views(self, frames: Tensor, views: Sequence[View]) -> list[Tensor]:
        if self.video.split != self.video.end - 1:
            return super().trunk_views(frames, views)
        self._require_frames(frames.shape[1])
        return self.video.views_below_head(self._cast(frames), views)

    @property
    def views_are_free(self) -> bool:
        return self.video.views_are_free and self.video.split == self.video.end - 1

    def video_top(self, features: Tensor) -> Tensor:
        if self.video.split == self.video.end:
            return features
        share = self.patch_dropout if self.training and self.drops_patches else 0.0
        return self.video(self._cast(features), self.video.split, self.video.end, share)

    def text_trunk(self, tokens: Tokens) -> Tensor:
        return self.text(None, 0, self.text.split, tokens) if self.text.split else super().text_trunk(tokens)

    def text_top(self, features: Tensor, tokens: Tokens) -> Tensor:
        if self.text.split == self.text.end:
            return features[:, 0]
        return self.text(self._cast(features), self.text.split, self.text.end, tokens)[:, 0]

    def embed_tokens(self, tokens: Tokens) -> Tensor:
        return self.text(None, 0, self.text.end, tokens)[:, 0]

    def embed_orders(self, frames: Tensor, orders: Tensor) -> Tensor:
        self._require_frames(orders.shape[-1])
        below, end = self.video.below_head(self._cast(frames), orders), self.video.end
        return torch.stack([self.video(features, end - 1, end) for features in below])

    @contextmanager
    def cut_at_heads(self) -> Iterator[None]:
        """Within the block each trunk is all but the head, as suits caching a model that does not learn."""
        cuts = self.video.cut, self.text.cut
        self.video.cut, self.text.cut = self.video.end - 1, self.text.end - 1
        try:
            yield
        finally:
            self.video.cut, self.text.cut = cuts

    def freeze(self, video: TrainedLayers, text: TrainedLayers) -> None:
        self.video.place_cut(video, "video")
        self.text.place_cut(text, "text")

    def has_trunk(self, tower: TowerName) -> bool:
        return getattr(self, tower).split > 0

    def trunk_digest(self, tower: TowerName) -> str:
        module: Tower = getattr(self, tower)
        inputs = asdict(self.preprocessing) if tower == "video" else repr(self.tokenize)
        weights = weights_digest(module.trunk_tensors())
        return digest([self.family, self.architecture, tower, module.split, weights, inputs])

    def adapter_targets(self) -> list[str]:
        new = {inner for module in self._new_modules() for inner in module.modules()}
        called = {*self.video.adaptable(), *self.text.adaptable()} - new
        return [name for name in super().adapter_targets() if self.get_submodule(name) in called]

    def new_modules(self) -> list[str]:
        new = [module for module in self._new_modules() if any(p.requires_grad for p in module.parameters())]
        return [name for name, module in self.named_modules() if module in new]

    def checkpoint_activations(self, enabled: bool) -> None:
        self.video.checkpointing = self.text.checkpointing = enabled

    def set_frames(self, count: int) -> None:
        self._require_frames(count)
        super().set_frames(count)

    def _new_modules(self) -> list[nn.Module]:
        return [*self.video.new_modules(), *self.text.new_modules()]

    def _require_frames(self, count: int) -> None:
        if self.video.frame_count not in (None, count):
            raise InputError(
                f"This {self.family} model has positions for exactly {self.video.frame_count} frames, "
                f"so it cannot take {count}. Leave the number of frames as it is."
            )

    def _cast(self, x: Tensor) -> Tensor:
        """Cached features may be stored in another precision than the weights'."""
        return x.to(next(self.video.parameters()).dtype)
