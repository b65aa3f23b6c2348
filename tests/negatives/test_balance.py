from itertools import chain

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
            zip(VERBS, np.linspace(-4, -2, len(VERBS)) + random.normal(size=len(VERBS)), strict=True)
        )
        others = sorted(set(VERBS) - {slot.lemma}, key=scores.get, reverse=True)
        edits = [
            Candidate("action", slot, slot.start, slot.end, inflect(v, "VBG"), v, scores[v]) for v in others
        ]
        offers.append(Offer(parse.caption, edits))
    return Census(parses), offers


def frequency_wins(chosen):
    return np.mean([VERBS.index(c.slot.lemma) < VERBS.index(c.lemma) for listed in chosen for c in listed])


def test_word_counts_are_at_chance_on_captions_that_the_limit_was_not_fitted_on():
    balance = Balance(*corpus(4000, 0), quota=5)
    _, unseen = corpus(1500, 1)
    assert 0.45 < frequency_wins(map(balance.choose, unseen)) < 0.55
    assert frequency_wins([offer.candidates[:5] for offer in unseen]) > 0.7


def test_no_word_is_false_far_more_often_than_it_is_true():
    census, offers = corpus(1000, 0)
    favourite = VERBS[-1]
    scored = [
        [c._replace(score=-1.0) if c.lemma == favourite else c for c in each.candidates] for each in offers
    ]
    offers = [
        Offer(each.caption, sorted(found, key=lambda c: -c.score))
        for each, found in zip(offers, scored, strict=True)
    ]
    chosen = [c.lemma for c in chain.from_iterable(map(Balance(census, offers, quota=3).choose, offers))]
    assert np.mean([c.lemma == favourite for offer in offers for c in offer.candidates[:3]]) > 0.25
    assert chosen.count(favourite) / len(chosen) < 3 * SHARES[-1]


def test_a_contrast_is_never_thinned():
    census, offers = corpus(500, 0)
    balance = Balance(census, offers, quota=5)
    caption, candidates = offers[0].caption, [each._replace(score=-9.0) for each in offers[0].candidates]
    assert len(balance.choose(Offer(caption, candidates))) == 1
    opposites = [candidate._replace(kind="opposite") for candidate in candidates]
    assert balance.choose(Offer(caption, opposites)) == opposites[:5]


@settings(max_examples=10)
@given(st.integers(1, 30), st.integers(1, 12))
def test_every_caption_keeps_from_one_to_the_quota(size, quota):
    census, offers = corpus(size, size)
    balance = Balance(census, offers, quota)
    assert all(1 <= len(balance.choose(offer)) <= quota for offer in offers)
    assert balance.choose(Offer("a car", [])) == []


@given(st.permutations(range(12)))
def test_the_sample_ignores_order_and_test_clips(order):
    samples = [
        Sample(Clip(f"v{n}"), (f"caption {n}",), split="test" if n % 3 == 0 else "") for n in range(12)
    ]
    training = [sample for sample in samples if not sample.split]
    for size in (5, 100):
        assert draw([samples[n] for n in order], size) == draw(training, size)
