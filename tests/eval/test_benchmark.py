"""Figures from ready embeddings, against plain-Python ones."""

import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feint.config.evaluation import EvalConfig
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.eval.benchmark import Benchmark, Embeddings
from feint.eval.controls.random_swaps import swapped_captions
from feint.eval.controls.text_only import FOLDS, blind_scores
from feint.eval.figures import as_json, compared
from feint.eval.rcad import QuestionSet
from feint.eval.verdict import findings
from feint.records import Clip, Question, Sample
from tests.eval import reference

vectors = st.lists(st.integers(-1, 1), min_size=3, max_size=3).map(lambda row: np.array(row, np.float32))
words = st.sampled_from("abcdef")


@st.composite
def cases(draw):
    """Few distinct captions and scores, several clips to a video, and some clips dropped as if missing."""
    samples = []
    for number in range(draw(st.integers(1, 8))):
        clip = Clip(draw(st.sampled_from(["x", "x.mp4", "y", "z"])), start=number)
        asked = [Question(clip, draw(words), tuple(draw(st.lists(words, min_size=1, max_size=5))))]
        samples.append(
            Sample(clip, (asked[0].caption, *draw(st.lists(words, min_size=1, max_size=3))), tuple(asked))
        )
    embeddings = Embeddings(
        {s.clip: draw(vectors) for s in samples}, {word: draw(vectors) for word in "abcdef"}
    )
    return draw(st.lists(st.sampled_from(samples), min_size=1, unique=True)), embeddings


def expected(ranks, *recalls):
    figures = {f"r{k}": 100 * statistics.mean(rank <= k for rank in ranks) for k in recalls}
    return figures | {"mean_rank": statistics.mean(ranks), "median_rank": statistics.median(ranks)}


@settings(max_examples=30)
@given(cases())
def test_figures_equal_an_independent_implementation(case):
    samples, embeddings = case
    figures = as_json(Benchmark(samples, EvalConfig(sensitivity_captions=0)).score(embeddings).figures)

    def cosine(text, sample):
        return sum(embeddings.texts[text] * embeddings.clips[sample.clip])

    def rank(asked, shown):
        (question,) = asked.questions
        return reference.place(
            [cosine(text, shown) for text in (question.caption, *question.counterfactuals)], 0
        )

    scores = [[cosine(text, other) for other in samples] for sample in samples for text in sample.captions]
    owners = [number for number, sample in enumerate(samples) for _ in sample.captions]
    wordings = [text for sample in samples for text in sample.captions]
    for key, wanted in {
        "t2v": expected(reference.to_video_sharing(scores, owners, wordings), 1, 5, 10),
        "v2t": expected(reference.to_text_sharing(scores, owners, wordings), 1, 5, 10),
        "rcad": expected([rank(sample, sample) for sample in samples], 1, 2, 3),
    }.items():
        assert {name: figures[key][name] for name in wanted} == pytest.approx(wanted)
        assert set(figures[key]["intervals"]) == set(wanted)

    controls = figures["rcad"]["controls"]
    sizes = [1 + len(sample.questions[0].counterfactuals) for sample in samples]
    assert controls["chance"]["r3"] == pytest.approx(statistics.mean(100 * min(3, n) / n for n in sizes))
    wrong = [
        [rank(s, other) == 1 for other in samples if other.clip.video[0] != s.clip.video[0]] for s in samples
    ]
    if all(wrong):
        assert controls["wrong_video"]["r1"] == pytest.approx(
            100 * statistics.mean(map(statistics.mean, wrong))
        )
    else:
        assert "wrong_video" not in controls


def shared_captions(classes, clips):
    """A perfect model, on clips that have one of a few captions, typed in several ways."""
    spellings = ["action {}", "Action {}.", "action  {}"]
    samples = [Sample(Clip(f"v{n}"), (spellings[n % 3].format(n % classes),)) for n in range(clips)]
    vectors = {sample: np.eye(classes, dtype=np.float32)[n % classes] for n, sample in enumerate(samples)}
    return samples, Embeddings(
        {sample.clip: vector for sample, vector in vectors.items()},
        {sample.captions[0]: vector for sample, vector in vectors.items()},
    )


def test_a_perfect_model_is_perfect_on_repeated_captions_but_published_benchmarks_keep_their_protocol():
    samples, embeddings = shared_captions(classes=4, clips=40)

    def figures(published="", **settings):
        benchmark = Benchmark(samples, EvalConfig(sensitivity_captions=0, **settings), published=published)
        return as_json(benchmark.score(embeddings).figures)

    for own in figures(), figures("MSR-VTT", right_answers="shared"):
        assert [own[direction][f"r{k}"] for direction in ("t2v", "v2t") for k in (1, 5)] == [100] * 4
        assert (own["t2v"]["chance_r1"], own["t2v"]["shared"]) == (25, 40)
    for published in figures("MSR-VTT"), figures(right_answers="own"):
        assert (published["t2v"]["r5"], published["v2t"]["mean_rank"]) == (0, 10)


