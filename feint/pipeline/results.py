"""A recipe's stages after training: the model folder, metrics.json and the report."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from feint.config.export import ExportConfig
from feint.config.recipe import Recipe
from feint.data.clips import Clips, open_clips
from feint.distributed import is_first, own_part
from feint.files import digest, read_json, write_json, write_text
from feint.progress import note
from feint.train.checkpoint.folder import PROGRESS, TRAINED_ON, Checkpoints, Progress
from feint.train.logging.history import csv_path

Figures = dict[str, dict[str, Any]]
"""By test set, then by model."""


def find_checkpoint(source: str) -> Path | None:
    """The checkpoint that a path names, itself or as its run's kept one; None if it is some other model."""
    path = Path(source)
    if (path / PROGRESS).is_file():
        return path
    for run in (path, path.parent) if path.name == "checkpoints" else (path,):
        if Checkpoints(run).folder.is_dir():
            return Checkpoints(run).kept()
    return None


def export_model(source: str, out: Path, settings: ExportConfig, trust: bool = False) -> None:
    """Export a checkpoint, a run's kept checkpoint, or any model that `feint.load` takes."""
    from feint.models.io.export import export
    from feint.models.io.loading import load
    from feint.train.weights import trained_model

    checkpoint = find_checkpoint(source)
    if checkpoint is None:
        export(load(source, trust=trust), out, settings, None, {"base_model": source})
        return
    checkpoints, progress = Checkpoints.around(checkpoint), Progress.read(checkpoint)
    model = trained_model(checkpoint, trust)
    hashes = np.load(checkpoints.folder / TRAINED_ON).tolist()
    model.trained_on = sorted({*(model.trained_on or ()), *map(str, hashes)})
    base = load(checkpoints.start, trust=trust) if settings.blend != 1 else None
    card = {"base_model": progress.recipe["model"], "recipe": progress.recipe, "step": progress.step}
    export(model, out, settings, base, card)


def export_run(recipe: Recipe) -> None:
    checkpoint, out = Checkpoints(recipe.out).kept(recipe.train.keep), recipe.out / "model"
    _unless_current(
        recipe,
        "export",
        [Progress.read(checkpoint).run_id, checkpoint.name],
        [out],
        lambda: export_model(str(checkpoint), out, ExportConfig(), trust=recipe.trust_model),
    )


def open_test_sets(recipe: Recipe) -> dict[str, Clips]:
    data = recipe.data
    return {
        name: open_clips(source, data.videos, data.test_ids.get(name)) for name, source in data.test.items()
    }


def evaluate_run(recipe: Recipe) -> Figures:
    """Score the exported model beside the starting one; with no test set, on the held-out clips.

    Ranks that have joined share the encoding, and the first writes and returns the figures.
    """
    sets = open_test_sets(recipe) or _validation_set(recipe)
    asked = {
        name: [(sample, clips.source(n)) for n, sample in enumerate(clips.samples)]
        for name, clips in sets.items()
    }
    outputs = [recipe.out / "metrics.json", recipe.out / "report.html"]
    inputs = [_stamp(recipe, "export").read_text(), asked, asdict(recipe.eval)]
    _unless_current(recipe, "eval", inputs, outputs, lambda: _evaluate(recipe, sets, *outputs))
    if not is_first():
        return {}
    metrics = read_json(outputs[0])
    return {name: {"before": metrics[name].pop("before"), "after": metrics[name]} for name in sets}


def _evaluate(recipe: Recipe, sets: dict[str, Clips], metrics: Path, report: Path) -> None:
    from feint.eval.evaluation import evaluate
    from feint.eval.report import write_report
    from feint.models.io.card import write_scores

    checkpoints = Checkpoints(recipe.out)
    progress = Progress.read(checkpoints.kept("last"))
    models = {"before": checkpoints.start, "after": recipe.out / "model"}
    results = evaluate(models, sets, recipe.eval, own_part(), recipe.trust_model)
    if not is_first():
        return
    figures = {
        name: by_model["after"] | {"before": by_model["before"]} for name, by_model in results.figures.items()
    }
    write_json(metrics, figures | {"train": progress.summary()})
    write_report(report, results, {"after": csv_path(recipe.out)}, title=recipe.out.name)
    write_scores(recipe.out / "model", results.of("after"))


def _validation_set(recipe: Recipe) -> dict[str, Clips]:
    from feint.data.clips import DatasetClips
    from feint.data.shards.dataset import Dataset
    from feint.data.splits import split_dataset

    dataset = Dataset(recipe.dataset)
    numbers = split_dataset(dataset, recipe.data).validation.tolist()
    if not numbers:
        note(
            "The model is not scored, since there is no test set and too few videos to hold any out. "
            "To score it, run again with --data.test.NAME FILE, which captions other videos."
        )
        return {}
    note("With no test set, the scores are those of the validation clips, which chose the checkpoint.")
    return {"validation": DatasetClips(dataset, numbers)}


def _stamp(recipe: Recipe, stage: str) -> Path:
    return recipe.out / "logs" / f".{stage}.done"


def _unless_current(
    recipe: Recipe, stage: str, inputs: object, outputs: list[Path], work: Callable[[], None]
) -> None:
    stamp = _stamp(recipe, stage)
    if stamp.exists() and stamp.read_text() == digest(inputs) and all(path.exists() for path in outputs):
        note(f"Skipping {stage}: {outputs[0]} is up to date.")
        return
    stamp.unlink(missing_ok=True)
    work()
    if is_first():
        write_text(stamp, digest(inputs))
