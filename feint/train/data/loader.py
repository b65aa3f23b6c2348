"""Worker processes that read ahead of the device."""

import os
import pickle
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from feint.config.train import TrainConfig
from feint.data.video.workers import available_cores
from feint.train.distributed.signals import outlast_stop_signals

MAX_DEFAULT_WORKERS = 8
BATCHES_PER_WORKER = 3
"""Two that wait, and one in the making."""
SHARED_MEMORY = Path("/dev/shm")


def loader(items: Any, keys: Sequence[Any], settings: TrainConfig, device: torch.device) -> DataLoader[Any]:
    """`items[key]` for each key, in order."""
    workers = worker_count(settings, on_gpu := device.type == "cuda")
    queued = settings.devices * workers * BATCHES_PER_WORKER
    return DataLoader(
        items,
        batch_size=None,
        sampler=keys,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # others import torch again in each
        collate_fn=_ByValue
        if workers and keys and not _fits_shared_memory(items[keys[0]], queued)
        else _as_it_is,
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


def _fits_shared_memory(item: Any, count: int) -> bool:
    """Docker gives 64 MB by default. Half is left to NCCL and to other programs."""
    size = sum(leaf.nbytes for leaf in tree_leaves(item) if torch.is_tensor(leaf))
    return not SHARED_MEMORY.is_dir() or count * size < shutil.disk_usage(SHARED_MEMORY).free / 2


def _as_it_is(item: Any) -> Any:
    return item


class _ByValue:
    """An item that leaves its worker through the pipe, and arrives as itself."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(self.item),)
