"""Training one classifier, or all five side by side, and scoring them on clips they have not seen."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feint.config.fields import deciding
from feint.config.motion import MotionConfig
from feint.data.video.decoding import decode
from feint.errors import InputError
from feint.progress import note
from feint.records import Clip
from feint.tools.inputs import note_left_out
from feint.tools.labelled import Labelled
from feint.tools.loop import minimise
from feint.tools.motion.clip_lists import split_clips
from feint.tools.motion.fusion import Fuser, cross_fitted
from feint.tools.motion.model import Design, MotionModel
from feint.tools.motion.networks import STREAMS, Stream, check_backbone
from feint.tools.motion.playback import frame_edges, frame_rate
from feint.tools.motion.snippets import Sampling, Snippets

MIN_STEPS_PER_EPOCH = 4
MIN_SIZE = 64
CLIPS_PROBED = 16
MAX_UNREADABLE = 0.05
LABEL_SMOOTHING = 0.1


def train(
    clips: Sequence[Labelled],
    test: Sequence[Labelled],
    out: Path,
    settings: MotionConfig,
    compare: bool = False,
) -> dict[str, Any]:
    """Write the model to `out`, and return the accuracies, in percent, that are saved beside it."""
    sides = split_clips(clips, test, settings.validation, settings.seed)
    check_backbone(settings.backbone)
    architectures: list[Any] = list(STREAMS) if compare else [settings.architecture]
    sampling = _sampling(clips, settings, needs_flow="two-stream" in architectures)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".feint-motion-", dir=out.parent) as scratch:
        snippets = Snippets(sampling, settings.cache or Path(scratch))
        if len(readable := _readable([*clips, *test], snippets)) < len(clips) + len(test):
            clips, test = ([clip for clip in side if clip in readable] for side in (clips, test))
            sides = split_clips(clips, test, settings.validation, settings.seed)
        accuracy: dict[str, dict[str, float]] = {}
        for architecture in architectures:
            design = Design(
                architecture=architecture,
                backbone=settings.backbone,
                classes=sorted({clip.label for clip in clips}),
                sampling=sampling if architecture == "two-stream" else replace(sampling, flow=None),
                subtract_mean=settings.subtract_mean,
                mirror=settings.mirror,
            )
            torch.manual_seed(settings.seed)
            model = MotionModel(design, pretrained=True)
            for name, stream in model.streams.items():
                note(f"Training the {name} network.")
                _fit(stream, design.classes, sides["train"], snippets, settings)
            accuracy |= _calibrate_and_score(model, sides, snippets, settings)
            if architecture == settings.architecture:
                kept = model
    metrics = {
        "accuracy": accuracy,
        "clips": {name: len(side) for name, side in sides.items()},
        "chance": 100 / len(design.classes),
        "validation_groups": sorted({Path(clip.group).name for clip in sides["validation"]}),
        "settings": deciding(MotionConfig, asdict(settings)),
    }
    kept.save(out, metrics)
    return metrics


def accuracy_table(metrics: Mapping[str, Any]) -> str:
    sides = [name for name in metrics["clips"] if name != "train"]
    lines = [f"{'accuracy, %':<14}" + "".join(f"{name:>12}" for name in sides)]
    rows = {**metrics["accuracy"], "chance": dict.fromkeys(sides, metrics["chance"])}
    lines += [f"{name:<14}" + "".join(f"{row[side]:>12.1f}" for side in sides) for name, row in rows.items()]
    return "\n".join([*lines, f"{'clips':<14}" + "".join(f"{metrics['clips'][side]:>12}" for side in sides)])


def _sampling(clips: Sequence[Labelled], settings: MotionConfig, needs_flow: bool) -> Sampling:
    """The settings, lowered to what the videos hold: more pixels or frames would only cost time."""
    sides, rates = [], []
    for clip in clips[:: max(1, len(clips) // CLIPS_PROBED)]:
        with suppress(InputError):  # reported when all clips are read
            sides.append(min(decode(clip.path, Clip(clip.path.name), 1, settings.size).shape[1:3]))
            rates.append(frame_rate(frame_edges(clip.path)))
    return Sampling(
        size=min(settings.size, max([MIN_SIZE, *sides])),
        fps=min(settings.fps, round(max(rates, default=math.inf), 3)),
        snippets=settings.snippets,
        flow=settings.flow if needs_flow else None,
    )


def _readable(clips: Sequence[Labelled], snippets: Snippets) -> set[Labelled]:
    problems = snippets.fill([clip.path for clip in clips])
    readable = {clip for clip in clips if clip.path not in problems}
    lost_a_class = {clip.label for clip in readable} != {clip.label for clip in clips}
    if lost_a_class or len(problems) > max(1, MAX_UNREADABLE * len(clips)):
        first = next(iter(problems.values()))
        raise InputError(
            f"{len(problems)} of {len(clips)} clips are unreadable. {first} Replace or remove them."
        )
    note_left_out(problems.values(), len(clips))
    return readable


def _fit(
    stream: Stream, classes: list[str], clips: Sequence[Labelled], snippets: Snippets, settings: MotionConfig
) -> None:
    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        return functional.cross_entropy(stream(batch[0]), batch[1], label_smoothing=LABEL_SMOOTHING)

    members = [[clip.path for clip in clips if clip.label == label] for label in classes]
    batches = snippets.batches(members, stream.reads, settings.batch_size, settings.mirror, settings.seed)
    steps = settings.epochs * max(MIN_STEPS_PER_EPOCH, math.ceil(len(clips) / settings.batch_size))
    minimise(stream, loss, batches, steps, settings.learning_rate * stream.rate_factor)


def _calibrate_and_score(
    model: MotionModel, sides: Mapping[str, Sequence[Labelled]], snippets: Snippets, settings: MotionConfig
) -> dict[str, dict[str, float]]:
    """Fit the model's fuser on the validation clips; return accuracies by row and then by side."""
    rows: dict[str, dict[str, float]] = {}
    for side in [name for name in sides if name != "train"]:
        logits = model.logits(snippets, [clip.path for clip in sides[side]])
        labels = np.array([model.design.classes.index(clip.label) for clip in sides[side]])
        predicted = dict(zip(model.streams, logits.argmax(2).T, strict=True))
        if side == "validation":
            model.fuser = Fuser.fit(logits, labels, settings.fusion if len(model.streams) > 1 else "mean")
        if len(model.streams) > 1:
            predicted[model.design.architecture] = (
                cross_fitted(logits, labels, settings.fusion)
                if side == "validation"
                else model.fuser(logits).argmax(1)
            )
        for name, guesses in predicted.items():
            rows.setdefault(name, {})[side] = 100 * float(np.mean(guesses == labels))
    return rows
