"""Training a segmenter, and the ablation of its parts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from feint.config.segment import SegmentConfig, Smoothing
from feint.errors import InputError
from feint.journal import cache_folder
from feint.progress import note, track
from feint.tools.inputs import is_feature_file
from feint.tools.segment.classifiers import (
    Classifier,
    Examples,
    class_probabilities,
    fit_linear,
    fit_trees,
    gather_examples,
)
from feint.tools.segment.encoders import Encoder, open_encoder
from feint.tools.segment.label_files import Labels
from feint.tools.segment.model import Segmenter
from feint.tools.segment.pooling import UNKNOWN, Pooling, Recording, finetune, first_pooling
from feint.tools.segment.recordings import find_recordings, fitted_labels, ready_features, split_recordings
from feint.tools.segment.segment_scores import score, table
from feint.tools.segment.segments import labels_at
from feint.tools.segment.smoothing import DEFAULT_PENALTY, Smoother, count_transitions
from feint.tools.segment.windows import Windows

PENALTIES = (DEFAULT_PENALTY, 2.0, 0.0, 4.0, 8.0, 16.0, 32.0, 64.0)
"""What a switch of class may cost, in the order preferred on a tie."""
FINETUNING_MARGIN = 0.3
"""The share of one validation video's loss that finetuning must save: a few videos can flatter it."""


@dataclass(frozen=True)
class Material:
    """Encoded recordings, split before anything is learned from them."""

    encoder: Encoder
    classes: list[str]
    training: list[Recording]
    validation: list[Recording]
    test: list[Recording]

    @property
    def learnable(self) -> list[Recording]:
        return self.training + self.validation

    @property
    def measured(self) -> list[Recording]:
        return self.test or self.validation


def train(
    labels: Mapping[str, Labels],
    videos: Path,
    settings: SegmentConfig,
    cache: Path | None = None,
    fps: float | None = None,
    ablate: bool = False,
    trust: bool = False,
) -> tuple[Segmenter, dict[str, Any]]:
    """A model, and its split with the figures on the test videos or, failing those, the validation ones."""
    labels, paths = find_recordings(labels, videos)
    sides = split_recordings(labels, settings.validation)
    if ablate and not (sides["validation"] or sides["test"]):
        raise InputError("--ablate needs held-out videos. Label more, or list some with --test-ids.")
    material = _encode(labels, sides, paths, settings, cache_folder(cache, "features"), fps, trust)
    poolings = _poolings(material, settings)
    tuned = _tuned(material, poolings, settings)
    model = _refitted(material, tuned)
    figures: dict[str, Any] = {"videos": {"training": sides.pop("train"), **sides}}
    if material.measured:
        side, scored = ("test", model) if material.test else ("validation", tuned)
        figures[side] = score((one.truth, scored.segments(one.windows)) for one in material.measured)
        figures |= {"ablation": _ablation(material, poolings, settings)} if ablate else {}
    return model, figures


def describe(figures: Mapping[str, Any]) -> str:
    if not (own := figures.get("test") or figures.get("validation")):
        return ""
    tuning = "validation videos, which tuned the model, before it learned from them too"
    rows = table(figures.get("ablation", {}) | {"this model": own})
    return f"On {own['videos']} {'test videos' if 'test' in figures else tuning}:\n{rows}\n"


def _encode(
    labels: Mapping[str, Labels],
    sides: Mapping[str, list[str]],
    paths: Mapping[str, Path],
    settings: SegmentConfig,
    cache: Path,
    fps: float | None,
    trust: bool,
) -> Material:
    """Check every label against its recording, and only then run the encoder."""
    ready = is_feature_file(next(iter(paths.values())))
    encoder = (
        ready_features(paths, labels, fps, settings)
        if ready
        else open_encoder(settings, list(paths.values()), trust)
    )
    truth = {key: fitted_labels(labels[key], path, encoder.seconds(path), fps) for key, path in paths.items()}
    _require_two_classes({run.label for key in sides["train"] for run in truth[key]})
    store = encoder.cache(cache)
    windows = {
        key: Windows(path, truth[key][-1].end, encoder, settings.stride, store) for key, path in paths.items()
    }
    named = {key: labels_at(truth[key], windows[key].centres) for key in paths}
    classes = sorted({label for key in sides["train"] for label in named[key]})
    _require_two_classes(classes)
    unseen = {
        run.label: run.place
        for one in labels.values()
        for run in one.segments[::-1]
        if run.label not in classes
    }
    for label, place in unseen.items():
        note(f"{place}: {label} is at the centre of no training window, so it is never predicted.")
    number = {label: n for n, label in enumerate(classes)}
    targets = {key: np.array([number.get(label, UNKNOWN) for label in named[key]]) for key in paths}
    training, validation, test = (
        [Recording(windows[key], truth[key], targets[key]) for key in keys] for keys in sides.values()
    )
    known = [one for one in validation if (one.targets != UNKNOWN).any()]
    if len(known) < len(validation):
        note(f"Left out {len(validation) - len(known)} validation videos that show no class of training's.")
    return Material(encoder, classes, training, known, test)


