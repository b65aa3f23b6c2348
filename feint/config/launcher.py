"""What torchrun or srun tells a process about its place among the others."""

import os

from feint.records import WHOLE, Part

BINDINGS = ("SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND")
"""Under any of these, srun may show each task only its own GPU."""


def launched_part() -> Part:
    """This process's rank, and how many the launcher started."""
    if "WORLD_SIZE" in os.environ and "RANK" in os.environ:
        return Part(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    # SLURM_NTASKS is also set in a batch script's single process; only srun sets the step's count.
    if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        return Part(int(os.environ["SLURM_PROCID"]), tasks)
    return WHOLE


def local_rank() -> int:
    """This process's number on its own machine."""
    return int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
