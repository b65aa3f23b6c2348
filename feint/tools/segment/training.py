"""Training a segmenter, and the ablation of its parts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from feint.config.segment import SegmentConfig, Smoothing
from feint.errors import InputError
from feint.journal import cache_folder
from feint.progress import note, track
from feint.tools.inputs import is_feature_file
from feint.tools.segment.classifiers import LinearBaseline, fit_trees, gather_examples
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
    poolings = {"pretrained": first_pooling(material.encoder.pooling, material.training)}
    if settings.steps:
        rate = settings.learning_rate or (1e-4 if material.encoder.pooling else 1e-3)
        learned = (material.training, material.validation, len(material.classes), rate, settings)
        poolings["finetuned"] = finetune(poolings["pretrained"], *learned)
    tuned = _smoothed(_best(material, poolings, settings), material.validation, settings.smoothing)
    model = _refitted(material, tuned)
    figures: dict[str, Any] = {"videos": {"training": sides.pop("train"), **sides}}
    if measured := material.test or material.validation:
        side, scored = ("test", model) if material.test else ("validation", tuned)
        figures[side] = _scorer(scored, measured)(scored.smoother)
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


def _fit(material: Material, pooling: Pooling, settings: SegmentConfig, linear: bool = False) -> Segmenter:
    training = gather_examples(material.training, pooling, settings.context_windows)
    held_out = (
        gather_examples(material.validation, pooling, settings.context_windows)
        if material.validation
        else None
    )
    classifier = LinearBaseline(training) if linear else fit_trees(training, held_out, settings)
    sequences = (one.targets[one.targets != UNKNOWN].tolist() for one in material.training)
    transitions = count_transitions(sequences, len(material.classes))
    smoother = Smoother(material.classes, transitions, settings.smoothing, settings.window)
    return Segmenter(material.encoder, pooling, classifier, smoother, settings)


def _best(material: Material, poolings: Mapping[str, Pooling], settings: SegmentConfig) -> Segmenter:
    """Trees on the finetuned pooling, unless it is not clearly the better one on the validation videos."""
    names = list(poolings)[0 if material.validation else -1 :]
    models = [
        _fit(material, poolings[name], settings)
        for name in track(names, "Fitting trees", len(names), "models")
    ]
    if len(models) == 1:
        return models[0]
    before, after = (model.trees.best_score for model in models)
    best = int(after < (1 - FINETUNING_MARGIN / len(material.validation) ** 0.5) * before)
    note(f"Kept the {names[best]} pooling. Validation loss: pretrained {before:.3f}, finetuned {after:.3f}.")
    return models[best]


def _smoothed(model: Segmenter, validation: Sequence[Recording], method: Smoothing) -> Segmenter:
    """Under this smoothing, with the penalty that is best on the validation videos."""
    smoother = replace(model.smoother, method=method)
    if method == "viterbi" and validation:
        scores, candidates = (
            _scorer(model, validation),
            (replace(smoother, penalty=cost) for cost in PENALTIES),
        )
        smoother = max(candidates, key=lambda one: sum(f1 or 0 for f1 in scores(one)["f1"].values()))
    return replace(model, smoother=smoother)


def _refitted(material: Material, model: Segmenter, linear: bool = False) -> Segmenter:
    """With as many trees, grown on the validation videos too: little data cannot spare them."""
    if not material.validation:
        return model
    everything = replace(material, training=material.training + material.validation, validation=[])
    settings = model.settings if linear else replace(model.settings, rounds=model.trees.num_boosted_rounds())
    new = _fit(everything, model.pooling, settings, linear)
    return replace(
        model, trees=new.trees, smoother=replace(model.smoother, transitions=new.smoother.transitions)
    )


def _ablation(material: Material, poolings: Mapping[str, Pooling], settings: SegmentConfig) -> dict[str, Any]:
    """Each pooling with each classifier, without context: under averaging, then under Viterbi decoding."""
    rows: dict[Smoothing, dict[str, Any]] = {"average": {}, "viterbi": {}}
    for name, kind in track(
        product(poolings, ("linear", "XGBoost")), "Ablating", 2 * len(poolings), "models"
    ):
        tuned = _fit(material, poolings[name], replace(settings, context=False), kind == "linear")
        final = _refitted(material, tuned, kind == "linear") if material.test else tuned
        scores = _scorer(final, material.test or material.validation)
        for method, row in rows.items():
            row[f"{name} pooling, {kind}, {method}"] = scores(
                _smoothed(tuned, material.validation, method).smoother
            )
    return rows["average"] | rows["viterbi"]


def _scorer(model: Segmenter, recordings: Sequence[Recording]) -> Callable[[Smoother], dict[str, Any]]:
    """The model's figures on these recordings under any smoother, for one pass of its classifier."""
    predicted = [(one, model.probabilities(one.windows)) for one in recordings]
    return lambda smoother: score((one.truth, smoother(found, one.windows.edges)) for one, found in predicted)


def _require_two_classes(classes: Collection[str]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"The training videos show only {', '.join(classes)}. Label a second class, or lower --stride "
            "if its segments are shorter than that."
        )
