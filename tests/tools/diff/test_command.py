import json
from functools import partial

import numpy as np
import pytest
from PIL import Image


def observant(text, pictures):
    if pictures:
        return f"I looked.\nAnswer: {'a' if pictures[0].max() > pictures[-1].max() else 'b'}"
    replies = {
        "Two videos": "1. The ball is brighter\n2. Video A is nicer\n3. The ball moves faster\nThanks!",
        "Split": "**Approach**: ball at left; a ball\nlanding: ball at right; a ball; something round",
        "These captions": "something round",
        "The action": "Landng, nonsense",
        "These statements": "1: 2\n2: 1\n3: 1",
        "Does each": "1: opposite\n2: same",
    }
    return next(reply for opening, reply in replies.items() if text.startswith(opening))


def predictions(result):
    return [difference["prediction"] for difference in result["differences"]]


def test_measured_statements_need_no_model_swap_with_the_videos_and_tie_with_themselves(diff, quick, slow):
    statements = [
        "the ball is faster",
        "it is not as quick",
        "it takes less time",
        "it stays closer to the start",
    ]
    options = ("--model", "no/such-model")
    assert predictions(diff(quick, slow, *statements, options=options)) == list("abab")
    assert predictions(diff(slow, quick, *statements, options=options)) == list("baba")
    assert predictions(diff(quick, quick, *statements, options=options)) == list("cccc")


def test_the_open_task_against_a_server(diff, serve, quick, slow, no_large_models, tmp_path):
    result = diff(slow, quick, options=(*serve(observant), "--count", 2))
    brighter, faster = result["differences"]
    assert (brighter["description"], brighter["prediction"], brighter["stages"]) == (
        "the ball is brighter",
        "b",
        ["landing"],
    )
    assert brighter["frames"]["a"][0] > 12 and brighter["frames"]["b"][0] > 6
    assert (faster["method"], faster["prediction"]) == ("measured", "b")
    assert [stage["captions"] for stage in result["stages"]] == [["ball at left"], ["ball at right"]]
    assert (tmp_path / "out.html").read_text().count("data:image/jpeg") == 2 + 6


def test_a_statement_about_one_stage_is_measured_in_that_stage(diff, serve, ball, no_large_models):
    steps = [1] * 10 + [5] * 10
    late, early = (
        ball(name, 15 + np.cumsum(order)) for name, order in [("late", steps), ("early", steps[::-1])]
    )
    statements = ["the approach is faster", "the landing is faster", "the ball is faster"]
    assert predictions(diff(late, early, *statements, options=serve(observant))) == list("bac")


def test_a_model_that_always_says_a_finds_no_difference(diff, serve, quick, slow, no_large_models):
    assert predictions(diff(quick, slow, "the ball is rounder", options=serve(lambda *_: "Answer: a"))) == [
        "c"
    ]


def test_an_invalid_reply_is_never_an_answer(cli, diff, serve, quick, slow, no_large_models):
    options = serve(
        lambda text, pictures: "Answer: a" if pictures and pictures[0].max() > 200 else "A fine day."
    )
    result = diff(quick, slow, "the ball is rounder", "the ball is faster", options=options)
    assert predictions(result) == [None, "a"]
    assert result["differences"][0]["problem"] == "the reply names no answer"
    outcome = cli("diff", quick, slow, "--action", "rolling", "--statement", "the ball is rounder", *options)
    assert (outcome.status, outcome.out) == (2, "")


def test_text_stays_text_on_the_page_and_other_pages_are_left_alone(cli, diff, quick, slow, tmp_path):
    diff(quick, slow, "the <script>ball</script> is faster")
    page = tmp_path / "out.html"
    assert "<script>" not in page.read_text()
    page.write_text("mine")
    diff(quick, slow, "the ball is faster")
    assert cli("diff", quick, slow, "--action", "x", "--page", page).status == 2
    assert cli("diff", quick, slow, "--action", "x", "--json", quick).status == 2
    assert page.read_text() == "mine"


