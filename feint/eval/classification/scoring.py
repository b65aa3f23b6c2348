"""The best class for each clip, and the figures where the true one is known. Nothing here runs a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feint.data.annotations.ids import video_key
from feint.data.annotations.labels import label_captions, label_words
from feint.eval.bootstrap import Bootstrap
from feint.eval.figures import Figures
from feint.eval.ranks import as_array
from feint.models.classes import Classes
from feint.records import Sample


def distinct(labels: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each class."""
    first: dict[str, str] = {}
    for label in labels:
        first.setdefault(label_words(label), label)
    return tuple(first.values())


def labels_of(samples: Iterable[Sample]) -> list[str]:
    return sorted({label for sample in samples for label in sample.labels})


def classes_for(samples: Sequence[Sample], remembered: Iterable[Classes | None]) -> Classes | None:
    """Those among which models are tested on labelled clips: all that they know, and the clips' own."""
    known = [classes for classes in remembered if classes] or [Classes(())]
    own = labels_of(samples)
    labels = distinct([*(label for classes in known for label in classes.labels), *own])
    return Classes(labels, known[-1].templates) if own and len(labels) > 1 else None


def captions_of(classes: Classes) -> list[str]:
    return [text for label in classes.labels for text in label_captions(label, classes.templates)]


def cosines(classes: Classes, texts: Mapping[str, Any], clips: np.ndarray) -> np.ndarray:
    """(N, classes), from each caption's vector and (N, D) clip vectors."""
    vectors = np.stack([as_array(texts[text]) for text in captions_of(classes)])
    means = vectors.reshape(len(classes.labels), len(classes.templates), -1).mean(1)
    return clips @ (means / np.linalg.norm(means, axis=1, keepdims=True)).T


def figures(samples: Sequence[Sample], labels: Sequence[str], predicted: np.ndarray) -> Figures:
    """Over the clips whose class is among `labels`, if any. One with several is right with any of them."""
    number_of = {label_words(label): number for number, label in enumerate(labels)}
    rows = []
    for sample, choice in zip(samples, predicted.tolist(), strict=True):
        if true := [number_of[words] for words in map(label_words, sample.labels) if words in number_of]:
            rows.append((choice if choice in true else true[0], choice, video_key(sample.clip.video)))
    if not rows:
        return {}
    truth, chosen, videos = map(np.array, zip(*rows, strict=True))
    hits, confusion = truth == chosen, np.zeros((len(labels), len(labels)), int)
    np.add.at(confusion, (truth, chosen), 1)
    sizes = confusion.sum(1)
    return {
        "accuracy": Bootstrap(videos).percent(hits),
        "mean_class_accuracy": Bootstrap(videos, weights=1 / sizes[truth]).percent(hits),
        "commonest_class": 100 * float(sizes.max()) / len(hits),
        "clips": len(hits),
        "labels": list(labels),
        "by_class": {
            labels[number]: {
                "accuracy": Bootstrap(videos[truth == number]).percent(hits[truth == number]),
                "clips": int(sizes[number]),
            }
            for number in np.flatnonzero(sizes).tolist()
        },
        "confusion": confusion.tolist(),
    }
