"""AdamW under a warm-up and a cosine, for everything that feint trains."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from feint.train.checkpoint.checkpoints import MOMENTS

MAX_GRADIENT_NORM = 1.0


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at a step counted from 0. No step is wasted at a rate of zero."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / max(1, steps - rising))) / 2


def whole_shape(parameter: torch.Tensor) -> torch.Size:
    """ZeRO-3 empties a parameter and keeps its shape aside."""
    return getattr(parameter, "ds_shape", parameter.shape)


def scheduled_adamw(
    rates: Iterable[tuple[nn.Parameter, float]],
    steps: int,
    warmup: float,
    weight_decay: float,
    done: int = 0,
) -> Any:
    """What Lightning's `configure_optimizers` returns, for parameters paired with their peak rates.

    Args:
        done: The steps that were taken before a restart.
    """
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter, rate in rates:
        is_matrix = len(whole_shape(parameter)) > 1
        groups.setdefault((rate, weight_decay if is_matrix else 0.0), []).append(parameter)
    listed = [
        {"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()
    ]
    optimizer = torch.optim.AdamW(listed, betas=(0.9, 0.98), eps=1e-6, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate_factor(done + step, steps, warmup)
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def start_adamw(optimizer: torch.optim.Optimizer, parameters: Iterable[torch.Tensor], step: int) -> None:
    """Give the optimizer the state of `step` steps, with moments of zero for the caller to fill."""
    for parameter in parameters:
        count = torch.tensor(float(step), device=parameter.device)
        optimizer.state[parameter] = {
            "step": count,
            **{name: torch.zeros_like(parameter) for name in MOMENTS},
        }
