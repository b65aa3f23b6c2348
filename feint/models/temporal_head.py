"""The head that turns an image model into a video model."""

import math

import torch
from torch import Tensor, nn

from feint.models.layers import Layer, Stack

WIDTH = 256
FREQUENCIES = 8


class TemporalHead(nn.Module):
    """The mean of the frames' embeddings, plus a correction that sees their order and starts at zero.

    Time runs from 0 to 1 over the clip, so the same weights serve any number of frames.
    """

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(embedding)
        self.narrow = nn.Linear(embedding, WIDTH)
        self.time = nn.Linear(FREQUENCIES, WIDTH, bias=False)
        self.layer = Layer(Stack.standard(WIDTH, 1, "gelu"))
        self.widen = nn.Linear(WIDTH, embedding)
        nn.init.zeros_(self.widen.weight)
        nn.init.zeros_(self.widen.bias)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, D) to (B, D)."""
        count = frames.shape[1]
        times = (torch.arange(count, device=frames.device) + 0.5) / count
        waves = torch.cos(math.pi * times[:, None] * torch.arange(1, FREQUENCIES + 1, device=frames.device))
        tokens = self.narrow(self.norm(frames)) + self.time(waves.to(frames.dtype))
        return frames.mean(1) + self.widen(self.layer(tokens).mean(1))
