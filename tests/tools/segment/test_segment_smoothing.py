from itertools import groupby, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feint.tools.segment import writing
from feint.tools.segment.label_files import read_labels
from feint.tools.segment.segments import Segment
from feint.tools.segment.smoothing import average_and_merge, count_transitions, viterbi


@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([0, 0.5, 3]))
def test_viterbi_finds_the_best_of_all_paths(seed, length, penalty):
    random = np.random.default_rng(seed)
    evidence, transitions = (
        2 * random.normal(size=(length, 3)),
        count_transitions([random.integers(3, size=9)], 3),
    )

    def merit(path):
        switches = sum(transitions[a, b] - penalty for a, b in pairwise(path) if a != b)
        return evidence[range(length), path].sum() + switches

    assert merit(viterbi(evidence, transitions, penalty)) == pytest.approx(
        max(map(merit, product(range(3), repeat=length)))
    )


def test_learned_transitions_settle_an_unclear_segment():
    evidence = np.log([[0.9, 0.05, 0.05]] * 3 + [[0.02, 0.5, 0.48]] * 3)
    assert viterbi(evidence, count_transitions([], 3), 1)[-1] == 1
    assert viterbi(evidence, count_transitions([[0, 0, 2]] * 5, 3), 1)[-1] == 2


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 6))
def test_merging_leaves_no_short_run(seed, length, shortest):
    probabilities = np.random.default_rng(seed).dirichlet([1, 1, 1], length)
    runs = [len(list(run)) for _, run in groupby(average_and_merge(probabilities, 0, shortest))]
    assert min(runs) >= min(shortest, length)


def test_a_short_run_joins_the_likelier_neighbour():
    probabilities = np.array([[1, 0, 0]] * 2 + [[0.1, 0.5, 0.4]] + [[0, 0, 1]] * 2)
    assert average_and_merge(probabilities, 0, 2).tolist() == [0, 0, 2, 2, 2]


def test_labels_stay_text_in_every_output(tmp_path):
    labels = ["=1+1", "'-x", "<b>a</b> --> &\n\nb", "$\\nonsense$", "background"]
    runs = [Segment(3600 * n, 3600 * (n + 1), label, 0.5) for n, label in enumerate(labels)]
    for suffix in writing.KINDS:
        writing.write(tmp_path / f"out{suffix}", {"@v": runs})
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'@v,0,3600,'=1+1,0.5"
    for name in ("out.csv", "out.json"):
        assert [run.label for run in read_labels(tmp_path / name)["@v"].segments][::2] == labels[::2]
    assert read_labels(tmp_path / "out.csv")["@v"].segments[1].label == "'-x"
    cues = (tmp_path / "out.vtt").read_text().split("\n\n")
    assert (cues[0], len(cues)) == ("WEBVTT", 6)
    assert cues[3] == "02:00:00.000 --> 03:00:00.000\n&lt;b&gt;a&lt;/b&gt; --&gt; &amp; b"
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
