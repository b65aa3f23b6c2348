"""Settings of a negative corpus."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class NegativesConfig:
    """How hard-negative captions are written."""

    generator: str = "mask"
    """mask, chat, or the import path of a NegativeGenerator."""
    count: int = 10
    """Negatives for each caption, at most."""
