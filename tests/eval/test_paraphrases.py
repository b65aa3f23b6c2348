"""The paraphrase control, with models whose vectors are set by hand."""

import numpy as np
import pytest

from feint.config.evaluation import EvalConfig
from feint.eval.benchmark import Benchmark, Embeddings
from feint.eval.figures import as_json, compared
from feint.eval.table import format_table
from feint.records import Clip, Question, Sample

TRUE, FALSE, REWORDED = "a man opens a door", "a man shuts a door", "a door is opened"


def scored(samples, scores, **settings):
    """A model that gives each text this score with every clip, and any other text 0."""
    benchmark = Benchmark(samples, EvalConfig(**settings))
    texts = {text: np.array([scores.get(text, 0)], np.float32) for text in benchmark.texts}
    figures = benchmark.score(Embeddings({sample.clip: np.ones(1, np.float32) for sample in samples}, texts))
    return figures.figures | {"protocol": {"videos": len(samples)}}


def asked(number, captions=(), paraphrases=(), labels=()):
    question = Question(clip := Clip(f"v{number}"), TRUE, (FALSE,), paraphrases=paraphrases)
    return Sample(clip, (TRUE, *captions), (question,), labels=labels)


@pytest.mark.parametrize("source", ["captions", "paraphrases"])
def test_a_model_that_now_rejects_every_edit_is_found_out(source):
    samples = [asked(number, **{source: (REWORDED,)}) for number in range(30)] + [asked(30)]
    before, after = (scored(samples, {TRUE: 2, FALSE: 1, REWORDED: score}) for score in (1.5, 0.5))
    figures = compared({"before": before, "after": after})
    reworded = figures["after"]["paraphrase"]
    assert [reworded[key] for key in ("r1", "own_r1", "gap", "questions")] == [0, 100, -100, 30]
    assert figures["after"]["difference"]["paraphrase"]["r1"] == -100
    assert "rejects true captions that are worded differently more often" in format_table({"set": figures})
    assert "rejects" not in format_table({"set": compared({"before": before, "after": before})})


def test_respellings_counterfactuals_and_label_templates_are_no_paraphrases():
    samples = [asked(0, captions=(TRUE.upper() + ".", FALSE)), asked(1, (REWORDED,), labels=("open",))]
    assert "paraphrase" not in scored(samples, {})


def test_a_set_without_questions_sets_its_other_captions_against_swapped_actions():
    captions = [("a man is cooking", "a meal is made"), ("a dog is swimming", "a pet in a pool")]
    samples = [Sample(Clip(str(number)), own) for number, own in enumerate(captions)]
    reworded = as_json(scored(samples, {"a meal is made": 1, "a pet in a pool": -1}))["paraphrase"]
    assert (reworded["r1"], reworded["questions"], reworded["against"]) == (50, 2, "action swaps")
