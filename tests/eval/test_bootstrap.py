import numpy as np
import pytest
from scipy import stats

from feint.eval.bootstrap import Bootstrap


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_intervals_agree_with_scipy_resampling_the_videos(statistic):
    random = np.random.default_rng(1)
    groups = [random.normal(random.normal(), 0.3, size=random.integers(1, 9)) for _ in range(150)]
    videos = [f"v{index}" for index, group in enumerate(groups) for _ in group]
    compute = getattr(np, statistic)
    expected = stats.bootstrap(
        (np.arange(150),),
        lambda drawn: compute(np.concatenate([groups[index] for index in drawn])),
        n_resamples=4000,
        method="percentile",
        rng=2,
    ).confidence_interval
    estimate = getattr(Bootstrap(videos), statistic)(np.concatenate(groups))
    assert estimate.value == pytest.approx(compute(np.concatenate(groups)))
    assert estimate.interval == pytest.approx(tuple(expected), abs=0.025)


def test_repeating_a_videos_questions_does_not_narrow_the_interval():
    hits = np.random.default_rng(0).random(80) < 0.6
    repeated = Bootstrap(np.repeat(np.arange(80), 10)).mean(np.repeat(hits, 10))
    assert repeated.interval == pytest.approx(Bootstrap(np.arange(80)).mean(hits).interval)


def test_a_paired_difference_has_the_width_that_theory_gives():
    random = np.random.default_rng(0)
    before = random.normal(0, 10, 400)
    gain = random.normal(1, 1, 400)
    videos = np.arange(400)
    low, high = (Bootstrap(videos).mean(before + gain) - Bootstrap(videos).mean(before)).interval
    margin = 1.96 * gain.std() / 20
    assert (low, high) == pytest.approx((gain.mean() - margin, gain.mean() + margin), abs=0.01)


def test_the_effect_is_the_mean_over_the_standard_deviation():
    values, bootstrap = np.random.default_rng(0).normal(-1, 2, 300), Bootstrap(np.arange(300))
    assert bootstrap.effect(values).value == pytest.approx(values.mean() / values.std())
    assert bootstrap.effect(5 * values).interval == pytest.approx(bootstrap.effect(values).interval)
    assert bootstrap.effect(np.full(300, 0.1)).interval == (0, 0)