def _poolings(material: Material, settings: SegmentConfig) -> dict[str, Pooling]:
    """The pooling before and, unless there are no steps, after finetuning."""
    poolings = {"pretrained": first_pooling(material.encoder.pooling, material.training)}
    if settings.steps:
        rate = settings.learning_rate or (1e-4 if material.encoder.pooling else 1e-3)
        poolings["finetuned"] = finetune(
            poolings["pretrained"],
            material.training,
            material.validation,
            len(material.classes),
            rate,
            settings,
        )
    return poolings


def _tuned(material: Material, poolings: Mapping[str, Pooling], settings: SegmentConfig) -> Segmenter:
    """Trees on the finetuned pooling, unless it is not clearly the better one on the validation videos."""
    context, names = settings.context_windows, list(poolings)[0 if material.validation else -1 :]
    fitted = {
        name: fit_trees(*_examples(material, poolings[name], context), settings)
        for name in track(names, "Fitting trees", len(names))
    }
    best = names[0]
    if len(names) > 1:
        margin = FINETUNING_MARGIN / len(material.validation) ** 0.5
        best = names[fitted["finetuned"].best_score < (1 - margin) * fitted["pretrained"].best_score]
        losses = ", ".join(f"{name} {trees.best_score:.3f}" for name, trees in fitted.items())
        note(f"Kept the {best} pooling. Validation loss: {losses}.")
    pooling, trees = poolings[best], fitted[best]
    smoother = _smoother(
        material, trees.inplace_predict, pooling, context, settings.smoothing, settings.window
    )
    return Segmenter(material.encoder, pooling, trees, smoother, settings)


def _refitted(material: Material, model: Segmenter) -> Segmenter:
    """With as many trees, grown on the validation videos too: little data cannot spare them."""
    if not material.validation:
        return model
    everything = gather_examples(material.learnable, model.pooling, model.settings.context_windows)
    rounds = replace(model.settings, rounds=model.trees.num_boosted_rounds())
    smoother = replace(model.smoother, transitions=_transitions(material.learnable, material.classes))
    return replace(model, trees=fit_trees(everything, None, rounds), smoother=smoother)


def _ablation(
    material: Material, poolings: Mapping[str, Pooling], settings: SegmentConfig
) -> dict[str, dict[str, Any]]:
    """Each pooling with each classifier, without context: under averaging, then under Viterbi decoding."""
    methods: tuple[Smoothing, ...] = ("average", "viterbi")
    rows: dict[str, dict[str, Any]] = {method: {} for method in methods}
    for name, pooling in track(poolings.items(), "Ablating", len(poolings)):
        training, validation = _examples(material, pooling, 0)
        trees = fit_trees(training, validation, settings)
        tuned = final = {"linear": fit_linear(training), "XGBoost": trees.inplace_predict}
        if material.test and material.validation:  # as the model itself is refitted
            everything = gather_examples(material.learnable, pooling, 0)
            trees = fit_trees(everything, None, replace(settings, rounds=trees.num_boosted_rounds()))
            final = {"linear": fit_linear(everything), "XGBoost": trees.inplace_predict}
        for kind, classifier in final.items():
            predicted = [
                class_probabilities(classifier, pooling, one.windows, 0) for one in material.measured
            ]
            for method in methods:
                smoother = _smoother(material, tuned[kind], pooling, 0, method, settings.window)
                rows[method][f"{name} pooling, {kind}, {method}"] = _score(
                    smoother, material.measured, predicted
                )
    return rows["average"] | rows["viterbi"]


def _require_two_classes(classes: Collection[str]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"The training videos show only {', '.join(classes)}. Label a second class, or lower --stride "
            "if its segments are shorter than that."
        )


def _examples(material: Material, pooling: Pooling, context: int) -> tuple[Examples, Examples | None]:
    validation = gather_examples(material.validation, pooling, context) if material.validation else None
    return gather_examples(material.training, pooling, context), validation


def _transitions(recordings: Sequence[Recording], classes: Sequence[str]) -> np.ndarray:
    return count_transitions(
        (one.targets[one.targets != UNKNOWN].tolist() for one in recordings), len(classes)
    )


def _smoother(
    material: Material,
    classifier: Classifier,
    pooling: Pooling,
    context: int,
    method: Smoothing,
    window: float,
) -> Smoother:
    """With the training videos' transitions, and the penalty that is best on the validation ones."""
    smoother = Smoother(material.classes, _transitions(material.training, material.classes), method, window)
    if method != "viterbi" or not material.validation:
        return smoother
    predicted = [
        class_probabilities(classifier, pooling, one.windows, context) for one in material.validation
    ]

    def merit(candidate: Smoother) -> float:
        return sum(f1 or 0 for f1 in _score(candidate, material.validation, predicted)["f1"].values())

    return max((replace(smoother, penalty=penalty) for penalty in PENALTIES), key=merit)


def _score(
    smoother: Smoother, recordings: Sequence[Recording], predicted: Sequence[np.ndarray]
) -> dict[str, Any]:
    pairs = zip(recordings, predicted, strict=True)
    return score((one.truth, smoother(probabilities, one.windows.edges)) for one, probabilities in pairs)
