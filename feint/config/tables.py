"""Settings that say how to read a user's table, where its header and content do not."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from feint.errors import InputError

Unit = Literal["s", "ms", "us", "ns", "min", "h", "frames"]

TEMPLATES = ("{}", "a video of {}", "a clip that shows {}")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which column holds what."""

    video: str | None = None
    """The column of video ids or paths."""
    caption: str | None = None
    """The column of captions, or several joined by commas."""
    label: str | None = None
    """The column of class names."""
    start: str | None = None
    """The column of the clips' start times."""
    end: str | None = None
    """The column of their end times."""
    duration: str | None = None
    """The column of their lengths, in place of an end."""
    times: str | None = None
    """A column that holds start and end in one cell, or a list of such pairs."""
    unit: Unit | None = None
    """The times' unit: s, ms, us, ns, min, h or frames."""
    fps: str | None = None
    """For times in frames: the frames a second, or the column that holds them."""
    split: str | None = None
    """The column that says train, validation or test."""
    counterfactual: str | None = None
    """The column of false captions, or several joined by commas."""
    aspect: str | None = None
    """The column of the questions' categories."""
    group: str | None = None
    """The column that says who was filmed. The tools keep a group on one side of a split."""
    ignore: str | None = None
    """Columns to leave unread, joined by commas."""


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    """How a table is read."""

    columns: Columns = field(default_factory=Columns)
    format: str | None = None
    """A published layout, such as msrvtt or feint6k, where the file leaves doubt; `table` for none."""

    @property
    def flag(self) -> str:
        """How these settings' options begin, for a message that shows one."""
        return "--"

    @property
    def shared_by(self) -> tuple[Path, ...]:
        """Where these settings serve several tables, those tables. Each takes the settings that fit it."""
        return ()


@dataclass(frozen=True, kw_only=True)
class AnnotationConfig(TableConfig):
    """How annotations are read, and how class labels become captions."""

    templates: tuple[str, ...] = TEMPLATES
    """The captions of a clip that has a class label; {} stands for the label's words."""

    def __post_init__(self) -> None:
        if not self.templates or any(template.count("{}") != 1 for template in self.templates):
            raise InputError("templates: each needs one {} for the label, as in 'a robot does {}'.")


AS_FOUND = AnnotationConfig()
