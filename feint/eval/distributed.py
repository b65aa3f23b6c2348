"""Sharing an evaluation among the processes that torchrun or srun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from torch import distributed

from feint.config.launcher import launched_part
from feint.errors import InputError
from feint.records import WHOLE, Part

Key = TypeVar("Key")
Value = TypeVar("Value")

# A rank with little to do waits this long for one with much.
PATIENCE = timedelta(hours=12)


@contextmanager
def launched_ranks() -> Iterator[Part]:
    """Join the launcher's other processes, if there are any, and yield this one's part."""
    part = launched_part()
    if part.count == 1:
        yield WHOLE
        return
    distributed.init_process_group(
        "gloo", launcher_address(), PATIENCE, world_size=part.count, rank=part.index
    )
    try:
        yield part
    finally:
        distributed.destroy_process_group()


def launcher_address() -> str:
    """Where the launcher's processes meet."""
    if "RANK" in os.environ and "MASTER_PORT" in os.environ:
        return "env://"
    if "SLURM_STEP_NODELIST" not in os.environ:
        raise InputError("RANK and WORLD_SIZE are set, but not MASTER_PORT. Use torchrun, or unset them.")
    from lightning_fabric.plugins.environments import SLURMEnvironment

    slurm = SLURMEnvironment(auto_requeue=False)
    first_node = slurm.resolve_root_node_address(os.environ["SLURM_STEP_NODELIST"])
    return f"tcp://{os.environ.get('MASTER_ADDR', first_node)}:{slurm.main_port}"


def merged(mine: dict[Key, Value], part: Part) -> dict[Key, Value]:
    """The entries of all ranks, on every rank."""
    if part.count == 1:
        return mine
    pieces: list[Any] = [None] * part.count
    distributed.all_gather_object(pieces, mine)
    return {key: value for piece in pieces for key, value in piece.items()}
