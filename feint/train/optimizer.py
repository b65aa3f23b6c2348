"""AdamW under a warm-up and a cosine, for everything that feint trains."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

MAX_GRADIENT_NORM = 1.0


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at a step counted from 0. No step is wasted at a rate of zero."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / max(1, steps - rising))) / 2


def scheduled_adamw(
    rates: Iterable[tuple[nn.Parameter, float]],
    steps: int,
    warmup: float,
    weight_decay: float,
    adamw: Callable[..., torch.optim.Optimizer] | None = None,
) -> Any:
    """What Lightning's `configure_optimizers` returns, for parameters paired with their peak rates."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter, rate in rates:
        # ZeRO-3 empties a parameter and keeps its shape aside.
        is_matrix = len(getattr(parameter, "ds_shape", parameter.shape)) > 1
        groups.setdefault((rate, weight_decay if is_matrix else 0.0), []).append(parameter)
    listed = [
        {"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()
    ]
    moments: dict[str, Any] = {"betas": (0.9, 0.98), "eps": 1e-6}
    optimizer = adamw(listed, **moments) if adamw else torch.optim.AdamW(listed, fused=True, **moments)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps, warmup))
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
