from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from feint.negatives.candidates import Candidate
from feint.negatives.parsers.tagger import tag
from feint.negatives.selection.balance import Balance, Offer
from feint.negatives.selection.census import Census, draw
from feint.records import Clip, Sample
from feint.text.lexicon import inflect, word_set

VERBS = sorted(
    word_set("talk sing walk dance cook swim jump eat read sleep laugh climb fight paint drive kick")
)
SHARES = 1 / np.arange(4, 4 + len(VERBS)) / (1 / np.arange(4, 4 + len(VERBS))).sum()


def corpus(size, seed):
    """Captions with skewed verbs, and a generator that likes the rare ones best."""
    random = np.random.default_rng(seed)
    parses = [
        tag(f"a man is {inflect(verb, 'VBG')} in {seed}{n}")
        for n, verb in enumerate(random.choice(VERBS, size, p=SHARES))
    ]
    offers = []
    for parse in parses:
        (slot,) = parse.actions
        scores = dict(
            zip(VERBS, np.linspace(-5, -3, len(VERBS)) + random.normal(size=len(VERBS)), strict=True)
        )
        others = sorted(set(VERBS) - {slot.lemma}, key=scores.get, reverse=True)
        margins = {verb: scores[verb] - scores[slot.lemma] for verb in others}
        offers.append(
            Offer(
                parse.caption,
                [
                    Candidate(
                        "action", slot, slot.start, slot.end, inflect(v, "VBG"), v, scores[v], margins[v]
                    )
                    for v in others
                ],
            )
        )
    return Census(parses, "action"), offers


def frequency_wins(chosen):
    return np.mean([VERBS.index(c.slot.lemma) < VERBS.index(c.lemma) for listed in chosen for c in listed])


def test_prices_balance_captions_that_they_were_not_fitted_on():
    balance = Balance(*corpus(1500, 0), quota=5)
    _, unseen = corpus(1500, 1)
    chosen = balance.choose(unseen)
    used = Counter(candidate.lemma for listed in chosen for candidate in listed)
    assert np.abs([used[verb] / used.total() for verb in VERBS] - SHARES).sum() / 2 < 0.1
    assert 0.45 < frequency_wins(chosen) < 0.55
    assert frequency_wins([offer.candidates[:5] for offer in unseen]) > 0.7


@settings(max_examples=10)
@given(st.integers(1, 30), st.integers(1, 12))
def test_every_caption_keeps_from_one_to_the_quota_whatever_is_beside_it(size, quota):
    census, offers = corpus(size, size)
    balance = Balance(census, offers, quota)
    chosen = balance.choose([*offers, Offer("a car", [])])
    assert all(1 <= len(listed) <= quota for listed in chosen[:-1]) and chosen[-1] == []
    assert chosen[:-1] == [balance.choose([offer])[0] for offer in offers]


@given(st.permutations(range(12)))
def test_the_sample_ignores_order_and_test_clips(order):
    samples = [
        Sample(Clip(f"v{n}"), (f"caption {n}",), split="test" if n % 3 == 0 else "") for n in range(12)
    ]
    training = [sample for sample in samples if not sample.split]
    for size in (5, 100):
        assert draw([samples[n] for n in order], size) == draw(training, size)
