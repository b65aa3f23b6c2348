"""The training log: a CSV file that is whole across restarts, mirrored to Weights & Biases."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from feint.errors import InputError
from feint.files import write_text
from feint.train.checkpoint.checkpoints import Progress, home_of


def csv_path(run: Path) -> Path:
    return run / "logs" / "metrics.csv"


class Log:
    """Rows after the checkpoint that a run resumes from are dropped, since those steps are taken again."""

    def __init__(self, run: Path, progress: Progress, columns: Sequence[str], project: str | None) -> None:
        self.path, self.columns = csv_path(run), columns
        kept = []
        if progress.step and self.path.exists():
            whole_lines = self.path.read_text().rpartition("\n")[0].splitlines()
            kept = [row for row in csv.DictReader(whole_lines) if int(row["step"]) <= progress.step]
        write_text(self.path, self._lines([dict(zip(columns, columns, strict=True)), *kept]))
        self.wandb = _start_wandb(self.path.parent, progress, project)

    def write(self, rows: Sequence[Mapping[str, float]]) -> None:
        with self.path.open("a") as file:
            file.write(self._lines(rows))
        for row in rows:
            self.wandb.log(dict(row))

    def close(self) -> None:
        self.wandb.finish()

    def _lines(self, rows: Sequence[Mapping[str, Any]]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self.columns, extrasaction="ignore", lineterminator="\n").writerows(rows)
        return text.getvalue()


def _start_wandb(folder: Path, progress: Progress, project: str | None) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    asked = os.environ.get("WANDB_MODE", "online")
    mode: Any = asked if project or asked == "disabled" else "offline"
    try:
        run = wandb.init(
            project=project,
            name=home_of(folder.parent).name,
            id=progress.run_id,
            resume="allow" if mode == "online" else None,
            dir=folder,
            config=progress.recipe,
            mode=mode,
            settings=wandb.Settings(silent=True, console="off", x_disable_meta=not project),
        )
    except wandb.Error as error:
        raise InputError(f"Cannot log to train.wandb_project {project}: {error}") from error
    run.define_metric("*", step_metric="step")
    return run
