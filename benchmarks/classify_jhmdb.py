"""`own-clips` as a classifier on J-HMDB, beside the untouched model and a tuned logistic regression.

    python -m benchmarks.classify_jhmdb JHMDB WORK [--seeds 0 1 2] [--features FOLDER] [--set KEY=VALUE...]

JHMDB holds train/CLASS/ and validation/CLASS/, with clips named sSOURCE_cNUMBER. The regression gets the
mean of the same frames' vectors from the same frozen model, and all of the training folder. Its penalty and
scaling are chosen there, by five-fold cross-validation that keeps a source video's clips together.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import feint
from feint.data.clips import open_clips
from feint.eval.bootstrap import Bootstrap
from feint.eval.classification import scoring
from feint.eval.encoding import ClipToEncode, encode_clips, encode_texts
from feint.models.classes import Classes
from feint.records import WHOLE

PAIR = ("sit", "stand")


def vectors(model, clips, cache):
    jobs = {number: ClipToEncode(clips, number, False) for number in range(len(clips.samples))}
    encoded = encode_clips({"model": model}, jobs, 8, WHOLE, cache)["model"]
    return np.stack([encoded[number][0] for number in jobs])


def cosines(model, clips, labels, cache):
    """What `feint classify` takes the largest of."""
    classes = Classes(tuple(labels))
    texts = encode_texts(model, scoring.captions_of(classes), WHOLE, "Encoding labels", cache)
    return scoring.cosines(classes, texts, vectors(model, clips, cache))


def labels_and_sources(clips):
    rows = [(one.labels[0], Path(one.clip.video).stem.partition("_")[0]) for one in clips.samples]
    return map(np.array, zip(*rows, strict=True))


def regression(features, labels, sources):
    steps = Pipeline([("scale", StandardScaler()), ("fit", LogisticRegression(max_iter=2000))])
    grid = [
        {"fit__C": np.logspace(-3, 1, 5)},
        {"scale": ["passthrough"], "fit__C": np.logspace(1, 4, 4)},
    ]
    search = GridSearchCV(steps, grid, cv=GroupKFold(5)).fit(features, labels, groups=sources)
    print(f"Regression: {search.best_params_}, {100 * search.best_score_:.1f}% in cross-validation")
    return search


def main(given):
    work, cache = given.work, given.features or given.work / "features"
    settings = {
        "data.annotations": given.jhmdb / "train",
        "data.test.validation": given.jhmdb / "validation",
        "data.dataset": work / "dataset",
        "train.feature_cache": cache,
    } | dict(setting.split("=", 1) for setting in given.set)
    runs = {seed: work / f"seed-{seed}" for seed in given.seeds}
    reported = [
        feint.run("own-clips", settings | {"out": out, "train.seed": seed})["validation"]["classification"]
        for seed, out in runs.items()
    ]
    train, test = open_clips(work / "dataset", None), open_clips(given.jhmdb / "validation", None)
    (truth, sources), start = labels_and_sources(test), feint.load(runs[given.seeds[0]] / "checkpoints/start")
    fitted = regression(vectors(start, train, cache), *labels_and_sources(train))
    labels = fitted.classes_
    scores = {
        "untouched": [cosines(start, test, labels, cache)],
        "logistic regression": [fitted.decision_function(vectors(start, test, cache))],
        "own-clips": [cosines(feint.load(out), test, labels, cache) for out in runs.values()],
    }
    in_pair, pair = np.isin(truth, PAIR), np.isin(labels, PAIR)
    tasks = {
        f"{len(truth)} clips, {len(labels)} classes": (slice(None), slice(None)),
        f"the {in_pair.sum()} of sit and stand, all classes": (in_pair, slice(None)),
        "the same, sit against stand": (in_pair, pair),
    }
    for task, (rows, columns) in tasks.items():
        hits = {
            name: np.array([labels[columns][one[rows][:, columns].argmax(1)] == truth[rows] for one in seeds])
            for name, seeds in scores.items()
        }
        estimates = [Bootstrap(sources[rows]).percent(own.mean(0)) for own in hits.values()]
        cells = [
            "{:.1f} [{:.1f}, {:.1f}]".format(e.value, *e.interval)
            for e in [*estimates, estimates[2] - estimates[1]]
        ]
        print(f"| {task} | {' | '.join(cells)} | seeds {(100 * hits['own-clips'].mean(1)).round(1)}")
    print("The runs reported", [round(figures["accuracy"], 1) for figures in reported])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jhmdb", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--features", type=Path)
    parser.add_argument("--set", nargs="+", default=[])
    main(parser.parse_args())
