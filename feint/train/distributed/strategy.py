"""The device that a rank trains on, and the Lightning strategy that joins it to the others."""

import os
import warnings
from typing import Any

import torch
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from feint.config.launcher import BINDINGS, launched_part
from feint.config.train import TrainConfig
from feint.device import card_count, local_device
from feint.distributed import is_joined
from feint.errors import InputError


def training_device(settings: TrainConfig) -> torch.device:
    """Unlike other stages' ranks, training's cannot share a card."""
    is_bound = card_count() == 1 and any(os.environ.get(name) for name in BINDINGS) and is_joined()
    if 0 < card_count() < settings.devices and not is_bound:
        raise InputError(
            f"train.devices is {settings.devices}, but torch finds {card_count()} GPUs here. "
            "Lower it, or set train.accelerator to cpu."
        )
    return local_device()


def trainer_options(settings: TrainConfig) -> dict[str, Any]:
    """The ranks have met already, so Lightning is told the result and left to launch or detect nothing."""
    device = training_device(settings)
    if not is_joined():
        strategy = SingleDeviceStrategy(device)
        return {"accelerator": device.type, "strategy": strategy, "plugins": [LightningEnvironment()]}
    # Only the entry at the local rank is read.
    ranks: dict[str, Any] = {
        "parallel_devices": [device] * launched_part().count,
        "cluster_environment": TorchElasticEnvironment(),
    }
    if settings.strategy == "ddp":
        warnings.filterwarnings("ignore", "Grad strides do not match")  # on an axis of length one
        return {"strategy": DDPStrategy(**ranks, broadcast_buffers=False, gradient_as_bucket_view=True)}
    from feint.train.zero import ZeroStrategy

    return {"strategy": ZeroStrategy(settings, **ranks)}
