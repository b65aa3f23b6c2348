"""The device that a rank trains on, and the Lightning strategy that joins it to the others."""

import os
import warnings
from typing import Any

import torch
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from feint.config.launcher import launched_part, local_rank
from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.train.distributed.process_group import is_joined


def uses_gpus(settings: TrainConfig) -> bool:
    if settings.accelerator == "cuda" and not torch.cuda.is_available():
        raise InputError("train.accelerator is cuda, but torch finds no GPU. Ask for one, or set it to cpu.")
    return settings.accelerator != "cpu" and torch.cuda.is_available()


def training_device(settings: TrainConfig) -> torch.device:
    if not uses_gpus(settings):
        return torch.device("cpu")
    # With --gpus-per-task, each process sees only its own.
    is_bound = "SLURM_GPUS_PER_TASK" in os.environ and torch.cuda.device_count() == 1
    index = local_rank() if is_joined() and not is_bound else 0
    if index >= torch.cuda.device_count():
        raise InputError(
            f"train.devices is {settings.devices}, but torch finds {torch.cuda.device_count()} GPUs here. "
            "Lower it, or set train.accelerator to cpu."
        )
    return torch.device("cuda", index)


def uses_bf16(settings: TrainConfig, device: torch.device) -> bool:
    if settings.precision == "auto":
        return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return settings.precision == "bf16"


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