@pytest.fixture
def records(tmp_path, quick, slow):
    """The slow clip against the quick one, and against a folder of white pictures."""
    (tmp_path / "white").mkdir()
    for number in range(6):
        Image.new("RGB", (32, 32), "white").save(tmp_path / f"white/{number}.png")
    annotated = {
        str(n): {"description": text, "num_frames": "1"}
        for n, text in enumerate(["the ball is slower", "the ball is brighter", "the ball is rounder"])
    }

    def record(key, split, other, truths):
        videos = [
            {"path": str(path), "fps_original": 10, "frames_trim": [0, None, None]} for path in (slow, other)
        ]
        embedded = {
            "videos": videos,
            "differences_annotated": annotated | {"3": None},
            "differences_gt": dict(zip("0123", truths, strict=True)),
        }
        plain = {
            "sample_key": key,
            "split": split,
            "action": "roll",
            "action_description": "a ball rolling",
            "n_differences_open_prediction": 2,
        }
        return json.dumps(plain | {name: json.dumps(value) for name, value in embedded.items()})

    lines = [
        record("one", "easy", quick, ["a", "b", "a", None]),
        record("two", "hard", "white", [None, "b", "c", None]),
    ]
    (tmp_path / "records.jsonl").write_text("\n".join(lines))
    return tmp_path / "records.jsonl"


@pytest.fixture
def benchmark(cli, records, serve, no_large_models, tmp_path):
    def run(*options, answer=observant):
        outcome = cli("diff-benchmark", records, "--json", tmp_path / "scores.json", *serve(answer), *options)
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "scores.json").read_text()), outcome.out

    return run


@pytest.mark.parametrize(
    ("localiser", "frames"), [("viterbi", 1), ("no-viterbi", 1), ("random", 1), ("whole", 5)]
)
def test_closed_accuracy_counts_only_a_and_b(benchmark, localiser, frames):
    scores, table = benchmark("--localiser", localiser, "--fps", 2)
    assert (scores["all"]["labels"], scores["all"]["accuracy"]) == (4, 75)
    assert scores["all"]["p"] == pytest.approx(2 * (4 + 1) / 16)
    assert scores["mean_of_splits"] == pytest.approx((200 / 3 + 100) / 2)
    assert scores["by_difference"]["roll: the ball is rounder"]["accuracy"] == 0
    assert len(scores["predictions"][0]["1"]["frames"]["a"]) == frames
    assert "roll: the ball is brighter" in table
    assert "127.0.0.1" not in json.dumps(scores)  # an endpoint's address may hold a password


def test_invalid_replies_count_as_wrong_and_bias_shows(benchmark):
    figures = benchmark("--measure", "false", answer=lambda *_: "Hm.")[0]["all"]
    assert (figures["accuracy"], figures["invalid"]) == (0, 100)
    figures = benchmark("--measure", "false", answer=lambda *_: "Answer: a")[0]["all"]
    assert (figures["said_a"], figures["orders_agree"]) == (100, 0)


def test_open_recall_turns_opposites_round_and_uses_no_proposal_twice(benchmark):
    scores, table = benchmark("--task", "open", "--split", "easy")
    assert len(scores["predictions"][0]) == 2
    assert [scores["all"][name] for name in ("recall", "unmatched")] == pytest.approx([200 / 3, 100 / 3])
    assert "matched by served1" in table


def test_given_frames_are_used_and_checked(cli, benchmark, records, tmp_path):
    marked = tmp_path / "frames.jsonl"
    marked.write_text(
        "\n".join(json.dumps({"sample_key": "one", "key": key, "a": [7], "b": [2, 3]}) for key in "012")
    )
    assert benchmark("--frames", marked, "--split", "easy")[0]["predictions"][0]["1"]["frames"] == {
        "a": [7],
        "b": [2, 3],
    }
    assert "no frames for difference 1 of two" in cli("diff-benchmark", records, "--frames", marked).err
    records.write_text(records.read_text().replace('\\"b\\"', '\\"d\\"'))
    assert "line 1: differences_gt.1" in cli("diff-benchmark", records).err


@pytest.mark.slow
def test_the_whole_path_with_the_real_models(diff, quick, slow, monkeypatch):
    monkeypatch.setattr("feint.tools.diff.comparing.unfitness", lambda chat: "")  # the small model is unfit
    diff = partial(diff, options=("--model", "HuggingFaceTB/SmolVLM-256M-Instruct"))
    statements = ["the ball is brighter <image>", "it shoots past in a blur"]
    forwards, backwards = diff(quick, slow, *statements), diff(slow, quick, *statements)
    (judged, measured), (swapped, _) = forwards["differences"], backwards["differences"]
    assert (judged["method"], measured["method"], measured["prediction"]) == ("model", "measured", "a")
    assert judged["prediction"] + swapped["prediction"] in ("ab", "ba", "cc")
    assert judged["probability_of_a"] == pytest.approx(
        [1 - p for p in swapped["probability_of_a"][::-1]], abs=1e-3
    )
    assert predictions(diff(quick, quick, statements[0])) == ["c"]
