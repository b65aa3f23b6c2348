"""A real training run, loader and Lightning included, on a random model and rendered clips."""

import csv
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.config.data import DataConfig, PrepareConfig
from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.data.rendered import random_scenes
from feint.data.shards.clip_writer import ClipPlan, ClipWriter, jpeg_frames
from feint.data.shards.corpus_writer import CorpusWriter
from feint.models.io.folder import save
from feint.negatives.corpus import corpus_name, identity
from feint.pipeline.demo import model_of_words
from feint.records import Clip, Negative, Sample
from feint.train.fit import train
from feint.train.logging.history import csv_path
from feint.train.logging.throughput import FIGURES

STEPS = 60
NOISE_LEVELS = 12
"""Flat drawings would decode faster than photographs."""


def write_dataset(recipe, scenes, frames, size):
    settings, random = PrepareConfig(frames=frames, size=size), np.random.default_rng(0)

    def stored(number, scene):
        pixels = scene.frames(frames, size)
        noisy = np.clip(pixels + random.normal(0, NOISE_LEVELS, pixels.shape), 0, 255).astype(np.uint8)
        return Sample(Clip(str(number)), (scene.caption,)), jpeg_frames(settings.quality, list(noisy))

    class Rendered(ClipPlan):
        digests = ("rendered",)

        def write(self, writer, part):
            writer.write(0, (stored(*pair) for pair in enumerate(scenes)))

    dataset = ClipWriter(Path(recipe.dataset), Rendered("rendered clips", settings, None)).complete()
    corpus = CorpusWriter(dataset, corpus_name(recipe.negatives), identity(recipe.negatives))
    texts = [[f"{text}{end}" for text in scene.counterfactuals for end in ("", " wall")] for scene in scenes]
    corpus.write(0, [[[Negative(text, 0, 1, "action", "mask", 0.9) for text in own]] for own in texts], {})
    corpus.finish()


def logged_figures(sizes, frames, clips, **settings):
    """The medians of what the run logs, its first ten steps aside."""
    scenes = random_scenes(4 * clips, seed=0, walls=True)
    learned = {"video_layers": sizes.layers, "text_layers": sizes.text_layers, "objective": "lgt"}
    training = replace(TrainConfig(batch_size=clips, max_steps=STEPS, **learned), **settings)
    with tempfile.TemporaryDirectory() as folder:
        data = DataConfig(dataset=f"{folder}/dataset", validation=0)
        recipe = Recipe(out=Path(folder, "run"), model=f"{folder}/model", data=data, train=training)
        save(model_of_words([scene.caption for scene in scenes], sizes, frames), Path(recipe.model))
        write_dataset(recipe, scenes, frames, sizes.size)
        train(recipe)
        rows = [
            row for row in csv.DictReader(csv_path(recipe.out).read_text().splitlines()) if row["data_wait"]
        ]
    return {name: statistics.median(float(row[name]) for row in rows[1:]) for name in FIGURES}
