"""Settings that say how to read a user's table, where its header and content do not."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from feint.errors import InputError

Unit = Literal["s", "ms", "us", "ns", "min", "h", "frames"]

MAX_UNREADABLE = 0.05
TEMPLATES = ("{}", "a video of {}", "a clip that shows {}")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which column holds what."""

    video: str | None = None
    """The column of video ids or paths. In a table without a header, columns go by number, from 1."""
    caption: str | None = None
    """The column of captions, or several joined by commas."""
    label: str | None = None
    """The column of class names."""
    start: str | None = None
    """The column of the clips' start times."""
    end: str | None = None
    """The column of their end times."""
    duration: str | None = None
    """The column of their lengths, or one length in seconds, in place of an end."""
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

    def given(self) -> dict[str, str]:
        """The roles that are set, each with the name of its column."""
        return {role: name for role, name in vars(self).items() if name and role not in ("unit", "ignore")}

    def ignored(self, find: Callable[[str], str | None]) -> list[str]:
        """The headers that `find` gives for the ignored names."""
        names = [self.ignore, *self.ignore.split(",")] if self.ignore else []
        return [header for name in names if (header := find(name.strip())) is not None]


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    """How a table is read."""

    columns: Columns = field(default_factory=Columns)
    format: str | None = None
    """A published layout, such as msrvtt or feint6k, where the file leaves doubt; `table` for none."""

    @property
    def inherited(self) -> Columns:
        """The settings of another table, whose names of columns hold for this one wherever it has them."""
        return Columns()

    @property
    def max_bad_share(self) -> float:
        return MAX_UNREADABLE

    def at_fps(self, fps: float | None) -> "TableConfig":
        """For a command with a frame rate of its own, which then holds for times in frames too."""
        return replace(
            self, columns=replace(self.columns, fps=self.columns.fps or (str(fps) if fps else None))
        )

    def flag(self, key: str) -> str:
        return "--format" if key == "format" else f"--columns.{key}"

    def option(self, key: str, value: str | None = None) -> str:
        """An option as a user would type it, for a message."""
        if value is None:
            return self.flag(key)
        return f"{self.flag(key)}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"

    def ignoring(self, headers: Iterable[str]) -> str:
        earlier = [self.columns.ignore] if self.columns.ignore else []
        return self.option("ignore", ",".join([*earlier, *(h.replace(",", " ") for h in headers)]))


@dataclass(frozen=True, kw_only=True)
class AnnotationConfig(TableConfig):
    """How annotations are read, and how class labels become captions."""

    templates: tuple[str, ...] = TEMPLATES
    """The captions of a clip that has a class label; {} stands for the label's words."""

    def __post_init__(self) -> None:
        if not self.templates or any(template.count("{}") != 1 for template in self.templates):
            raise InputError("templates: each needs one {} for the label, as in 'a robot does {}'.")

    def for_table(self, path: Path) -> "AnnotationConfig":
        """The settings for one of the tables that these serve."""
        return self


@dataclass(frozen=True, kw_only=True)
class CompanionConfig(AnnotationConfig):
    """For a test set or a list of ids, which comes with another table and may have its columns."""

    beside: Columns
    test_set: str | None = None

    @property
    def inherited(self) -> Columns:
        return self.beside

    def flag(self, key: str) -> str:
        if self.test_set is None:
            return super().flag(key)
        return (
            f"--data.test_format.{self.test_set}"
            if key == "format"
            else f"--data.test_columns.{self.test_set}.{key}"
        )


AS_FOUND = AnnotationConfig()
PLAIN_TABLE = TableConfig()
