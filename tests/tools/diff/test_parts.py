from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.diff_wordings import label_of, wordings
from feint.tools.diff.asking import Opinion, read_answer
from feint.tools.diff.footage import Footage
from feint.tools.diff.localising import ordered_viterbi, pick_frames, stage_spans
from feint.tools.diff.reading import Reader
from feint.tools.diff.wording import read_by_rule


def score_matrices(least_frames):
    shapes = st.integers(1, 5).flatmap(lambda k: st.tuples(st.just(k), st.integers(least_frames(k), 9)))
    return arrays(float, shapes, elements=st.floats(-12, 0, width=16))


@given(score_matrices(lambda stages: stages))
def test_viterbi_equals_brute_force(logs):
    stages, frames = logs.shape
    paths = [
        np.searchsorted(cuts, range(frames), "right") for cuts in combinations(range(1, frames), stages - 1)
    ]
    found = ordered_viterbi(logs)
    assert found.tolist() in [path.tolist() for path in paths]
    assert logs[found, range(frames)].sum() == pytest.approx(
        max(logs[path, range(frames)].sum() for path in paths)
    )


@given(score_matrices(lambda stages: 1), st.floats(0.5, 30), st.booleans(), st.data())
def test_picked_frames_are_distinct_and_inside_however_short_the_video(scores, fps, ordered, data):
    spans, total = stage_spans(scores, ordered), scores.shape[1]
    linked = data.draw(st.lists(st.sampled_from(spans), min_size=1))
    picked = pick_frames(linked, True, total, fps)
    assert len(set(picked)) == min(3, total) and 0 <= min(picked) <= max(picked) < total
    assert linked[0][0] <= pick_frames(linked, False, total, fps)[0] <= linked[0][1]


def test_frames_are_picked_as_in_the_paper():
    assert pick_frames([(2, 7), (8, 20)], False, 30, 8) == [4]
    assert pick_frames([(2, 7), (8, 20)], True, 30, 8) == [8, 11, 14]
    assert pick_frames([(28, 29)], True, 30, 8) == [23, 26, 29]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("A is deeper.\nAnswer: b", "b"),
        ("**Answer:** Video A.", "a"),
        ('{"why": "a bit", "answer": "c"}', "c"),
        ("The answer is B", "b"),
        ("a", "a"),
        *(
            (reply, None)
            for reply in [
                "",
                "A person squats.",
                "Answer: a or b",
                "Answer: d",
                "I cannot answer a",
                "Answer: not a",
                "plan b",
            ]
        ),
    ],
)
def test_only_a_plain_answer_is_read_as_one(reply, answer):
    assert read_answer(reply) == answer


@given(st.floats(0, 1), st.floats(0, 1))
def test_swapping_the_videos_swaps_the_answer(with_a_first, with_b_first):
    forwards = Opinion((with_a_first, 1 - with_b_first)).prediction(forced=False)
    backwards = Opinion((with_b_first, 1 - with_a_first)).prediction(forced=False)
    assert forwards + backwards in ("ab", "ba", "cc")


def test_the_rules_misread_no_development_wording():
    read = [(text, label, label_of(read_by_rule(text))) for text, label in wordings("development")]
    assert [text for text, label, found in read if found not in (label, "other")] == []
    assert np.mean([found == label for _, label, found in read]) > 0.97


def test_measures_agree_with_how_the_clip_was_drawn(ball):
    # Still for 0.5 s, 4 pixels a frame for 0.8 s, still for 0.6 s, and back at that speed for 0.4 s.
    positions = 20 + 4 * np.cumsum([0] * 6 + [1] * 8 + [0] * 6 + [-1] * 4)
    values = Footage.open(ball("known", positions)).motion.values()
    times = {"start": 0.5, "finish": 2.3, "duration": 1.8, "moving": 1.2, "pause": 1.1, "length": 2.4}
    assert {name: values[name] for name in times} == pytest.approx(times, abs=0.01)
    pixels = {"speed": 40, "distance": 48, "range": 32, "width": 32, "right": 32}
    assert {name: 64 * values[name] for name in pixels} == pytest.approx(pixels, rel=0.1)


def test_sampling_goes_by_time_and_trims_exclude_their_end(ball):
    footage = Footage.open(ball("sampled", range(40)), trim=slice(10, 30))
    assert len(footage.kept) == 20
    assert footage.sample(4) == [1, 3, 6, 8, 11, 13, 16, 18]


@pytest.mark.parametrize("statement", ["the person leans further forward", "the knees are more bent"])
def test_a_pose_is_never_taken_for_a_measure(statement):
    assert Reader("no/such-model")(statement) is None
