"""Intervals and verdicts on small simulated sets. benchmarks/eval_intervals.py runs more, for longer."""

import pytest

from benchmarks import eval_intervals as simulation


@pytest.mark.parametrize("videos", simulation.SIZES)
@pytest.mark.parametrize("layout", simulation.LAYOUTS)
def test_intervals_hold_the_truth_95_times_in_100(layout, videos):
    for case in (simulation.recall, 0.05), (simulation.difference, 0.1, 0.01):
        assert simulation.coverage(simulation.feint_interval, layout, case, videos, 120) >= 95


def test_the_simulation_catches_an_interval_that_is_too_narrow():
    case = simulation.recall, 0.05
    assert simulation.coverage(simulation.percentile_interval, "one question a video", case, 20, 120) < 80


@pytest.mark.parametrize("models", ["equal models", "a gain from the wording alone"])
def test_no_gain_from_the_video_is_claimed_where_there_is_none(models):
    assert simulation.verdicts(simulation.MODELS[models], 20, 60)["good"] <= 2.5


def test_a_large_gain_is_found():
    assert simulation.verdicts(simulation.MODELS["a gain of 30 points from the video"], 100, 10)["good"] > 80
