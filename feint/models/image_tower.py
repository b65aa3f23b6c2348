"""Video towers that run an image model on each frame, and the choice of their head."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from feint.errors import InputError
from feint.models.change_head import ChangeHead, describe
from feint.models.encoder import VideoTextEncoder, reorder
from feint.models.flow_stream import FlowStream
from feint.models.temporal_head import TemporalHead
from feint.models.towers import TwoTowers, VideoTower
from feint.models.views import View, frame_order

CHANGE_HEAD = "change_head"
"""The key of a model's architecture that holds the head's widths."""


class ImageTower(VideoTower):
    """An image model under a `TemporalHead`, or under a `ChangeHead`, which reads its patches too."""

    def frames_and_patches(self, x: Tensor, start: int) -> tuple[Tensor, Tensor]:
        """From the input of stage `start`, (B, T, F) pooled vectors and (B, T, G, G, W) patches."""
        raise NotImplementedError

    def frames_alone(self, x: Tensor, start: int, stop: int) -> Tensor:
        """`forward` under any other head."""
        return super().forward(x, start, stop)

    @property
    def projection(self) -> nn.Module:
        """The image model's own map from a pooled vector to an embedding."""
        return next(self.head.children())

    @property
    def sees_change(self) -> bool:
        return isinstance(self.head, ChangeHead)

    @property
    def views_are_free(self) -> bool:  # type: ignore[override]
        return self.sees_change

    def forward(self, x: Tensor, start: int, stop: int, patch_dropout: float = 0.0) -> Tensor:
        if not self.sees_change or stop <= self.depth:
            return self.frames_alone(x, start, stop)
        if start <= self.depth:
            x = describe(*self.frames_and_patches(x, start))
        return self.head(x) if stop == self.end else x

    def below_head(self, frames: Tensor, orders: Tensor) -> Iterator[Tensor]:
        if not self.sees_change:
            return super().below_head(frames, orders)
        pooled, patches = self.frames_and_patches(frames, 0)
        return (describe(reorder(pooled, order), reorder(patches, order)) for order in orders)

    def views_below_head(self, frames: Tensor, views: Sequence[View]) -> list[Tensor]:
        """The change head reads left and right from the grid alone, so mirroring the grid will do."""
        if not self.sees_change:
            return super().views_below_head(frames, views)
        pooled, patches = self.frames_and_patches(frames, 0)
        orders = [frame_order(view, frames.shape[1]) for view in views]
        return [
            describe(pooled[:, order], patches.flip(3) if view == "mirrored" else patches[:, order])
            for view, order in zip(views, orders, strict=True)
        ]

    def new_modules(self) -> list[nn.Module]:
        added = [module for module in self.head.children() if isinstance(module, TemporalHead)]
        return [self.head.change] if isinstance(self.head, ChangeHead) else list(added)


def use_change_head(model: VideoTextEncoder) -> None:
    """Put a `ChangeHead` in the place of an untrained temporal head. Embeddings stay as they were."""
    model = model.base if isinstance(model, FlowStream) else model
    tower = model.video
    if isinstance(tower, ImageTower) and tower.sees_change:
        return
    heads = [module for module in tower.modules() if isinstance(module, TemporalHead)]
    if not (isinstance(model, TwoTowers) and isinstance(tower, ImageTower) and heads) or any(
        head.widen.weight.any() for head in heads
    ):
        raise InputError(
            "The change head goes on an image-text model, such as SigLIP or CLIP, and this one has learned "
            "a head of its own. To train that, set train.temporal_head to own, or use the recipe xclip-cpu."
        )
    size = model.preprocessing.size
    with torch.no_grad():
        pooled, patches = tower.frames_and_patches(torch.zeros(1, 1, 3, size, size, device=model.device), 0)
    widths = [pooled.shape[-1], patches.shape[-1], heads[0].widen.out_features]
    model.architecture = model.architecture | {CHANGE_HEAD: widths}
    restore_change_head(model)
    tower.head.to(model.device).train(tower.training)


def restore_change_head(model: TwoTowers) -> None:
    """Give a model that was built from its architecture the head that this names, if any."""
    if CHANGE_HEAD in model.architecture:
        tower = model.video
        if not isinstance(tower, ImageTower):
            raise ValueError(f"a {model.family} model has no change head")
        tower.head = ChangeHead(tower.projection, *model.architecture[CHANGE_HEAD])
