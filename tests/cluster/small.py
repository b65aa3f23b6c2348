"""A run small enough to repeat many times: rendered clips, ready negatives and a model that needs no hub."""

import gc
import json
import multiprocessing
import os
import signal
import time
from dataclasses import asdict, replace

import numpy as np
import pytest
import tokenizers
import torch
from safetensors.torch import load_file

from feint.config.recipe import load_recipe
from feint.data.rendered import random_scenes, write_scenes
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.prepare import prepare
from feint.distributed import joined
from feint.models.backbones import viclip
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.initialisation import randomise, seeded
from feint.models.io.folder import save
from feint.models.tokens import ClipTokenizer
from feint.negatives.corpus import corpus_name, identity
from feint.records import Negative
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.distributed.signals import Interrupted
from feint.train.fit import train
from feint.train.objectives import SoftLabels
from feint.train.trainable import trained_model

RECIPE = """
out: run
model: model
data:
  annotations: clips.jsonl
  videos: videos
  dataset: dataset
  prepare: {frames: 4, size: 32, clips_per_shard: 9, workers: 1}
negatives: {count: 3}
train:
  objective: tests.cluster.small.Scripted
  batch_size: 7
  max_steps: 3
  learning_rate: 1e-3
  video_layers: all
  text_layers: all
  accelerator: cpu
  keep: last
"""


class Scripted(SoftLabels):
    """lgt, but the last rank does what $AT_STEP names on reaching a step, counted from each start."""

    steps = 0

    def __call__(self, batch):
        self.steps += 1
        assert {part.dtype for part in (batch.video, batch.text, batch.similarity, batch.scale)} == {
            torch.float32
        }
        assert not torch.is_autocast_enabled(batch.video.device.type)
        stored = batch.similarity[..., 1:][batch.present[..., 1:]]
        assert not len(stored) or not torch.equal(stored, stored.bfloat16().float()), (
            "similarities were rounded"
        )
        terms = super().__call__(batch)
        if "DAWDLE" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
            time.sleep(self.steps > 10)  # so that a job's first attempt is still there to be warned
        step, _, event = os.environ.get("AT_STEP", "0").partition(" ")
        if self.steps == int(step) and event == "nan":
            return {name: term * torch.nan for name, term in terms.items()}
        if (
            self.steps == int(step)
            and int(os.environ.get("RANK", 0)) == int(os.environ.get("WORLD_SIZE", 1)) - 1
        ):
            signal.raise_signal(signal.Signals[event])
        return terms


def write_inputs(folder):
    """Forty clips in five uneven shards, with none to three negatives each."""
    distinct = random_scenes(11, 0)
    # Training clips repeat three captions, so that every batch holds equal ones.
    scenes = distinct[6:] + [replace(distinct[number % 3], seed=number) for number in range(35)]
    write_scenes(folder / "clips.jsonl", folder / "videos", scenes)
    rows = [json.loads(line) for line in (folder / "clips.jsonl").read_text().splitlines()]
    marked = [row | {"split": "validation" if number < 5 else "train"} for number, row in enumerate(rows)]
    (folder / "clips.jsonl").write_text("".join(json.dumps(row) + "\n" for row in marked))
    write_scenes(folder / "test.jsonl", folder / "videos", random_scenes(6, 1), questions=True)
    words = {
        word for scene in scenes for text in [scene.caption, *scene.counterfactuals] for word in text.split()
    }
    write_models(folder, words)
    (folder / "recipe.yaml").write_text(RECIPE)
    recipe = load_recipe(folder / "recipe.yaml")
    dataset = prepare(recipe.data.annotations, recipe.data.videos, folder / "dataset", recipe.data.prepare)
    writer = CorpusWriter(dataset, corpus_name(recipe.negatives), identity(recipe.negatives))
    random = np.random.default_rng(0)
    for shard in range(dataset.shard_count):
        texts = [scenes[number].counterfactuals[: number % 4] for number in dataset.shard_range(shard)]
        negatives = [
            [[Negative(t, 0, 1, "action", "mask", random.uniform(0.8, 1)) for t in each]] for each in texts
        ]
        writer.write(shard, negatives, {})
    writer.finish()
    return folder


def write_models(folder, words):
    """An InternVideo, and a ViCLIP for its patch dropout."""
    vocabulary = {word: number for number, word in enumerate(["?", *sorted(words)])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "?"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    widths = {"width": 64, "text_width": 64, "embedding": 15}
    sizes = Sizes(
        size=32, patch=8, layers=2, global_blocks=1, text_layers=2, vocabulary=len(vocabulary), **widths
    )
    shared = {
        name: size for name, size in asdict(sizes).items() if name not in ("global_blocks", "activation")
    }
    with seeded():
        joint = viclip.build(shared | {"frames": 2})
        randomise(joint.video)
        randomise(joint.text)
    for name, model in {"model": random_internvideo(sizes, frames=2), "viclip": joint}.items():
        model.tokenize = ClipTokenizer(definition=backend.to_str())
        save(model, folder / name)


def recipe_for(inputs, out, **settings):
    recipe = load_recipe(inputs / "recipe.yaml")
    model = str(inputs / "viclip") if settings.get("patch_dropout") else recipe.model
    return replace(recipe, out=out, model=model, train=replace(recipe.train, **settings))


def exported(out):
    return trained_model(Checkpoints(out).kept()).state_dict()


def raw_gradients(checkpoint):
    """After one step AdamW's first moment is a tenth of the clipped gradient, whose factor the norm gives."""
    norm = json.loads((checkpoint / "progress.json").read_text())["first_grad_norm"]
    moments = load_file(checkpoint / "first_moment.safetensors")
    return {name: 10 * max(1, norm) * moment for name, moment in moments.items()}


def largest_difference(first, second):
    assert first.keys() == second.keys()
    return max(float((first[name] - second[name]).abs().max()) for name in first)


def skip_extras(patch):
    """Tracking and the timing of the device would take longer than these runs do."""
    patch.setenv("WANDB_MODE", "disabled")
    patch.setattr("feint.train.logging.throughput.matrix_product_rate", lambda *_: 1e9)


def warm_processes():
    """Forks of one server that has imported the libraries, and so start in milliseconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "wandb", "deepspeed"])
    return context


def train_until(recipe, event=None):
    """Train to the end, or to a stop signal that `Scripted` raises."""
    os.environ["AT_STEP"] = event or "0"
    try:
        train(recipe)
        assert event is None
    except Interrupted:
        assert event is not None
    finally:
        del os.environ["AT_STEP"]


def _rank(index, count, settings, meeting, work, arguments):
    os.environ.update(RANK=str(index), LOCAL_RANK=str(index), WORLD_SIZE=str(count))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    skip_extras(pytest.MonkeyPatch())
    torch.set_num_threads(1)
    gc.freeze()  # DeepSpeed collects garbage many times as it starts
    with joined(replace(settings, devices=count), f"file://{meeting}"):
        work(*arguments)


def on_ranks(count, settings, meeting, work, *arguments):
    """Call `work` in real processes that have joined one another."""
    ranks = [
        warm_processes().Process(target=_rank, args=(index, count, settings, meeting, work, arguments))
        for index in range(count)
    ]
    try:
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(timeout=600)
        assert [rank.exitcode for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()
