"""Several runs side by side: each recipe's mean and spread over its seeds, and paired differences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import save

from feint.eval.bootstrap import TAIL, Estimate
from feint.eval.figures import Figure, Figures, look_up
from feint.files import atomic

if TYPE_CHECKING:
    from feint.eval.results import Results

MEASURES = {
    "classification/accuracy": "accuracy",
    "rcad/r1": "RCAD R@1",
    "paraphrase/r1": "reworded R@1",
    "t2v/r1": "text to video R@1",
    "t2v/r5": "text to video R@5",
    "v2t/r1": "video to text R@1",
}
BEFORE = "before training"
RESAMPLES = "logs/resamples.safetensors"
"""Below a run's folder, by `MODEL/SET/MEASURE`."""


@dataclass(frozen=True)
class Outcome:
    """One model's scores."""

    seed: int
    figures: Mapping[str, Figures]
    """By test set, as in metrics.json."""
    resamples: Mapping[str, np.ndarray]
    """By `SET/MEASURE`, as from `resamples_of`. Runs that an earlier version scored have none."""


def resamples_of(figures: Figures) -> dict[str, np.ndarray]:
    """(2, R) for each measure: all that a later paired difference needs of a model's estimates."""
    found = {
        measure: figures.get(measure.split("/")[0], {}).get(measure.split("/")[1]) for measure in MEASURES
    }
    return {key: np.array([one.lows, one.highs], np.float32) for key, one in found.items() if one is not None}


def write_resamples(run: Path, results: "Results") -> None:
    arrays = {
        f"{label}/{name}/{measure}": array
        for name, result in results.sets.items()
        for label, own in result.resamples.items()
        for measure, array in own.items()
    }
    with atomic(run / RESAMPLES) as temporary:
        temporary.write_bytes(save(arrays))


def compare_outcomes(recipes: Mapping[str, Sequence[Outcome]], starts: Sequence[Outcome]) -> Figures:
    """By test set, measure and recipe. The first is set against its `starts`, and the rest against it."""
    first = next(iter(recipes))
    table: Figures = defaultdict(dict)
    for name in dict.fromkeys(name for runs in recipes.values() for run in runs for name in run.figures):
        for measure in MEASURES:
            scored = {
                label: kept
                for label, runs in {BEFORE: starts, **recipes}.items()
                if (kept := [run for run in runs if _figure(run, name, measure)])
            }
            for label, runs in scored.items():
                values = _values(runs, name, measure)
                row: Figures = {
                    "mean": float(values.mean()),
                    "sd": float(values.std(ddof=1)) if len(runs) > 1 else None,
                }
                row |= {"values": values.tolist(), "seeds": [run.seed for run in runs]}
                against = BEFORE if label == first else first
                if label != BEFORE and against in scored:
                    row["difference"] = {"against": against} | _difference(
                        runs, scored[against], name, measure
                    )
                table[name].setdefault(measure, {})[label] = row
    return dict(table)


def _figure(run: Outcome, name: str, measure: str) -> Figure | None:
    return look_up(run.figures.get(name, {}), *measure.split("/"))


def _values(runs: Sequence[Outcome], name: str, measure: str) -> np.ndarray:
    return np.array([figure.value for run in runs if (figure := _figure(run, name, measure))])


def _difference(runs: Sequence[Outcome], others: Sequence[Outcome], name: str, measure: str) -> Figures:
    if len({run.figures[name]["protocol"]["test_set_digest"] for run in (*runs, *others)}) > 1:
        return dict.fromkeys(["mean", "over_videos", "over_seeds"]) | {"verdict": "tested on other clips"}
    ours, theirs = _values(runs, name, measure), _values(others, name, measure)
    if [run.seed for run in runs] == [run.seed for run in others]:
        over_seeds = _t_interval(ours - theirs)
    else:
        over_seeds = _t_interval(ours, -theirs)
    estimates = [_mean_estimate(side, name, measure) for side in (runs, others)]
    over_videos = None
    if estimates[0] and estimates[1] and estimates[0].lows.shape == estimates[1].lows.shape:
        over_videos = list((estimates[0] - estimates[1]).interval)
    mean = float(ours.mean() - theirs.mean())
    signs = {Figure(mean, *bounds).sign for bounds in (over_videos, over_seeds) if bounds}
    verdict = "higher" if signs == {1} else "lower" if signs == {-1} else "unclear"
    if verdict != "unclear" and not (over_videos and over_seeds):
        verdict += ", with these seeds" if over_videos else ", on these videos"
    return {"mean": mean, "over_videos": over_videos, "over_seeds": over_seeds, "verdict": verdict}


def _mean_estimate(runs: Sequence[Outcome], name: str, measure: str) -> Estimate | None:
    """The same videos get the same resamples in every run, so the mean's are the mean of theirs."""
    found = [run.resamples[key] for run in runs if (key := f"{name}/{measure}") in run.resamples]
    if len(found) < len(runs) or len({one.shape for one in found}) > 1:
        return None
    return Estimate(float(_values(runs, name, measure).mean()), *np.mean(found, 0))


def _t_interval(*samples: np.ndarray) -> list[float] | None:
    """For the sum of independent samples' means: Student's for one sample, and Welch's for two."""
    from scipy.special import stdtrit

    sizes = np.array([len(sample) for sample in samples])
    if sizes.min() < 2:
        return None
    mean = float(sum(sample.mean() for sample in samples))
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    if not variances.any():
        return [mean, mean]
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    half = float(stdtrit(freedom, 1 - TAIL) * np.sqrt(variances.sum()))
    return [mean - half, mean + half]


COLUMNS = ["", "seeds", "mean ± sd", "against", "difference", "over videos", "over seeds", "verdict"]
LEGEND = (
    "Figures are in percent, and brackets hold 95% intervals of the difference. Over videos: the test "
    "videos are resampled, the same for both sides. Over seeds: a t interval, paired where both sides have "
    "the same seeds. A verdict needs both to leave out zero."
)


def rows(recipes: Mapping[str, Any]) -> Iterator[list[str]]:
    """One measure's figures as cells under `COLUMNS`."""
    for label, row in recipes.items():
        spread = "" if row["sd"] is None else f" ± {row['sd']:.1f}"
        cells = [label, str(len(row["seeds"])), f"{row['mean']:.1f}{spread}"]
        if change := row.get("difference"):
            bounds = [
                Figure(0, *change[key]).bounds() if change[key] else ""
                for key in ("over_videos", "over_seeds")
            ]
            mean = "" if change["mean"] is None else f"{change['mean']:+z.1f}"
            cells += [change["against"], mean, *bounds, change["verdict"]]
        yield cells + [""] * (len(COLUMNS) - len(cells))
