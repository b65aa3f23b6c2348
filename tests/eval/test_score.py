import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.eval.reference import place

QUESTIONS = 30


@pytest.fixture
def feint6k(tmp_path):
    """Six rows a question, the true caption first; a video may be asked about again later."""
    path = tmp_path / "feint6k_msrvtt.csv"
    with path.open("w", newline="") as file:
        rows = [
            [f"msrvttvideo/video{q % 25}", f"a man does {q} {k}"] for q in range(QUESTIONS) for k in range(6)
        ]
        csv.writer(file).writerows([["video_id", "sentence"], *rows])
    return path


@pytest.fixture
def score(cli, feint6k, tmp_path):
    def run(matrix, suffix=".npy", questions=feint6k):
        path, out = tmp_path / f"scores{suffix}", tmp_path / "out.json"
        out.unlink(missing_ok=True)
        np.save(path, matrix) if suffix == ".npy" else torch.save(matrix, path)
        outcome = cli("score", questions, path, "--json", out)
        assert out.exists() == (outcome.status == 0)
        return json.loads(out.read_text())["rcad"] if outcome.status == 0 else outcome

    return run


def test_every_layout_gives_the_ranks_of_each_questions_own_block(score):
    matrix = np.random.default_rng(0).integers(8, size=(6 * QUESTIONS, QUESTIONS)).astype(np.float32)
    blocks = np.array([matrix[6 * q : 6 * q + 6, q] for q in range(QUESTIONS)])
    ranks = np.array([place(block, 0) for block in blocks])
    for rcad in (
        score(matrix),
        score(matrix.T),
        score(torch.tensor(matrix).bfloat16(), ".pt"),
        score(blocks),
        score(blocks.ravel()),
    ):
        assert [rcad[f"r{k}"] for k in (1, 2, 3)] == pytest.approx(
            [100 * np.mean(ranks <= k) for k in (1, 2, 3)]
        )
        assert (rcad["mean_rank"], rcad["median_rank"], rcad["questions"]) == (
            ranks.mean(),
            np.median(ranks),
            30,
        )


def test_a_full_matrix_shows_a_model_that_reads_only_the_wording(score):
    matrix = np.tile([1.0, 0, 0, 0, 0, 0], (QUESTIONS, QUESTIONS)).T
    assert score(matrix)["controls"]["wrong_video"]["r1"] == 100
    own = np.repeat(np.eye(QUESTIONS, dtype=bool), 6, axis=0)
    for filler in (0, -np.inf):
        rcad = score(np.where(own, matrix, filler))
        assert rcad["r1"] == 100 and "wrong_video" not in rcad["controls"]


def test_a_constant_matrix_scores_nothing(score):
    rcad = score(np.ones((6 * QUESTIONS, QUESTIONS)))
    assert (rcad["r3"], rcad["mean_rank"], rcad["ties"]) == (0, 6, QUESTIONS)


def test_questions_may_differ_in_length(score, jsonl):
    rows = [
        {"video": "a", "caption": "x", "counterfactual": "y"},
        {"video": "b", "caption": "x", "counterfactual": ["y", "z"]},
    ]
    assert score(np.array([2, 1, 0, 1, 2]), questions=jsonl(rows))["mean_rank"] == 2
    assert "holds no questions" in score(np.ones(1), questions=jsonl([{"video": "a", "caption": "x"}])).err


@pytest.mark.parametrize("where", [(0, 0), (1, 0), (0, 5)])
def test_nan_is_an_error(score, where):
    matrix = np.zeros((6 * QUESTIONS, QUESTIONS))
    matrix[where] = np.nan
    outcome = score(matrix)
    assert outcome.status == 2 and "NaN" in outcome.err and str(list(where)) in outcome.err


def test_a_wrong_shape_is_an_error_that_gives_the_right_one(score):
    outcome = score(np.zeros((6 * QUESTIONS + 6, QUESTIONS)))
    assert outcome.status == 2 and "[186, 30]" in outcome.err and "[180, 30]" in outcome.err


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_objects_and_damaged_files_are_refused(score, cli, feint6k, tmp_path):
    marker = tmp_path / "ran"
    outcomes = [
        score(np.array([Touch(marker)])),
        score(Touch(marker), ".pt"),
        score({"a": torch.ones(2)}, ".pt"),
    ]
    for name in ("scores.npy", "scores.pt"):
        for content in (b"", b"nonsense", (tmp_path / name).read_bytes()[:40]):
            (tmp_path / name).write_bytes(content)
            outcomes.append(cli("score", feint6k, tmp_path / name))
    assert all(outcome.status == 2 and "plain array" in outcome.err for outcome in outcomes)
    assert not marker.exists()
