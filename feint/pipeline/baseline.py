"""The same training without negatives, against which a run's report measures what they did.

It lives among the run's checkpoints and borrows its clips, starting model and frozen features, so it costs
the steps alone, and on disk only the weights that they change.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from feint.files import remove
from feint.pipeline.run import Run
from feint.progress import note
from feint.train.checkpoint.checkpoints import BASELINE, MOMENTS

if TYPE_CHECKING:
    from feint.models.encoder import VideoTextEncoder

STAGE = "train"


def baseline_of(run: Run) -> Run | None:
    """A trained run's baseline, if it is to have one: it used negatives, and its steps were cheap."""
    recipe, progress = run.recipe, run.checkpoints.progress()
    alone = recipe.train.devices * recipe.train.nodes == 1
    if not (recipe.baseline and alone and progress and progress.corpus and progress.frozen_features):
        return None
    settings = replace(
        recipe.train,
        objective="contrastive",
        feature_cache=recipe.train.feature_cache or run.out / "features",
        wandb_project=None,
    )
    data = replace(recipe.data, dataset=recipe.dataset)
    return Run(replace(recipe, out=run.checkpoints.folder / BASELINE, data=data, train=settings))


def train_baseline(run: Run) -> None:
    if (baseline := baseline_of(run)) is None:
        return
    if finished_checkpoint(run):
        note("Skipping the baseline without negatives: it is up to date.")
        return
    from feint.train.fit import train

    if not _can_continue(baseline):
        remove(baseline.out)
    note("Training the same way without negatives, to measure what they did. --baseline false skips this.")
    train(baseline.recipe, None, replace(run.inputs, corpus=None))
    for checkpoint in baseline.checkpoints.all():
        for name in MOMENTS.values():
            remove(checkpoint / name)
    baseline.record(STAGE, _fingerprint(run), baseline.checkpoints.all())


def finished_checkpoint(run: Run) -> Path | None:
    """The baseline's kept checkpoint, if that is whole and belongs to this run."""
    baseline = baseline_of(run)
    if baseline and baseline.is_current(STAGE, _fingerprint(run), baseline.checkpoints.all()):
        return baseline.checkpoints.kept(run.recipe.train.keep)
    return None


def baseline_model(run: Run, checkpoint: Path, start: "VideoTextEncoder") -> "VideoTextEncoder":
    """It shares the frozen weights of the run's starting model."""
    from feint.train.trainable import trained_model

    model = trained_model(checkpoint, start)
    model.trained_on = [*(model.trained_on or ()), *map(str, run.checkpoints.trained_on().tolist())]
    return model


def _fingerprint(run: Run) -> object:
    progress = run.checkpoints.progress()
    return progress and [progress.run_id, progress.clips, progress.steps]


def _can_continue(baseline: Run) -> bool:
    """Whether it was stopped on the way. Only the last step's checkpoint loses the optimizer's state."""
    found = baseline.checkpoints.all()
    return bool(found) and all((found[-1] / name).exists() for name in MOMENTS.values())
