"""The processes of a run: how they meet, and how they keep in step and fail together.

A lone process passes through all of this without importing torch.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from feint.config.launcher import launched_part, local_rank
from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.records import Part

COLLECTIVE_TIMEOUT = timedelta(minutes=30)
PATIENCE = timedelta(days=30)
"""For a rank that waits while another prepares data. A rank that dies is noticed at once."""

_control: Any = None
"""While joined, a gloo group for messages between the hosts, which leaves the devices alone."""


def is_joined() -> bool:
    return _control is not None


def is_first() -> bool:
    return launched_part().index == 0


def require_matching_launch(settings: TrainConfig) -> None:
    """Each process finds a mismatch on its own, so none is left waiting."""
    started, wanted = launched_part().count, settings.devices * settings.nodes
    if started > 1 and started != wanted:
        raise InputError(
            f"The launcher started {started} processes, but train.devices × train.nodes is {wanted}. "
            "Start one process for each device, or change those settings."
        )
    if started == 1 and settings.nodes > 1:
        raise InputError(
            f"train.nodes is {settings.nodes}, but this is the only process. Use `feint submit`, "
            "or start one process for each device with srun or torchrun."
        )


@contextmanager
def joined(settings: TrainConfig, address: str | None = None) -> Iterator[None]:
    """Meet the launcher's other processes, if there are any, at `address` or where the launcher says."""
    global _control
    require_matching_launch(settings)
    part = launched_part()
    if is_joined() or (part.count == 1 and address is None):
        yield
        return
    import torch
    from torch import distributed

    from feint.eval.distributed import launcher_address
    from feint.train.distributed.strategy import training_device, uses_gpus

    backend = "nccl" if uses_gpus(settings) else "gloo"
    distributed.init_process_group(
        backend, address or launcher_address(), COLLECTIVE_TIMEOUT, part.count, part.index
    )
    _control = distributed.new_group(backend="gloo", timeout=PATIENCE)
    _export(part)
    try:
        with in_step():
            if (device := training_device(settings)).type == "cuda":
                torch.cuda.set_device(device)
        yield
        with in_step():
            pass
    finally:
        _control = None
    # Not after a failure, when the others may never answer.
    distributed.destroy_process_group()


@contextmanager
def in_step() -> Iterator[None]:
    """All ranks leave the block together, and bad input or a full disk on one stops them all."""
    if not is_joined():
        yield
        return
    try:
        yield
    except (InputError, OSError) as error:
        _exchange(str(error))
        raise
    for problem in filter(None, _exchange(None)):
        raise InputError(problem)


def on_any_rank(flag: bool) -> bool:
    if not is_joined():
        return flag
    import torch

    count = torch.tensor(int(flag))
    torch.distributed.all_reduce(count, group=_control)
    return bool(count)


def _exchange(problem: str | None) -> list[str | None]:
    from torch import distributed

    problems: list[str | None] = [None] * distributed.get_world_size()
    distributed.all_gather_object(problems, problem, group=_control)
    return problems


def _export(part: Part) -> None:
    """Lightning and DeepSpeed read torchrun's variables, which srun does not set."""
    os.environ.update(RANK=str(part.index), WORLD_SIZE=str(part.count), LOCAL_RANK=str(local_rank()))
