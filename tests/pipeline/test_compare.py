"""`feint compare`, against SciPy's tests and `feint eval --against`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import feint
from feint.eval.bootstrap import Bootstrap
from feint.eval.comparison import BEFORE, RESAMPLES, Outcome, compare_outcomes, resamples_of
from feint.eval.figures import as_json
from tests.pipeline.tiny_project import metrics

VIDEOS = 40


def outcome(seed, hits, digest="same"):
    figures = {"rcad": {"r1": Bootstrap(range(VIDEOS)).percent(hits)}}
    resamples = {f"set/{key}": value for key, value in resamples_of(figures).items()}
    return Outcome(seed, {"set": as_json(figures) | {"protocol": {"test_set_digest": digest}}}, resamples)


def second_row(first, second):
    return compare_outcomes({"a": first, "b": second}, first)["set"]["rcad/r1"]["b"]


@given(st.integers(0, 1000), st.integers(2, 5), st.booleans())
def test_the_figures_equal_scipys_and_those_of_the_pooled_hits(state, count, paired):
    hits = np.random.default_rng(state).random((2, count, VIDEOS)) < [[[0.4]], [[0.6]]]
    seeds = [range(count), range(count) if paired else range(10, 10 + count)]
    row = second_row(*([*map(outcome, *side)] for side in zip(seeds, hits, strict=True)))
    a, b = 100 * hits.mean(2)
    assert (row["mean"], row["sd"]) == pytest.approx((b.mean(), b.std(ddof=1)))
    if min(np.ptp(a), np.ptp(b), np.ptp(b - a)) > 1e-6:
        test = stats.ttest_rel(b, a) if paired else stats.ttest_ind(b, a, equal_var=False)
        assert row["difference"]["over_seeds"] == pytest.approx(test.confidence_interval())
    pooled = [Bootstrap(range(VIDEOS)).percent(side.mean(0)) for side in hits]
    assert row["difference"]["over_videos"] == pytest.approx((pooled[1] - pooled[0]).interval, abs=1e-3)


@pytest.mark.parametrize(
    ("rights", "digest", "verdict"),
    [
        ([30, 31, 32], "same", "higher"),
        ([0, 1, 0], "same", "lower"),
        ([11, 11, 11], "same", "unclear"),  # every seed gains, but on one video
        ([10, 10, 40], "same", "unclear"),  # many videos gain, but with one seed
        ([30], "same", "higher, with these seeds"),
        ([30, 31, 32], "other", "tested on other clips"),
    ],
)
def test_a_verdict_needs_videos_and_seeds_to_agree(rights, digest, verdict):
    first = [outcome(seed, np.arange(VIDEOS) < 10) for seed in range(3)]
    second = [outcome(seed, np.arange(VIDEOS) < right, digest) for seed, right in enumerate(rights)]
    assert second_row(first, second)["difference"]["verdict"] == verdict


def test_real_runs_are_grouped_paired_and_drawn(finished, cli):
    runs = {
        f"runs/{name}-{seed}": (seed, rate)
        for name, rate in {"slow": 1e-5, "<b>": 0.03}.items()
        for seed in (1, 0)
    }
    for out, (seed, rate) in runs.items():
        given = {
            "out": Path(out),
            "train": {"seed": seed, "learning_rate": rate},
            "data.test.verbs": "test.jsonl",
        }
        assert feint.run("r.yaml", given) == metrics(out)
    for _ in range(2):
        shown = cli("compare", *runs, "--json", "c.json", "--html", "c.html", "--overwrite")
        assert shown.status == 0, shown.err
    compared = json.loads(Path("c.json").read_text())
    rows = compared["sets"]["verbs"]["rcad/r1"]
    assert list(rows) == [BEFORE, "slow-*", "<b>-*"]
    assert rows["<b>-*"]["values"] == [metrics(f"runs/<b>-{seed}")["verbs"]["rcad"]["r1"] for seed in (0, 1)]
    assert compared["recipes"]["<b>-*"]["settings"] == {"train.learning_rate": 0.03}
    for text in (shown.out, page := Path("c.html").read_text()):
        assert f"{rows['<b>-*']['mean']:.1f} ± {rows['<b>-*']['sd']:.1f}" in text
    assert "<b>" not in page

    pair = ["runs/slow-0", "runs/<b>-0"]
    direct = feint.evaluate(
        pair[1], "test.jsonl", "clips", against=pair[0], settings={"sensitivity_captions": 0}
    )
    change = feint.compare(pair)["sets"]["verbs"]["rcad/r1"]["<b>-0"]["difference"]
    assert change["mean"] == pytest.approx(direct["difference"]["rcad"]["r1"])
    assert change["over_videos"] == pytest.approx(direct["difference"]["rcad"]["intervals"]["r1"], abs=1e-3)


def test_copies_are_not_seeds_and_unusable_runs_are_named(finished, cli):
    (shutil.copytree("run", Path("copy")) / RESAMPLES).unlink()  # as an earlier version left it
    rows = feint.compare(["run", "./run", "copy"])["sets"]["verbs"]["rcad/r1"]
    assert list(rows) == [BEFORE, "run", "copy"] and rows["copy"]["difference"]["over_videos"] is None
    assert "clips is not a run" in cli("compare", "run", "clips").err
    Path("copy/metrics.json").write_text('{"verbs": 3}')
    assert "copy holds damaged results" in cli("compare", "run", "copy").err
    Path("copy/metrics.json").unlink()
    assert "copy has not been scored" in cli("compare", "run", "copy").err
