"""The head that sees change: what differs between a clip's frames, and which way things moved.

Comparing the frames' patches takes no weights, so it is cached with the frozen layers. What learns is one
linear map, which is as much as a few hundred clips can teach.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from feint.models.encoder import unit

WAVES = 3
"""Cosines over time that describe the path of what moves, whatever the number of frames."""
# The map starts at zero, so it must move much faster than the pretrained weights that share its rate.
CHANGE_GAIN, SUBJECT_GAIN, PATH_GAIN = 20.0, 2.0, 100.0


class ChangeHead(nn.Module):
    """The mean of the frames' embeddings, plus a map of `describe`'s output that starts at zero."""

    def __init__(self, projection: nn.Module, frame_width: int, patch_width: int, embedding: int) -> None:
        """`projection` is the image model's own, from a frame's pooled vector to its embedding."""
        super().__init__()
        self.projection, self.frame_width = projection, frame_width
        self.widths = [patch_width, patch_width, 2 * WAVES]
        self.change = nn.Linear(sum(self.widths), embedding, bias=False)
        nn.init.zeros_(self.change.weight)

    def forward(self, features: Tensor) -> Tensor:
        """`describe`'s output to (B, D)."""
        count = sum(self.widths)
        frames = features[:, :-count].unflatten(1, (-1, self.frame_width))
        change, subject, path = features[:, -count:].split(self.widths, 1)
        scaled = torch.cat([CHANGE_GAIN * change, SUBJECT_GAIN * subject, PATH_GAIN * path], 1)
        return unit(self.projection(frames).mean(1)) + self.change(scaled)


def describe(frames: Tensor, patches: Tensor) -> Tensor:
    """(B, T, F) pooled vectors and (B, T, G, G, W) patches to (B, T * F + 2 * W + 2 * WAVES).

    After the pooled vectors come what changed, which takes the other sign when the clip is reversed; what
    the moving things look like; and their path. All are zero for a still picture, and fade where little
    stays in place, since differences across a cut say nothing about an action.
    """
    side = patches.shape[2]
    tokens = _standardised(patches.flatten(2, 3))  # (B, T, P, W)
    best, in_place = _matches(tokens)
    with torch.autocast(tokens.device.type, enabled=False):
        subject = unit(_pooled(tokens.mean(1), _energy(tokens - tokens.mean(1, keepdim=True)).mean(1) ** 2))
        parts = [_change(tokens, best - in_place, side), subject, _path((1 - best).sum(2) ** 2, side)]
        steadiness = (1 - _energy(tokens[:, -1] - tokens[:, 0]).mean(1, keepdim=True)).relu()
        moves = (tokens != tokens[:, :1]).flatten(1).any(1, keepdim=True)
        return torch.cat([frames.flatten(1).float(), moves * steadiness * torch.cat(parts, 1)], 1)


def _standardised(tokens: Tensor) -> Tensor:
    """Unit vectors, without what all of a clip's patches share and with no channel louder than another."""
    tokens = functional.layer_norm(tokens.float(), tokens.shape[-1:])
    centred = tokens - tokens.mean((1, 2), keepdim=True)
    return unit(centred * (centred.square().mean((1, 2), keepdim=True) + 1e-6).rsqrt())


def _matches(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Twice (B, T, T, P): a patch's cosine with its best match in each frame, and with its own place."""
    best, in_place = [], []
    for frame in tokens.unbind(1):  # all pairs at once would take T times the memory
        cosines = torch.einsum("bpw,btqw->btpq", frame, tokens)
        best.append(cosines.amax(3))
        in_place.append(cosines.diagonal(dim1=2, dim2=3))
    return torch.stack(best, 1).float(), torch.stack(in_place, 1).float()


def _change(tokens: Tensor, displaced: Tensor, side: int) -> Tensor:
    """(B, W): later patches minus earlier ones, pooled in four ways that each favour other patches."""
    first, last = tokens[:, 0], tokens[:, -1]
    difference, steps = last - first, tokens[:, 1:] - tokens[:, :-1]
    changed = _energy(difference)
    around = functional.avg_pool2d(changed.view(-1, 1, side, side), 3, 1, 1, count_include_pad=False)
    ways = [
        _pooled(difference, changed**2),
        # Small objects change more than their surroundings, which an arm or a body does not.
        _pooled(difference, (changed - around.flatten(1)).relu()),
        # Things that are in both frames, at different places.
        _pooled(last, displaced[:, -1, 0]) - _pooled(first, displaced[:, 0, -1]),
        _pooled(steps, _energy(steps) ** 2).sum(1),
    ]
    return unit(unit(torch.stack(ways)).sum(0))


def _path(novelty: Tensor, side: int) -> Tensor:
    """(B, 2 * WAVES): how the centre of what is new in each frame travels, from (B, T, P) novelty."""
    count, device = novelty.shape[1], novelty.device
    line = torch.linspace(-1, 1, side, device=device)
    places = torch.stack(torch.meshgrid(line, line, indexing="ij"), -1).flatten(0, 1)
    centres = _pooled(places, novelty)
    times = (torch.arange(count, device=device) + 0.5) / count
    waves = torch.cos(math.pi * torch.arange(1, WAVES + 1, device=device)[:, None] * times)
    return (4 / count * waves @ (centres - centres.mean(1, keepdim=True))).flatten(1)


def _energy(difference: Tensor) -> Tensor:
    """Of the difference between two unit vectors, one minus their cosine."""
    return difference.square().sum(-1) / 2


def _pooled(values: Tensor, weights: Tensor) -> Tensor:
    """The mean of (..., P, W) values under (..., P) weights; zero where all those are."""
    # Not a sum with 1e-9, which the ONNX exporter would take for zero and drop.
    return (weights[..., None, :] @ values)[..., 0, :] / weights.sum(-1, keepdim=True).clamp(min=1e-9)
