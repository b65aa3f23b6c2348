"""The ablation of Ramanathan et al., and feint's additions to it, on held-out MSR-VTT clips.

Usage: python benchmarks/temporal_ablation.py MSRVTT CACHE

MSRVTT holds clips/ and captions.jsonl. Heads are trained on fold 0, on which the defaults were chosen,
and tested on fold 1. For retrieval, a clip has a topic if five of its twenty captions name it.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.config.temporal import TemporalConfig
from feint.eval.bootstrap import Bootstrap
from feint.tools.backbone import ImageBackbone
from feint.tools.temporal.metrics import average_precisions, chance_precision, order_distances, video_vectors
from feint.tools.temporal.model import TemporalModel, train

DEFAULT = TemporalConfig(size=96)
PAPER = replace(
    DEFAULT,
    whiten=False,
    head="projection",
    loss="hinge",
    hard_negatives=6,
    dropout=0.5,
    steps=150,
    learning_rate=1e-3,
)
ROWS = {
    "paper, pairwise context": replace(PAPER, context="pairwise"),
    "paper, no future": replace(PAPER, context="no-future"),
    "paper, no hard negatives": replace(PAPER, hard_negatives=0),
    "paper, full": PAPER,
    "residual head, softmax loss": replace(DEFAULT, whiten=False),
    "whitening alone": replace(DEFAULT, steps=1, learning_rate=0),
    "default": DEFAULT,
}
TOPICS = {
    "cooking": "cooking cook cooks food kitchen recipe dish ingredients chef",
    "sport": "basketball football soccer baseball tennis wrestling sports volleyball golf",
    "music": "singing sings song band guitar concert singer",
    "vehicles": "car cars vehicle driving truck engine",
    "cartoon": "cartoon animated animation anime spongebob",
    "gaming": "minecraft gameplay videogame gamer",
    "news": "news reporter anchor interview interviewed",
    "animals": "dog cat dogs cats animals animal horse fish bird",
    "fashion": "makeup fashion runway hair models",
}


def topic(captions):
    votes = {
        name: sum(not set(words.split()).isdisjoint(caption.split()) for caption in captions)
        for name, words in TOPICS.items()
    }
    best = max(votes, key=votes.get)
    return best if votes[best] >= 5 else None


def measure(model, videos, topics):
    """Per video: Kendall distance under each search, and average precision."""
    embedded = [model.embed(frames) for frames in videos]
    vectors = video_vectors(frames for frames, name in zip(embedded, topics, strict=True) if name)
    precisions = average_precisions(vectors, list(filter(None, topics)))
    return order_distances(embedded, "greedy"), order_distances(embedded, "consensus"), precisions


def change(after, before):
    difference = Bootstrap(np.arange(len(after))).mean(after - before)
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(difference.value, *difference.interval)


if __name__ == "__main__":
    data, cache = Path(sys.argv[1]), Path(sys.argv[2])
    clips = [json.loads(line) for line in (data / "captions.jsonl").read_text().splitlines()]
    folds = [[data / "clips" / f"{clip['video']}.mp4" for clip in clips if clip["fold"] == n] for n in (0, 1)]
    topics = [topic(clip["captions"]) for clip in clips if clip["fold"] == 1]
    untrained = TemporalModel(ImageBackbone(DEFAULT.encoder, DEFAULT.size))
    videos = list(untrained.features(folds[1], cache).values())
    print(
        f"{len(videos)} test clips, {sum(map(bool, topics))} with a topic. Order (greedy, consensus) and mAP:"
    )
    print(f"{'chance':<28}  50.0  50.0{chance_precision(list(filter(None, topics))):6.1f}")
    results = {}
    for name, settings in {"untrained": None, **ROWS}.items():
        results[name] = measure(
            train(folds[0], settings, cache)[0] if settings else untrained, videos, topics
        )
        print(f"{name:<28}" + "".join(f"{values.mean():6.1f}" for values in results[name]), flush=True)
    (greedy, consensus, precision), (new_greedy, new, new_precision) = (
        results["untrained"],
        results["default"],
    )
    print("Order, default against untrained and greedy:", change(new, greedy))
    print("Order, the head alone: greedy", change(new_greedy, greedy), "consensus", change(new, consensus))
    print("mAP:", change(new_precision, precision))
