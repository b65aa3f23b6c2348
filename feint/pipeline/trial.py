"""A few real steps of a recipe on this machine, on a sample of its clips in a temporary folder."""

import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as lightning
import torch

from feint.config.data import DataConfig
from feint.config.recipe import Recipe
from feint.data.sampler import share
from feint.data.shards.clip_writer import ClipPlan, ClipWriter, Jpegs, jpeg_frames, stored_frames
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.dataset import Dataset
from feint.data.shards.foreign import read_tar
from feint.data.shards.prepare import AnnotatedClips
from feint.data.shards.prepare_tars import TarClips
from feint.data.splits import Splits
from feint.device import card_count, device_name, local_device, precision_name
from feint.distributed import on_any_rank, own_part
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.models.io.loading import load
from feint.pipeline.estimates import Estimates, stand_in_negatives
from feint.pipeline.run import Run
from feint.process import peak_host_bytes
from feint.records import Clip, Negative, Part, Sample, Unreadable
from feint.train.checkpoint.resume import TrainingInputs
from feint.train.data.feature_cache import fill_caches
from feint.train.distributed.launch import on_devices, runs_here
from feint.train.fit import take_steps
from feint.train.module import Finetuning
from feint.train.plan import make_plan
from feint.train.trainable import make_trainable

MOST_STEPS, SECONDS = 12, 30
GPU_CLIPS, CPU_CLIPS = 64, 6
"""How many are decoded. They repeat to fill a batch, and frozen layers see each once."""
CPU_STEP_FLOPS = 2e12
"""A CPU takes a smaller batch rather than a step of more than this."""
CORPUS = "stand-in"


class Measured(NamedTuple):
    device: str
    precision: str
    devices: int
    clips: int
    """In each device's part of a step."""
    steps: int
    step_seconds: float
    caching_seconds: float
    """For one clip and its texts."""
    card_bytes: int | None
    host_bytes: int


def trial(run: Run, estimates: Estimates, passes: float) -> Measured:
    """On all of a node's devices if this machine has them, and otherwise on one with its share of a batch.

    Args:
        passes: How often the whole run sees each clip, on which caching depends.
    """
    asked, cards = run.asked.train, card_count()
    devices, clips = asked.devices if cards >= asked.devices else 1, estimates.own_clips
    if not cards:
        clips = min(clips, int(CPU_STEP_FLOPS / max(1, estimates.flops_per_clip)))
    batch = max(2, devices * clips)
    with tempfile.TemporaryDirectory(prefix="feint-") as folder:
        settings = replace(
            asked,
            devices=devices,
            nodes=1,
            batch_size=batch,
            max_steps=math.ceil(passes),
            feature_cache=asked.feature_cache and Path(folder, "features"),
            feature_cache_gb=asked.feature_cache_gb * batch / estimates.clips,
        )
        data = DataConfig(dataset=f"{folder}/dataset", prepare=run.asked.data.prepare)
        model = str(run.checkpoints.start) if run.progress else run.asked.model
        recipe = replace(run.asked, out=Path(folder), model=model, data=data, train=settings)
        distinct = _write_sample(
            run, recipe, min(batch, GPU_CLIPS if cards else CPU_CLIPS), estimates.negatives
        )
        splits = Splits(np.arange(batch), np.arange(0), {})
        inputs = TrainingInputs(splits, "", CORPUS if estimates.negatives else None, {})
        encoder = estimates.encoder if runs_here(settings) else None
        return on_devices(settings, _measure, recipe, inputs, distinct, encoder)


