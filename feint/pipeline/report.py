"""What a run's report says of the run itself."""

import os
import shlex
from pathlib import Path

from feint.eval.report import write_report
from feint.eval.report.answers import Training
from feint.eval.results import Results
from feint.eval.verdict import AFTER, WITHOUT_NEGATIVES
from feint.pipeline.baseline import baseline_of
from feint.pipeline.negatives import negatives_panels
from feint.pipeline.run import RESOLVED_RECIPE, Run
from feint.train.checkpoint.checkpoints import Progress
from feint.train.logging.history import csv_path
from feint.train.objectives import make_objective


def write_run_report(run: Run, results: Results, progress: Progress, with_baseline: bool) -> None:
    logs = {WITHOUT_NEGATIVES: baseline_of(run) if with_baseline else None, AFTER: run}
    curves = {label: csv_path(own.out) for label, own in logs.items() if own and csv_path(own.out).exists()}
    panels = negatives_panels(run, progress)
    write_report(run.report, results, curves, run.home.name, _training(run, progress), panels=panels)


def _training(run: Run, progress: Progress) -> Training:
    recipe, reuse = run.asked, []
    # A run's own dataset holds only the listed clips, and a shared one must hold them all.
    if not (recipe.data.dataset or recipe.data.train_ids):
        reuse.append(f"--data.dataset {_typed(run.home / 'dataset')}")
    if progress.frozen_features and not recipe.train.feature_cache:
        reuse.append(f"--train.feature_cache {_typed(run.home / 'features')}")
    return Training(
        objective=recipe.train.objective,
        uses_negatives=make_objective(recipe.train).uses_negatives,
        clips=len(run.inputs.splits.train),
        steps=progress.steps,
        frozen=recipe.train.video_layers in ("head", "frozen"),
        command=f"feint run {_typed(run.home / RESOLVED_RECIPE)}",
        folder=_typed(run.home),
        reuse=" ".join(reuse),
        left_out=progress.left_out,
    )


def _typed(path: Path) -> str:
    """As a person would type it in the folder where the run was started."""
    below = os.path.relpath(path)
    return shlex.quote(str(path) if below.startswith((".", "-")) else below)