def test_a_caption_that_many_clips_share_is_one_piece_of_evidence():
    samples, embeddings = shared_captions(classes=4, clips=100)
    figures = as_json(Benchmark(samples, EvalConfig(sensitivity_captions=0)).score(embeddings).figures)
    assert figures["t2v"]["intervals"]["r1"][0] == pytest.approx(100 * 0.025 ** (1 / 4), abs=1)
    assert figures["v2t"]["intervals"]["r1"][0] == pytest.approx(100 * 0.025 ** (1 / 100), abs=0.2)


def text_only(questions):
    asked = QuestionSet(questions)
    return asked.figures(np.zeros(len(asked.candidates)), None, {})["controls"]["text_only"]["r1"].value


def test_the_text_only_baseline_finds_wording_that_gives_the_answer_away():
    marked = [Question(Clip(f"v{n}"), f"a man walks to {n}", (f"a man juggles to {n}",)) for n in range(40)]
    one_edit_each = [
        Question(Clip(f"v{n}"), f"a{n} b{n} c{n}", (f"x{n} b{n} c{n}", f"a{n} y{n} c{n}", f"a{n} b{n} z{n}"))
        for n in range(40)
    ]
    assert text_only(marked) == text_only(one_edit_each) == 100


def test_the_text_only_baseline_never_learns_from_the_video_it_answers():
    repeated = [
        Question(Clip(f"v{n}", start), f"it t{n}", (f"it f{n}",)) for n in range(30) for start in range(9)
    ]
    assert text_only(repeated) == 50


@given(st.lists(st.tuples(words, words, words), min_size=FOLDS, max_size=30))
def test_a_questions_text_only_scores_do_not_depend_on_which_candidate_is_true(rows):
    questions = [Question(Clip(str(n)), true, tuple(false)) for n, (true, *false) in enumerate(rows)]
    turned = [Question(Clip("0"), rows[0][2], (rows[0][1], rows[0][0])), *questions[1:]]
    videos = np.arange(len(rows))
    assert blind_scores(questions, videos)[:3].tolist() == blind_scores(turned, videos)[2::-1].tolist()


def test_on_vitatecs_wording_answers_most_questions_unless_the_labels_are_scrambled(shared):
    rows = read_annotations(shared / "data/msrvtt/vitatecs.jsonl")
    questions = [q for sample in group_by_clip(rows) for q in sample.questions if q.aspect == "Type"]
    flips = np.random.default_rng(0).random(len(questions)) < 0.5
    scrambled = [
        Question(q.clip, q.counterfactuals[0], (q.caption,)) if flip else q
        for q, flip in zip(questions, flips, strict=True)
    ]
    assert text_only(questions) > 70 and 45 < text_only(scrambled) < 55


def test_swaps_change_one_word_to_one_that_is_not_said_of_the_clip():
    captions = [("a man is cooking rice", "a man is singing"), ("a dog sings",), ("two girls are swimming",)]
    samples = [Sample(Clip(str(number)), texts) for number, texts in enumerate(captions)]
    swapped = {swap.caption: swap.text for swap in swapped_captions(samples, "action", 10)}
    assert swapped["a man is cooking rice"] == "a man is swimming rice"
    assert swapped["a dog sings"] in ("a dog cooks", "a dog swims")
    objects = {swap.caption: swap.text for swap in swapped_captions(samples, "object", 10)}
    assert objects["a dog sings"] in ("a man sings", "a rice sings", "a girl sings")


@pytest.mark.parametrize(
    ("right", "wrong", "videos", "tone", "phrase"),
    [
        (90, 50, 200, "good", "the gain comes from the video"),
        (90, 80, 200, "bad", "mostly from the wording"),
        (61, 50, 200, "unclear", "No clear difference"),
        (30, 50, 200, "bad", 'worse than "before"'),
        (100, 50, 10, "unclear", "too few videos"),
    ],
)
def test_the_verdict_needs_a_gain_beyond_noise_that_vanishes_with_the_wrong_video(
    right, wrong, videos, tone, phrase
):
    asked = QuestionSet([Question(Clip(f"v{n}"), "a", ("b",)) for n in range(videos)])
    random = np.random.default_rng(0)

    def model(right, wrong):
        def scores(percent):
            return np.stack(
                [random.permutation(videos) < percent * videos / 100, np.full(videos, 0.5)], 1
            ).ravel()

        pool = np.stack([scores(wrong) for _ in asked.wrong_pool], axis=1)
        return {"rcad": asked.figures(scores(right), pool, {}), "protocol": {"videos": videos}}

    verdict = findings(compared({"before": model(60, 50), "after": model(right, wrong)}))[0]
    assert verdict.tone == tone and phrase in verdict.headline
