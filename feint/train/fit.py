"""Training a recipe: start it, continue it, or find it finished."""

import uuid
from contextlib import closing
from dataclasses import replace
from typing import Any

from pytorch_lightning import Callback

from feint.config.recipe import Recipe
from feint.data.shards.dataset import Dataset
from feint.device import enough_memory
from feint.distributed import from_first, in_step, is_first, joined
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.models.io import folder, reference
from feint.models.io.loading import load
from feint.progress import note
from feint.train.checkpoint.checkpoints import Checkpoints, Progress
from feint.train.checkpoint.resume import TrainingInputs, training_inputs
from feint.train.distributed.launch import on_devices, runs_here
from feint.train.distributed.strategy import trainer_options
from feint.train.lightning import quiet_trainer
from feint.train.memory import memory_remedy
from feint.train.module import Finetuning
from feint.train.monitor import Monitor
from feint.train.plan import Plan, make_plan
from feint.train.requirements import require_installed
from feint.train.trainable import as_configured, load_trained, make_trainable


def train(
    recipe: Recipe, encoder: VideoTextEncoder | None = None, inputs: TrainingInputs | None = None
) -> Progress:
    """Take the steps that remain, on every device. The recipe's dataset and negatives must be complete.

    Args:
        encoder: `recipe.model` as it was loaded, if it has been. A new run starts from it and, if the
            steps are taken in this process, changes it in place.
        inputs: The recipe's, if they have been worked out.
    """
    require_installed(recipe.train)
    checkpoints = Checkpoints(recipe.out)
    with joined(recipe.train):
        inputs = inputs or from_first(lambda: training_inputs(recipe))
        with in_step():
            if is_first() and not (checkpoints.all() or checkpoints.borrows_start):
                encoder = encoder or load(recipe.model, trust=recipe.trust_model)
                _save_start(as_configured(encoder, recipe.train), recipe)
            else:
                encoder = None
        if not runs_here(recipe.train):
            encoder = None
        return on_devices(recipe.train, _train_rank, recipe, inputs, encoder)


def _save_start(encoder: VideoTextEncoder, recipe: Recipe) -> None:
    start = Checkpoints(recipe.out).start
    if recipe.train.nodes > 1:  # the others may not share this node's copy of the hub
        folder.save(encoder, start)
    else:
        reference.save(encoder, recipe.model, start)


def _train_rank(recipe: Recipe, inputs: TrainingInputs, encoder: VideoTextEncoder | None) -> Progress:
    with in_step():
        encoder = encoder or load(Checkpoints(recipe.out).start, trust=recipe.trust_model)
        plan = make_plan(recipe, make_trainable(encoder, recipe.train), inputs)
    with in_step():
        progress = _take_up(recipe, inputs, plan)
    if progress.finished:
        return progress
    module = Finetuning(plan, progress.step)
    with closing(Monitor(module, recipe.out, progress)) as monitor:
        take_steps(module, plan.steps - progress.step, monitor)
    return progress


def take_steps(module: Finetuning, count: int, callback: Callback) -> None:
    """Lightning's loop, with its failures as a caller would want them."""
    trainer = quiet_trainer(max_steps=count, callbacks=[callback], **trainer_options(module.settings))
    try:
        with enough_memory("Training", memory_remedy(module.settings)):
            trainer.fit(module)
    except InputError as error:
        # A loader worker puts its traceback before the message.
        raise InputError(str(error).rpartition(f"{InputError.__name__}: ")[2].strip()) from error
    except SystemExit as error:
        # Lightning turns Ctrl-C into an exit, which would close an interactive session.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


def _take_up(recipe: Recipe, inputs: TrainingInputs, plan: Plan) -> Progress:
    """Where the run stands, with the plan's encoder brought to that point."""
    checkpoints, dataset = Checkpoints(recipe.out), plan.batcher.examples.dataset
    progress = checkpoints.progress() or Progress(
        _recorded(recipe), inputs.clips, plan.steps, uuid.uuid4().hex[:12], files=inputs.files
    )
    if is_first():
        checkpoints.prune(progress)  # a kill may have come first
    if progress.finished:
        return progress
    dataset.store.require_room(dataset.manifest["clips"]["shards"], recipe.train.shuffle_shards)
    if progress.step:
        load_trained(plan.encoder, checkpoints.at(progress.step))
    if is_first():
        if not progress.step:
            checkpoints.write_trained_on(inputs.videos(dataset))
        _announce(plan, progress)
    return replace(
        progress,
        recipe=_recorded(recipe),
        resumed_from_step=progress.step,
        corpus=inputs.corpus,
        labels=dataset.labels,
        left_out=_left_out(plan, dataset),
        frozen_features=bool(plan.batcher.examples.video_cache)
        and recipe.train.video_layers in ("head", "frozen"),
    )


def _recorded(recipe: Recipe) -> dict[str, Any]:
    """Checkpoints and logs get shared, and a site's set-up lines may hold keys."""
    return {key: value for key, value in recipe.plain().items() if key != "cluster"}


def _left_out(plan: Plan, dataset: Dataset) -> dict[str, int]:
    unread = {"that could not be read": len(dataset.manifest["left_out"])}
    return {why: count for why, count in (unread | plan.splits.left_out).items() if count}


def _announce(plan: Plan, progress: Progress) -> None:
    ranks = plan.settings.devices * plan.settings.nodes
    rivals = plan.sampler.batch_size - 1
    if progress.step:
        changed = f", on {ranks} devices instead of {progress.world_size}" * (ranks != progress.world_size)
        note(f"Continuing from step {progress.step} of {progress.steps}{changed}.")
    for why, count in _left_out(plan, plan.batcher.examples.dataset).items():
        note(f"Not training on {count:,} clip{'s' * (count != 1)} {why}.")
    if plan.splits.unmatched_ids:
        note(plan.splits.unmatched_ids)
    note(
        f"Training on {len(plan.splits.train)} clips, with {len(plan.splits.validation)} held out: "
        f"{plan.steps} steps, in which each caption is contrasted with {rivals} other clips."
    )
