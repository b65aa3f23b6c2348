"""Training a recipe: start it, continue it, or find it finished."""

import hashlib
import uuid
from dataclasses import replace

import numpy as np
import torch

from feint.config.recipe import Recipe
from feint.files import atomic
from feint.models.folder import save
from feint.models.loading import load
from feint.progress import note
from feint.train.checkpoints import STATE, TRAINED_ON, Checkpoints, Progress
from feint.train.lightning import quiet_trainer
from feint.train.module import Finetuning
from feint.train.monitor import Monitor
from feint.train.plan import Plan, make_plan
from feint.train.resume import changed_run, resumable_progress
from feint.train.weights import load_trained, make_trainable


def train(recipe: Recipe) -> Progress:
    """The recipe's dataset and negatives must be complete."""
    checkpoints = Checkpoints(recipe.out)
    if resumable_progress(recipe) is None:
        encoder = load(recipe.model, trust=recipe.trust_model)
        save(encoder, checkpoints.start)
    else:
        encoder = load(checkpoints.start, trust=recipe.trust_model)
    return fit(recipe, make_plan(recipe, make_trainable(encoder, recipe.train)))


def fit(recipe: Recipe, plan: Plan) -> Progress:
    """Take the steps that remain of a plan, which changes its encoder in place."""
    settings, checkpoints = recipe.train, Checkpoints(recipe.out)
    clips = hashlib.sha256(plan.batcher.examples.dataset.digest.encode() + plan.numbers.tobytes()).hexdigest()
    progress = resumable_progress(recipe) or Progress(
        recipe.plain(), clips, plan.steps, uuid.uuid4().hex[:12]
    )
    if progress.clips != clips:
        raise changed_run(recipe, "on other clips or captions. ")
    if progress.finished:
        return progress
    progress = replace(progress, recipe=recipe.plain(), resumed_from_step=progress.step)
    if progress.step:
        note(f"Continuing from step {progress.step} of {progress.steps}.")
        load_trained(plan.encoder, checkpoints.at(progress.step))
    note(
        f"Training on {len(plan.splits.train)} clips, with {len(plan.splits.validation)} held out: {plan.steps} "
        f"steps, in which each caption is contrasted with {plan.sampler.batch_size - 1} other clips."
    )
    checkpoints.clear_partial()
    if not progress.step:
        with atomic(checkpoints.folder / TRAINED_ON) as temporary, temporary.open("wb") as file:
            np.save(file, np.unique(plan.batcher.examples.dataset.index()["video"][plan.splits.train]))
    on_gpu = settings.accelerator != "cpu" and torch.cuda.is_available()
    module = Finetuning(plan)
    monitor = Monitor(module, recipe.out, progress)
    trainer = quiet_trainer(
        accelerator="cuda" if on_gpu else "cpu",
        devices=settings.devices,
        precision="bf16-mixed"
        if settings.precision == "bf16" or (on_gpu and settings.precision == "auto")
        else "32-true",
        max_steps=plan.steps,
        callbacks=[monitor],
    )
    try:
        trainer.fit(
            module,
            ckpt_path=checkpoints.at(progress.step) / STATE if progress.step else None,
            weights_only=True,
        )
    finally:
        monitor.close()
    return progress
