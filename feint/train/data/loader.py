"""Worker processes that read ahead of the device."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader

from feint.config.train import TrainConfig
from feint.data.video.workers import available_cores
from feint.train.distributed.signals import outlast_stop_signals

MAX_DEFAULT_WORKERS = 8


def loader(items: Any, keys: Sequence[Any], settings: TrainConfig, device: torch.device) -> DataLoader[Any]:
    """`items[key]` for each key, in order."""
    workers = worker_count(settings, on_gpu := device.type == "cuda")
    return DataLoader(
        items,
        batch_size=None,
        sampler=keys,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # others import torch again in each
        pin_memory=on_gpu,
        worker_init_fn=outlast_stop_signals,
    )


def worker_count(settings: TrainConfig, on_gpu: bool) -> int:
    if settings.workers is not None:
        return settings.workers
    cores = available_cores() // settings.devices
    # srun may have given this task cores of its own, or left all the node's to all tasks.
    if os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        allotted = int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) // settings.devices
        cores = min(available_cores(), int(os.environ.get("SLURM_CPUS_PER_TASK", allotted or cores)))
    return max(1, min(MAX_DEFAULT_WORKERS, cores - 1)) if on_gpu else 0
