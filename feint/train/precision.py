"""The precision of a step's products, and the loss scale that fp16 needs."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from feint.config.train import TrainConfig
from feint.device import compute_dtype
from feint.train.optimizer import MAX_GRADIENT_NORM

FIRST_LOSS_SCALE = 1024.0
"""Large enough for the tokens' gradients, and small enough that a short run loses no step to overflow."""
SMALLEST_LOSS_SCALE = 2.0**-6

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def training_dtype(settings: TrainConfig) -> torch.dtype:
    return compute_dtype("gpu") if settings.precision == "auto" else _DTYPES[settings.precision]


def clip_scaled(parameters: Iterable[nn.Parameter], optimizer: Any, loss_scale: Tensor) -> Tensor:
    """The true norm of scaled gradients. Fused AdamW is left to unscale and clip them, or to skip its step.

    Those are the two attributes through which torch's GradScaler drives it, with no wait for the device.
    """
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norm = nn.utils.get_total_norm(gradients) / loss_scale
    optimizer.grad_scale = loss_scale * (norm / MAX_GRADIENT_NORM).clamp(min=1)
    optimizer.found_inf = (~norm.isfinite()).float()
    return norm
