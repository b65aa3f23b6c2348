"""Everything about a run that is settled before its first step."""

import math
from dataclasses import dataclass

import numpy as np

from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.data.sampler import Sampler
from feint.data.shards.dataset import Dataset
from feint.data.splits import Splits, split_dataset
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.negatives.corpus import corpus_name
from feint.train.data.batches import Batcher
from feint.train.data.examples import Examples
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
    return settings.max_steps or max(1, math.ceil(settings.epochs * max(1, clips // settings.batch_size)))


def make_plan(recipe: Recipe, encoder: VideoTextEncoder) -> Plan:
    """`encoder` is the starting model, with its layers already frozen."""
    settings, dataset = recipe.train, Dataset(recipe.dataset)
    objective = make_objective(settings)
    corpus = corpus_name(recipe.negatives) if objective.uses_negatives else None
    for shards in {None, corpus}:
        dataset.verify(shards)
    splits = split_dataset(dataset, recipe.data)
    sampler = Sampler(
        splits.train, dataset.shard_starts, settings.batch_size, settings.shuffle_shards, settings.seed
    )
    if sampler.batch_size < (ranks := settings.devices * settings.nodes):
        raise InputError(
            f"A batch of {sampler.batch_size} clips cannot be shared by {ranks} devices. Use fewer."
        )
    steps = step_count(settings, len(splits.train))
    examples = Examples(dataset, corpus, encoder.preprocessing)
    examples = with_caches(
        examples, encoder, splits.train, steps / sampler.steps_per_epoch, settings, recipe.out
    )
    batcher = Batcher(examples, encoder.tokenize, settings, 1 + (recipe.negatives.count if corpus else 0))
    return Plan(settings, encoder, objective, splits, sampler, batcher, steps)
