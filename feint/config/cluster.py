"""Settings of a SLURM submission."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    """Where and for how long `feint submit` runs a recipe."""

    partition: str | None = None
    """The SLURM partition."""
