import pytest
from hypothesis import given
from hypothesis import strategies as st

from feint.data.moments import PARTS, end_to_end, jittered, shares


def test_a_count_stands_for_the_middles_of_equal_parts():
    assert shares(4) == (0.125, 0.375, 0.625, 0.875)


@pytest.mark.parametrize("count", range(2, PARTS + 1))
def test_end_to_end_takes_distinct_stored_frames_from_the_first_to_the_last(count):
    stored = [at * PARTS - 0.5 for at in shares(end_to_end(count))]
    assert stored == pytest.approx([round(place) for place in stored])
    assert (round(stored[0]), round(stored[-1])) == (0, PARTS - 1)
    assert len({round(place) for place in stored}) == count


@given(st.lists(st.floats(0, 1, exclude_max=True), min_size=2, max_size=PARTS - 1))
def test_jitter_keeps_the_ends_and_stays_inside_the_clip(phases):
    moments = end_to_end(len(phases))
    moved = jittered(moments, phases)
    assert (len(moved), moved[0], moved[-1]) == (len(phases), moments[0], moments[-1])
    assert list(moved) == sorted(moved)
