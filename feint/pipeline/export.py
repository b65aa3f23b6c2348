"""From a checkpoint, a run or any model to an exported folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from feint.config.export import ExportConfig
from feint.models.classes import Classes
from feint.pipeline.run import recorded_section
from feint.progress import note
from feint.train.checkpoint.checkpoints import PROGRESS, Checkpoints, Progress

if TYPE_CHECKING:
    from feint.models.encoder import VideoTextEncoder


def find_checkpoint(source: str) -> Path | None:
    """The checkpoint that a path names, itself or as its run's kept one; None if it is some other model."""
    path = Path(source)
    if (path / PROGRESS).is_file():
        return path
    for run in (path, path.parent) if path.name == "checkpoints" else (path,):
        if Checkpoints(run).folder.is_dir():
            # It may have changed since the last checkpoint was written.
            return Checkpoints(run).kept(recorded_section(run, "train").get("keep"))
    return None


def export_model(source: str, out: Path, settings: ExportConfig, trust: bool = False) -> None:
    """Export a checkpoint, a run's kept checkpoint, or any model that `feint.load` takes."""
    from feint.models.io.export import export
    from feint.models.io.loading import load
    from feint.train.trainable import starting_model

    if (checkpoint := find_checkpoint(source)) is None:
        export(load(source, trust=trust), out, settings, None, {"base_model": source})
        return
    if (latest := Checkpoints.around(checkpoint).progress()) and not latest.finished:
        note(
            f"This run is unfinished: it has taken {latest.step} of {latest.steps} steps. "
            f"Exporting step {Progress.read(checkpoint).step}."
        )
    export_checkpoint(checkpoint, starting_model(checkpoint, trust), out, settings)


def export_checkpoint(
    checkpoint: Path, start: "VideoTextEncoder", out: Path, settings: ExportConfig
) -> "VideoTextEncoder":
    """Returns the exported model, and leaves the starting one as it is."""
    from feint.models.io.export import export
    from feint.train.trainable import trained_model

    progress, hashes = Progress.read(checkpoint), Checkpoints.around(checkpoint).trained_on()
    model = trained_model(checkpoint, start)
    model.trained_on = sorted({*(model.trained_on or ()), *map(str, hashes.tolist())})
    if progress.labels:
        model.classes = Classes(tuple(progress.labels), tuple(progress.recipe["data"]["templates"]))
    card = {"base_model": progress.recipe["model"], "recipe": progress.recipe, "step": progress.step}
    return export(model, out, settings, start, card)
