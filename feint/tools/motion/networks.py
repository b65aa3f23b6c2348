"""Networks that classify one snippet. They differ in where time enters."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from feint.data.flow import subtract_mean_flow
from feint.data.transforms import Preprocessing
from feint.errors import InputError
from feint.tools.backbone import timm_network
from feint.tools.motion.snippets import FIELDS

LATE_FUSION_WIDTH = 512
RHYTHMS = 4


class Stream(nn.Module):
    """A timm network and a linear classifier, from (B, T, C, S, S) snippets to (B, classes) logits."""

    reads = "frames"
    channels = 3
    rate_factor = 1.0

    def __init__(self, backbone: str, classes: int, pretrained: bool) -> None:
        super().__init__()
        # timm repeats a pretrained first kernel across added channels, and scales it to match.
        self.body = _convolutional(backbone, self.channels, pretrained)
        published = self.body.pretrained_cfg
        self.preprocessing = Preprocessing(mean=published["mean"], std=published["std"])
        self.head: nn.Module = nn.Linear(self.body.head_hidden_size, classes)

    def forward(self, snippets: Tensor) -> Tensor:
        return self.head(self.features(snippets))

    def features(self, snippets: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, stacks: Tensor) -> Tensor:
        """(N, T, C, S, S) to (N, D), with the T steps as channels."""
        return self.body(stacks.flatten(1, 2).contiguous(memory_format=torch.channels_last))


class SingleFrame(Stream):
    """Sees no motion at all."""

    def features(self, snippets: Tensor) -> Tensor:
        shown = int(torch.randint(FIELDS + 1, ())) if self.training else FIELDS // 2
        return self.encode(self.preprocessing.normalise(snippets[:, shown, None]))


class Appearance(SingleFrame):
    """The RGB stream of two. Only its classifier learns: its authors found that to be as good."""

    rate_factor = 10.0

    def __init__(self, backbone: str, classes: int, pretrained: bool) -> None:
        super().__init__(backbone, classes, pretrained)
        self.body.requires_grad_(False)


class StackedFlow(Stream):
    """Ten fields as twenty channels: x1, y1, x2, y2 and so on."""

    reads = "flow"
    channels = 2 * FIELDS
    subtract_mean = True

    def __init__(self, backbone: str, classes: int, pretrained: bool) -> None:
        super().__init__(backbone, classes, pretrained)
        # A kernel that is merely repeated sums x with y over all ten fields, in which a wave cancels
        # itself. So each filter keeps its shape, and gets a direction and a rhythm of its own.
        weight = next(layer for layer in self.body.modules() if isinstance(layer, nn.Conv2d)).weight.data
        times = math.pi * (torch.arange(FIELDS) + 0.5) / FIELDS
        rhythms = torch.cos(torch.randint(RHYTHMS, (len(weight), 1)) * times)
        mix = (rhythms[:, :, None] * torch.randn(len(weight), 1, 2)).flatten(1)
        shapes = weight[:, 0] / weight[:, 0].norm(dim=(1, 2), keepdim=True).clamp(min=1e-6)
        weight.copy_(functional.normalize(mix)[..., None, None] * shapes[:, None])

    def features(self, snippets: Tensor) -> Tensor:
        # asinh keeps a fraction of a pixel visible beside a leap of twenty.
        return self.encode(
            torch.asinh(2 * (subtract_mean_flow(snippets) if self.subtract_mean else snippets))
        )


class EarlyFusion(Stream):
    """The first convolution spans ten frames."""

    channels = 3 * FIELDS

    def features(self, snippets: Tensor) -> Tensor:
        return self.encode(self.preprocessing.normalise(snippets[:, :FIELDS]))


class LateFusion(Stream):
    """One tower reads the first frame and the last; a hidden layer compares them, in order."""

    def __init__(self, backbone: str, classes: int, pretrained: bool) -> None:
        super().__init__(backbone, classes, pretrained)
        joined = nn.Linear(2 * self.body.head_hidden_size, LATE_FUSION_WIDTH)
        self.head = nn.Sequential(joined, nn.ReLU(), nn.Linear(LATE_FUSION_WIDTH, classes))

    def features(self, snippets: Tensor) -> Tensor:
        ends = self.preprocessing.normalise(snippets[:, [0, -1]])
        return self.encode(ends.flatten(0, 1)[:, None]).reshape(len(snippets), -1)


class SlowFusion(Stream):
    """Ten frames become four steps in the first convolution, then two, then one."""

    channels = 3 * 4

    def __init__(self, backbone: str, classes: int, pretrained: bool) -> None:
        super().__init__(backbone, classes, pretrained)
        stages = [self.body.feature_info[number] for number in range(2)]
        self.joins = nn.ModuleList(_JoinPairs(stage["num_chs"]) for stage in stages)
        for stage, join in zip(stages, self.joins, strict=True):
            self.body.get_submodule(stage["module"]).register_forward_hook(
                lambda _, __, out, join=join: join(out)
            )

    def features(self, snippets: Tensor) -> Tensor:
        frames = self.preprocessing.normalise(snippets[:, :FIELDS])
        return self.encode(frames.unfold(1, 4, 2).movedim(-1, 2).flatten(0, 1))


class _JoinPairs(nn.Conv2d):
    """A convolution over time, of extent and stride two. It starts as the mean, which suits later layers."""

    def __init__(self, channels: int) -> None:
        super().__init__(2 * channels, channels, 1, bias=False)
        self.weight.data = torch.eye(channels).repeat(1, 2)[..., None, None] / 2

    def forward(self, steps: Tensor) -> Tensor:
        return super().forward(torch.cat([steps[0::2], steps[1::2]], dim=1))


STREAMS: dict[str, dict[str, type[Stream]]] = {
    "single-frame": {"single-frame": SingleFrame},
    "early": {"early": EarlyFusion},
    "late": {"late": LateFusion},
    "slow": {"slow": SlowFusion},
    "two-stream": {"rgb": Appearance, "flow": StackedFlow},
}


def check_backbone(name: str) -> None:
    """Stop before any long work unless `name` is a timm network that takes frames of any size."""
    _convolutional(name, 3, pretrained=False)


def _convolutional(name: str, channels: int, pretrained: bool) -> Any:
    body = timm_network(name, pretrained, in_chans=channels)
    if body.pretrained_cfg.get("fixed_input_size"):
        raise InputError(
            f"{name} takes pictures of one size only. Name a convolutional one, such as resnet18.a1_in1k."
        )
    return body.to(memory_format=torch.channels_last)
