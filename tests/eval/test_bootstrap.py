import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from feint.eval.bootstrap import Bootstrap


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_on_many_videos_intervals_agree_with_scipy_resampling_them(statistic):
    random = np.random.default_rng(1)
    groups = [random.normal(random.normal(), 0.3, size=random.integers(1, 9)) for _ in range(600)]
    videos = [f"v{index}" for index, group in enumerate(groups) for _ in group]
    compute = getattr(np, statistic)
    expected = stats.bootstrap(
        (np.arange(600),),
        lambda drawn: compute(np.concatenate([groups[index] for index in drawn])),
        n_resamples=2000,
        method="percentile",
        rng=2,
    ).confidence_interval
    estimate = getattr(Bootstrap(videos), statistic)(np.concatenate(groups))
    assert estimate.value == pytest.approx(compute(np.concatenate(groups)))
    assert estimate.interval == pytest.approx(tuple(expected), abs=0.015)


def test_repeating_a_videos_questions_does_not_narrow_the_interval():
    hits = np.random.default_rng(0).random(80) < 0.6
    repeated = Bootstrap(np.repeat(np.arange(80), 10)).mean(np.repeat(hits, 10))
    assert repeated.interval == pytest.approx(Bootstrap(np.arange(80)).mean(hits).interval, abs=1e-5)


def test_a_paired_difference_has_the_width_that_theory_gives():
    random = np.random.default_rng(0)
    before = random.normal(0, 10, 400)
    gain = random.normal(1, 1, 400)
    videos = np.arange(400)
    low, high = (Bootstrap(videos).mean(before + gain) - Bootstrap(videos).mean(before)).interval
    margin = 1.96 * gain.std() / 20
    assert (low, high) == pytest.approx((gain.mean() - margin, gain.mean() + margin), abs=0.015)


def test_the_effect_is_the_mean_over_the_standard_deviation():
    values, bootstrap = np.random.default_rng(0).normal(-1, 2, 300), Bootstrap(np.arange(300))
    assert bootstrap.effect(values).value == pytest.approx(values.mean() / values.std())
    assert bootstrap.effect(5 * values).interval == pytest.approx(bootstrap.effect(values).interval, abs=1e-5)
    assert bootstrap.effect(np.full(300, 0.1)).interval == (0, 0)


@pytest.mark.parametrize(("hits", "videos"), [(0, 20), (1, 1), (20, 20), (3, 20), (21, 38), (97, 100)])
def test_a_recall_of_one_question_a_video_has_the_clopper_pearson_interval(hits, videos):
    exact = [100 * end for end in stats.binomtest(hits, videos).proportion_ci()]
    bootstrap, right = Bootstrap(np.arange(videos)), np.arange(videos) < hits
    assert bootstrap.percent(right).interval == pytest.approx(exact, abs=0.7)
    assert bootstrap.mean(100 * right).interval == bootstrap.percent(right).interval


@pytest.mark.parametrize("videos", [20, 38, 100, 500])
def test_a_difference_leaves_out_zero_when_the_exact_sign_test_does(videos):
    bootstrap, random = Bootstrap(np.arange(videos)), np.random.default_rng(videos)
    # Within about 0.01 of p = 0.05, the luck of the resamples decides.
    for won, lost in [(0, 0), (1, 0), (5, 0), (6, 0), (7, 1), (9, 1), (9, 2), (11, 2), (10, 3), (13, 3)]:
        place = random.permutation(videos)
        change = bootstrap.percent(place < won) - bootstrap.percent(place >= videos - lost)
        clear = won > 0 and stats.binomtest(won, won + lost).pvalue < 0.05
        assert (change.interval[0] > 0) == clear, (won, lost)
        assert change.interval[0] < change.value < change.interval[1]


def test_a_medians_interval_lies_between_the_order_statistics_of_the_sign_test():
    ranks = np.random.default_rng(0).permutation(40) + 1
    exact = stats.quantile_test(ranks).confidence_interval()
    assert Bootstrap(np.arange(40)).median(ranks, (1, 99)).interval == tuple(exact)
    assert Bootstrap(np.arange(3)).median([4, 5, 6], (1, 99)).interval == (1, 99)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 3)), min_size=1, max_size=20))
def test_a_weight_is_the_same_as_asking_again(rows):
    videos, hits, weights = map(np.array, zip(*rows, strict=True))
    weighted = Bootstrap(videos, weights=weights).percent(hits)
    repeated = Bootstrap(videos.repeat(weights)).percent(hits.repeat(weights))
    assert (weighted.value, *weighted.interval) == pytest.approx(
        (repeated.value, *repeated.interval), abs=1e-3
    )
    assert 0 <= weighted.interval[0] < weighted.interval[1] <= 100


def test_a_set_too_large_to_weigh_each_video_has_the_interval_of_the_normal_formula():
    videos = 200_000
    margin = 100 * 1.96 * (0.3 * 0.7 / videos) ** 0.5
    interval = Bootstrap(np.arange(videos)).percent(np.arange(videos) < 0.3 * videos).interval
    assert interval == pytest.approx((30 - margin, 30 + margin), abs=0.15 * margin)
