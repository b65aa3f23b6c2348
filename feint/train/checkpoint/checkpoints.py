"""A run's checkpoints on disk. Nothing here imports torch, so a finished run says so at once.

checkpoints/start/          the starting model, stored once
checkpoints/trained_on.npy  hashes of the videos that the run trains on
checkpoints/step-000200/    trained.safetensors, the optimizer's moments, progress.json
checkpoints/without-negatives/  the run's baseline: a run of its own, but for the starting model
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from feint.config.fields import convert
from feint.errors import InputError
from feint.files import PARTIAL_SUFFIX, atomic, read_json, remove, write_json

FORMAT_VERSION = 1
WEIGHTS = "trained.safetensors"
MOMENTS = {"exp_avg": "first_moment.safetensors", "exp_avg_sq": "second_moment.safetensors"}
"""AdamW's state, by torch's name for it."""
PROGRESS = "progress.json"
TRAINED_ON = "trained_on.npy"
BASELINE = "without-negatives"
REPLACEMENT = ".replacement"
"""Below a run's folder: where the run that is to replace it is built."""


def home_of(run: Path) -> Path:
    """The folder that the user knows a run by."""
    return run.parent if run.name == REPLACEMENT else run


@dataclass
class Progress:
    """Where a run stands, and what it must remember across restarts."""

    recipe: dict[str, Any]
    clips: str
    """A digest of the clips that are trained on and held out."""
    steps: int
    run_id: str
    step: int = 0
    world_size: int = 1
    resumed_from_step: int = 0
    first_grad_norm: float | None = None
    step_flops: float | None = None
    """The arithmetic of the first step, on all ranks together."""
    validation: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each checkpoint's figures, by step."""
    corpus: str | None = None
    files: dict[str, str] | None = None
    """As in TrainingInputs. The first release recorded neither."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many clips are neither trained on nor held out, by reason."""
    frozen_features: bool = False
    """Whether all but the video tower's head came from the cache, which makes the steps cheap."""
    loss_scale: float | None = None
    """In fp16, that of the next step."""
    labels: list[str] = field(default_factory=list)
    """The classes of the dataset's clips, if they have any."""
    checksums: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each of the checkpoint's files of tensors."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, checkpoint: Path) -> "Progress":
        values = read_json(checkpoint / PROGRESS)
        if isinstance(values, dict) and values.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"{checkpoint} has format version {values['format_version']}. Upgrade feint.")
        return convert(values, cls, str(checkpoint / PROGRESS))

    def write(self, checkpoint: Path) -> None:
        write_json(checkpoint / PROGRESS, asdict(self))

    @property
    def finished(self) -> bool:
        return self.step >= self.steps

    @property
    def best_step(self) -> int:
        """The latest of the steps that scored best on validation; with no validation, the last."""
        scores = [(figures["validation/score"], int(step)) for step, figures in self.validation.items()]
        return max(scores)[1] if scores else self.step

    def summary(self) -> dict[str, Any]:
        """The `train` entry of metrics.json."""
        names = ("world_size", "resumed_from_step", "first_grad_norm", "best_step", "validation", "left_out")
        return {"steps": self.step, **{name: getattr(self, name) for name in names}}


class Checkpoints:
    """The `checkpoints` folder of a run."""

    def __init__(self, run: Path, name: str = "checkpoints") -> None:
        self.folder = run / name
        self.borrows_start = run.name == BASELINE and (run.parent / "start").is_dir()
        self.start = (run.parent if self.borrows_start else self.folder) / "start"

    @classmethod
    def around(cls, checkpoint: Path) -> "Checkpoints":
        """Those that a checkpoint is one of, even if their folder was copied under another name."""
        return cls(checkpoint.resolve().parent.parent, checkpoint.resolve().parent.name)

    def at(self, step: int) -> Path:
        return self.folder / f"step-{step:06d}"

    def all(self) -> list[Path]:
        """Oldest first. A checkpoint has its name only once it is whole."""
        found = [path.parent for path in self.folder.glob(f"step-*/{PROGRESS}")]
        return sorted(found, key=lambda path: (len(path.name), path.name))

    def progress(self) -> Progress | None:
        """That of the latest checkpoint, if there is one."""
        return Progress.read(found[-1]) if (found := self.all()) else None

    def kept(self, keep: str | None = None) -> Path:
        """The best or the last checkpoint; unless told which, as the run's recipe says."""
        progress = self.progress()
        if progress is None:
            raise InputError(f"{self.folder} holds no checkpoint. Run `feint train` first.")
        return self.at(
            progress.best_step if (keep or progress.recipe["train"]["keep"]) == "best" else progress.step
        )

    def trained_on(self) -> np.ndarray:
        try:
            return np.load(self.folder / TRAINED_ON)
        except (OSError, EOFError, ValueError) as error:
            raise InputError(
                f"{self.folder / TRAINED_ON} is missing or damaged. `feint run` writes it again."
            ) from error

    def write_trained_on(self, hashes: np.ndarray) -> None:
        with atomic(self.folder / TRAINED_ON) as temporary, temporary.open("wb") as file:
            np.save(file, hashes)

    def prune(self, progress: Progress) -> None:
        """Keep the latest and the best, and clear away what a killed save left."""
        for checkpoint in set(self.all()) - {self.at(progress.step), self.at(progress.best_step)}:
            checkpoint.rename(self.folder / f".{checkpoint.name}{PARTIAL_SUFFIX}")
        for leftover in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
            remove(leftover)
