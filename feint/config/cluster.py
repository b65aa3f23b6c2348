"""Settings of a SLURM submission."""

import re
import shlex
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from feint.config.fields import require_at_least
from feint.errors import InputError

_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
# Job scripts derive these from train.devices and train.nodes, or need them for requeueing.
_DERIVED = ("nodes", "ntasks", "ntasks-per-node", "array", "dependency", "signal", "no-requeue", "chdir")

Stage = Literal["prepare", "negatives", "train", "export", "eval"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True, kw_only=True)
class JobConfig:
    """Where one stage's job differs from the others."""

    partition: str | None = None
    """This stage's partition."""
    time: str | None = None
    """This stage's time limit."""
    cpus: int | None = None
    """This stage's cores for each task."""
    memory_gb: int | None = None
    """This stage's memory for each node."""
    options: tuple[str, ...] = ()
    """Further sbatch options for this stage."""


@dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    """Where and for how long `feint submit` runs a recipe. Task and GPU counts follow from `train`."""

    partition: str | None = None
    """The SLURM partition."""
    cpu_partition: str | None = None
    """Another partition for the jobs that need no GPU: prepare and export."""
    account: str | None = None
    """The account to charge."""
    qos: str | None = None
    """The quality of service."""
    gpu_type: str | None = None
    """Ask for this kind of GPU, such as a100."""
    cpus: int | None = None
    """Cores for each task; unset, 8 where GPUs are used and the cluster's default otherwise."""
    memory_gb: int | None = None
    """Memory for each node of a job; the cluster's default if unset."""
    time: str = "04:00:00"
    """The time limit of each job, as SLURM writes it. A job that nears it is requeued and continues."""
    warning_seconds: int = 180
    """How long before the limit a job is told to save. Allow for a step and a checkpoint."""
    max_requeues: int = 20
    """How often a job may requeue itself before it fails."""
    prepare_jobs: int = 1
    """Array tasks that share the preparing of clips."""
    negatives_jobs: int = 1
    """Array tasks that share the writing of negatives."""
    setup: tuple[str, ...] = ()
    """Shell lines that each job runs first, such as `module load cuda`."""
    options: tuple[str, ...] = ()
    """Further sbatch options for every job, each written NAME or NAME=VALUE."""
    prefix: str | None = None
    """Words that stand between srun and Python, such as `apptainer exec --nv feint.sif`."""
    python: str | None = None
    """The Python that the jobs run, such as a container's own; this one if unset."""
    prepare: JobConfig = field(default_factory=JobConfig)
    negatives: JobConfig = field(default_factory=JobConfig)
    train: JobConfig = field(default_factory=JobConfig)
    export: JobConfig = field(default_factory=JobConfig)
    eval: JobConfig = field(default_factory=JobConfig)

    def __post_init__(self) -> None:
        require_at_least(1, self, "cpus", "memory_gb", "prepare_jobs", "negatives_jobs", "warning_seconds")
        require_at_least(0, self, "max_requeues")
        if not _TIME.fullmatch(self.time):
            raise InputError(f"time is {self.time!r}, but must be MINUTES, HH:MM:SS or DAYS-HH:MM:SS.")
        # SLURM may send the warning up to a minute early.
        if 0 < self.seconds <= self.warning_seconds + 60:
            raise InputError(
                f"time is {self.seconds} s, so the warning would come as the job starts. "
                f"Raise it, or lower warning_seconds from {self.warning_seconds}."
            )
        for name in self.extra_options:
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise InputError(f"options holds {name!r}, but each must be a long option: NAME=VALUE.")
            if name in _DERIVED:
                raise InputError(f"options sets {name}, which feint derives from the recipe. Remove it.")
        try:
            shlex.split(self.prefix or "")
        except ValueError as error:
            raise InputError(
                f"prefix is {self.prefix!r}, which cannot be split into words: {error}."
            ) from error
        for stage in STAGES:
            try:
                self.of_stage(stage)
            except InputError as error:
                raise InputError(f"{stage}.{error}") from error

    def of_stage(self, stage: str) -> "ClusterConfig":
        """These settings, with the stage's own in their place."""
        if (own := getattr(self, stage)) == JobConfig():
            return self
        changes: dict[str, Any] = {name: value for name, value in vars(own).items() if value is not None}
        changes |= {"options": self.options + own.options} | dict.fromkeys(STAGES, JobConfig())
        if own.partition:
            changes["cpu_partition"] = None
        return replace(self, **changes)

    @property
    def seconds(self) -> int:
        """The time limit; 0 is none."""
        days, dash, clock = self.time.rpartition("-")
        fields = [int(field) for field in clock.split(":")]
        units = (3600, 60, 1) if dash or len(fields) == 3 else (60, 1)
        return 86400 * int(days or 0) + sum(field * unit for field, unit in zip(fields, units, strict=False))

    @property
    def extra_options(self) -> dict[str, str | bool]:
        parts = (option.removeprefix("--").partition("=") for option in self.options)
        return {name: value if equals else True for name, equals, value in parts}
