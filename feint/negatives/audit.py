"""How good a negative corpus is: what it covers, whether it is false, and whether words give it away."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feint.data.shards.dataset import Dataset
from feint.negatives.parsers.tagger import tag
from feint.records import Negative
from feint.text.lexicon import WORD, verb_readings

EXAMPLES = 12
LISTED_VERBS = 10


class Pair(NamedTuple):
    caption: str
    negative: Negative
    context: tuple[str, ...]

    @property
    def replaced(self) -> str:
        return self.caption[self.negative.start : self.negative.end]

    @property
    def replacement(self) -> str:
        return self.negative.text[
            self.negative.start : len(self.negative.text) - len(self.caption[self.negative.end :])
        ]


def audit(
    dataset: Dataset,
    corpus: str,
    *,
    language_model: str | None,
    entailment_model: str | None,
    pairs: int,
    judged: int,
) -> dict[str, Any]:
    """The corpus's figures, shares in percent. Counts use every pair; the models see a seeded sample."""
    words: Counter[str] = Counter()
    positives: Counter[str] = Counter()
    for caption in (caption for sample in dataset.samples() for caption in sample.captions):
        words.update(_words(caption))
        positives.update(action.lemma for action in tag(caption).actions)

    verbs: Counter[str] = Counter()
    sample: list[Pair] = []
    size, draws = max(pairs, judged, EXAMPLES), random.Random(0)
    total = same_verb = 0
    frequency_wins = 0.0
    for total, pair in enumerate(_pairs(dataset, corpus), start=1):
        frequency_wins += _win(_commonness(pair.replaced, words), _commonness(pair.replacement, words))
        if pair.negative.kind in ("action", "opposite"):
            old, new = _verb_lemmas(pair.replaced), _verb_lemmas(pair.replacement)
            same_verb += bool(set(old) & set(new))
            verbs[new[0] if new else ""] += 1
        if total <= size:
            sample.append(pair)
        elif (slot := draws.randrange(total)) < size:
            sample[slot] = pair
    draws.shuffle(sample)

    counts = dataset.corpora[corpus]["counts"]
    covered = counts.get("captions with negatives", 0)
    report = {
        "corpus": corpus,
        "captions": counts["captions"],
        "negatives": total,
        "coverage": 100 * covered / counts["captions"],
        "skipped": by_cause(counts, "skipped"),
        "rejected": by_cause(counts, "rejected"),
    }
    if total:
        report |= {
            "negatives_per_caption": total / covered,
            "same_verb": 100 * same_verb / total,
            "not_a_verb": 100 * verbs.pop("", 0) / total,
            "verbs": _diversity(verbs, positives),
            "frequency_scorer": 100 * frequency_wins / total,
            "examples": [
                {"caption": pair.caption, "negative": pair.negative.text} for pair in sample[:EXAMPLES]
            ],
        }
    if total and language_model:
        report["language_model"] = {
            "model": language_model,
            **_likelihood_wins(sample[:pairs], language_model),
        }
    if total and entailment_model:
        report["false_negatives"] = {
            "model": entailment_model,
            **_entailed(sample[:judged], entailment_model),
        }
    return report


def by_cause(counts: dict[str, int], outcome: str) -> dict[str, int]:
    """The causes of `skipped` captions or `rejected` candidates, the commonest first."""
    prefix = f"{outcome}: "
    return {key.removeprefix(prefix): n for key, n in Counter(counts).most_common() if key.startswith(prefix)}


def estimate(hits: float, trials: int) -> dict[str, Any]:
    """A share in percent, with Wilson's 95% interval."""
    z, share = 1.96, hits / trials
    centre = share + z**2 / (2 * trials)
    radius = z * math.sqrt(share * (1 - share) / trials + z**2 / (4 * trials**2))
    interval = [100 * (centre + sign * radius) / (1 + z**2 / trials) for sign in (-1, 1)]
    return {"percent": 100 * share, "interval": interval, "pairs": trials}


def _pairs(dataset: Dataset, corpus: str) -> Iterator[Pair]:
    for number, sample in enumerate(dataset.samples()):
        for caption, negatives in zip(sample.captions, dataset.negatives(number, corpus), strict=True):
            yield from (Pair(caption, negative, sample.captions) for negative in negatives)


def _words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def _commonness(text: str, counts: Counter[str]) -> float:
    words = _words(text)
    return sum(math.log1p(counts[word]) for word in words) / max(len(words), 1)


def _win(true: float, negative: float) -> float:
    return 0.5 if true == negative else float(true > negative)


def _verb_lemmas(text: str) -> list[str]:
    return [entry.lemma for word in _words(text)[:1] for entry in verb_readings(word)]


def _diversity(negatives: Counter[str], positives: Counter[str]) -> dict[str, Any]:
    shares = [count / negatives.total() for count in negatives.values()]
    return {
        "distinct": len(negatives),
        "perplexity": math.exp(-sum(share * math.log(share) for share in shares)),
        "commonest": {
            verb: {
                "positive": 100 * n / positives.total(),
                "negative": 100 * negatives[verb] / max(negatives.total(), 1),
            }
            for verb, n in positives.most_common(LISTED_VERBS)
        },
    }


def _likelihood_wins(pairs: Sequence[Pair], model: str) -> dict[str, Any]:
    from feint.negatives.judges import LanguageModel

    scores = LanguageModel(model).log_likelihoods(
        [text for p in pairs for text in (p.caption, p.negative.text)]
    )
    return estimate(sum(_win(scores[pair.caption], scores[pair.negative.text]) for pair in pairs), len(pairs))


def _entailed(pairs: Sequence[Pair], model: str) -> dict[str, Any]:
    """Negatives that follow from their own caption, or from the clip's other caption most like them."""
    from feint.negatives.judges import EntailmentModel

    judge = EntailmentModel(model)
    by_own = judge.entails([(pair.caption, pair.negative.text) for pair in pairs])
    rest = [
        pair
        for pair, entailed in zip(pairs, by_own, strict=True)
        if not entailed and len(set(pair.context)) > 1
    ]
    by_other = judge.entails([(_closest(pair), pair.negative.text) for pair in rest]).sum() if rest else 0
    examples = [
        {"caption": pairs[at].caption, "negative": pairs[at].negative.text}
        for at in by_own.nonzero()[0].tolist()
    ]
    return {
        **estimate(int(by_own.sum() + by_other), len(pairs)),
        "by_own_caption": estimate(int(by_own.sum()), len(pairs)),
        "examples": examples[:EXAMPLES],
    }


def _closest(pair: Pair) -> str:
    wanted = set(_words(pair.negative.text))
    others = (other for other in pair.context if other != pair.caption)
    return max(others, key=lambda other: len(wanted & set(_words(other))) / len(wanted | set(_words(other))))
