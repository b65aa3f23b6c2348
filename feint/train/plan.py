"""Everything about a run that is settled before its first step."""

import math
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from more_itertools import all_equal

from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.data.sampler import Sampler
from feint.data.shards.dataset import Dataset
from feint.data.splits import Splits
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.train.checkpoint.resume import TrainingInputs, training_inputs
from feint.train.data.batches import Batcher
from feint.train.data.examples import Examples, wording_of
from feint.train.data.feature_cache import with_caches
from feint.train.objectives import Objective, make_objective


@dataclass(frozen=True)
class Plan:
    settings: TrainConfig
    encoder: VideoTextEncoder
    objective: Objective
    splits: Splits
    sampler: Sampler
    batcher: Batcher
    steps: int

    @property
    def numbers(self) -> np.ndarray:
        """Every sample that the run reads."""
        return np.concatenate([self.splits.train, self.splits.validation])


def step_count(settings: TrainConfig, clips: int) -> int:
    if not (settings.max_steps or settings.epochs):
        raise InputError(
            "train.epochs is 0, so there is nothing to train. To score the model as it is, use `feint eval`."
        )
    return settings.max_steps or max(
        settings.min_steps, math.ceil(settings.epochs * max(1, clips // settings.batch_size))
    )


def make_plan(recipe: Recipe, encoder: VideoTextEncoder, inputs: TrainingInputs | None = None) -> Plan:
    """`encoder` is the starting model, with its layers already frozen."""
    settings, dataset = recipe.train, Dataset(recipe.dataset)
    # How common a class is says something true, unlike how a negative is worded.
    objective = make_objective(replace(settings, centre_videos=False) if dataset.labels else settings)
    inputs = inputs or training_inputs(recipe)
    corpus, splits = inputs.corpus, inputs.splits
    for shards in {None, corpus}:
        dataset.verify(shards)
    sampler = Sampler(
        splits.train, dataset.shard_starts, settings.batch_size, settings.shuffle_shards, settings.seed
    )
    if sampler.batch_size < (ranks := settings.devices * settings.nodes):
        raise InputError(
            f"A batch of {sampler.batch_size} clips cannot be shared by {ranks} devices. Use fewer."
        )
    steps = step_count(settings, len(splits.train))
    _require_contrast(dataset, sampler)
    examples = Examples(dataset, corpus, encoder.preprocessing, settings.counterfactual_videos)
    examples = with_caches(
        examples, encoder, splits.train, steps / sampler.steps_per_epoch, settings, recipe.out
    )
    batcher = Batcher(examples, encoder.tokenize, settings, 1 + (recipe.negatives.count if corpus else 0))
    return Plan(settings, encoder, objective, splits, sampler, batcher, steps)


def _require_contrast(dataset: Dataset, sampler: Sampler) -> None:
    """Clips that all say the same give a loss of 0. Reading in the steps' order stops at once otherwise."""
    first_epoch = (number for step in range(sampler.steps_per_epoch) for number in sampler.batch(step)[1])
    samples = (dataset.sample(int(number)) for number in chain(first_epoch, sampler.numbers))
    if all_equal(set(map(wording_of, sample.captions)) for sample in samples):
        caption = dataset.sample(int(sampler.numbers[0])).captions[0]
        raise InputError(
            f"All {len(sampler.numbers)} training clips have the same captions, such as {caption!r}, so "
            "there is nothing to tell apart. Add clips of other actions, or check the captions' column."
        )