def _write_sample(run: Run, recipe: Recipe, count: int, negatives: int) -> int:
    """A dataset of one batch. Returns how many of its clips differ."""
    sampled = [pair for pair in _sampled(run, count) if not isinstance(pair[1], Unreadable)]
    if not sampled:
        raise InputError(f"None of the {count} clips that were tried can be read.")
    samples = [
        (Sample(Clip(str(number)), sample.captions), jpegs)
        for number, (sample, jpegs) in zip(range(recipe.train.batch_size), cycle(sampled))
    ]
    # So few clips may all say the same, though the others do not.
    samples[0] = replace(samples[0][0], captions=(f"{samples[0][0].captions[0]} again",)), samples[0][1]

    class Batch(ClipPlan):
        digests = ("sample",)

        def write(self, writer: ClipWriter, part: Part) -> None:
            writer.write(0, iter(samples))

    stored = replace(recipe.data.prepare, frames=len(samples[0][1]))  # type: ignore[arg-type]
    dataset = ClipWriter(Path(recipe.dataset), Batch("a sample", stored, None)).complete()
    assert dataset is not None

    def stand_ins(caption: str) -> list[Negative]:
        return [
            Negative(text, 0, 1, "action", "mask", 0.9) for text in stand_in_negatives(caption, negatives)
        ]

    corpus = CorpusWriter(dataset, CORPUS, {})
    corpus.write(0, [list(map(stand_ins, sample.captions)) for sample, _ in samples], {})
    corpus.finish()
    return len(sampled)


def _sampled(run: Run, count: int) -> Iterator[tuple[Sample, Jpegs]]:
    prepare = run.asked.data.prepare
    if run.dataset_is_current:
        dataset = Dataset(run.recipe.dataset)
        for number in range(min(count, len(dataset))):  # neighbours, so that a remote one sends one shard
            frames = dataset.frames(number, dataset.stored_frames)
            yield dataset.sample(number), jpeg_frames(prepare.quality, list(frames))
    elif isinstance(plan := run.clip_plan, AnnotatedClips):
        samples = plan.found[:: max(1, len(plan.found) // count)][:count]
        clips = [(plan.paths[sample.clip.video], sample.clip) for sample in samples]
        yield from zip(samples, stored_frames(clips, prepare), strict=True)
    else:
        assert isinstance(plan, TarClips)
        with (
            tempfile.TemporaryDirectory(prefix="feint-") as spool,
            closing(read_tar(plan.tars[0], Path(spool))) as tar,
        ):
            entries = list(islice((entry for entry in tar if not entry.problem), count))
            frames_of = stored_frames([(entry.video, Clip("")) for entry in entries], prepare)
            yield from zip([entry.sample for entry in entries], frames_of, strict=True)


def _measure(
    recipe: Recipe, inputs: TrainingInputs, distinct: int, encoder: VideoTextEncoder | None
) -> Measured:
    settings, device, part = recipe.train, local_device(), own_part()
    encoder = encoder or make_trainable(load(recipe.model, trust=recipe.trust_model), settings)
    plan = replace(make_plan(recipe, encoder, inputs), steps=MOST_STEPS)
    numbers = plan.numbers[:distinct][share(distinct, part.index, part.count)]
    encoder.to(device).eval()
    began = time.perf_counter()
    fill_caches(plan.batcher.examples, encoder, numbers, settings)
    caching = (time.perf_counter() - began) / max(1, len(numbers))
    # The first step allocates, and the second compiles.
    clock = _Clock(warm_up=1 + settings.compile if device.type == "cuda" or settings.compile else 0)
    take_steps(module := Finetuning(plan), MOST_STEPS, clock)
    return Measured(
        device_name(),
        precision_name(module.precision),
        part.count,
        plan.sampler.batch_size // part.count,
        len(clock.seconds),
        statistics.median_low(clock.seconds[clock.warm_up :]),
        caching,
        torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None,
        peak_host_bytes(),
    )


class _Clock(lightning.Callback):
    def __init__(self, warm_up: int) -> None:
        self.warm_up, self.seconds = warm_up, list[float]()

    def on_train_start(self, *_: Any) -> None:
        self.latest = time.perf_counter()

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, outputs: Any, *__: Any) -> None:
        if not math.isfinite(loss := float(outputs["loss"])):  # reading it waits for the device
            raise InputError(f"The loss is {loss} at step {len(self.seconds) + 1}. Lower the learning rate.")
        self.seconds.append(time.perf_counter() - self.latest)
        self.latest += self.seconds[-1]
        is_late = len(self.seconds) > self.warm_up and sum(self.seconds) + self.seconds[-1] > SECONDS
        trainer.should_stop = on_any_rank(is_late)
