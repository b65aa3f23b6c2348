"""Copies of a model that cost no memory."""

import copy
from typing import Any

from torch import nn

from feint.models.encoder import VideoTextEncoder


def sharing_copy(model: VideoTextEncoder) -> VideoTextEncoder:
    """A model of its own whose parameters view this one's, so clone a parameter before writing to it."""
    shared: dict[int, Any] = {id(p): nn.Parameter(p.data, p.requires_grad) for p in model.parameters()}
    return copy.deepcopy(model, shared | {id(model.tokenize): model.tokenize})
