import pytest
import torch
from scipy.stats import binomtest

from feint.negatives.audit import estimate
from feint.negatives.judges import EntailmentModel, LanguageModel


def test_likelihoods_are_the_models_own_loss():
    judge = LanguageModel("distilbert/distilgpt2")
    for text, ours in judge.log_likelihoods(
        ["a dog runs", "a cat sits", "a man is playing the guitar"]
    ).items():
        ids = judge.tokenizer(judge.tokenizer.bos_token + text, return_tensors="pt").input_ids.to(
            judge.model.device
        )
        with torch.no_grad():
            assert ours == pytest.approx(
                -judge.model(ids, labels=ids).loss.item() * (ids.shape[1] - 1), abs=1e-3
            )


@pytest.mark.slow
def test_entailment():
    pairs = [
        ("a man is sprinting down the road", "a man is running"),
        ("a man is sprinting", "a man is sleeping"),
    ]
    assert EntailmentModel("facebook/bart-large-mnli").entails(pairs).tolist() == [True, False]


def test_intervals_are_wilsons():
    expected = binomtest(30, 200).proportion_ci(method="wilson")
    assert estimate(30, 200)["interval"] == pytest.approx([100 * expected.low, 100 * expected.high], abs=0.01)
