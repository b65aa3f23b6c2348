"""How good a negative corpus is: what it covers, whether it is false, and whether words give it away."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from feint.data.clips import is_dataset
from feint.data.shards.dataset import Dataset
from feint.errors import InputError, suggestion
from feint.negatives.candidates import slots
from feint.negatives.corpus_table import CorpusRow, corpus_rows, read_table
from feint.negatives.overview import by_cause
from feint.negatives.parsers.tagger import tag
from feint.negatives.selection.census import commonness
from feint.records import Negative
from feint.text.lexicon import WORD, common_verbs, inflect, verb_readings

EXAMPLES = 12
PLAUSIBLE_RATIO = 0.01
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


class Corpus(NamedTuple):
    name: str
    rows: Callable[[], Iterable[CorpusRow]]
    counts: dict[str, int]
    model: str | None = None
    """The generator's, where it is recorded."""


def open_corpus(source: str, name: str | None) -> Corpus:
    """A dataset's corpus of that name or else its newest, or the negatives in a file."""
    if not is_dataset(source):
        if name:
            raise InputError(f"{source} is no dataset, so it holds one corpus. Drop --corpus.")
        rows = sorted(read_table(Path(source)), key=lambda row: str(row.clip))
        return Corpus(Path(source).name, lambda: rows, _counts(rows))
    dataset = Dataset(source)
    if not dataset.corpora:
        raise InputError(f"{source} has no negatives yet. Run: feint negatives {source}")
    if (chosen := name or list(dataset.corpora)[-1]) not in dataset.corpora:
        raise InputError(f"{source} has no corpus {chosen}. {suggestion(chosen, dataset.corpora)}")
    entry = dataset.corpora[chosen]
    return Corpus(
        chosen, lambda: corpus_rows(dataset, chosen), entry["counts"], entry["settings"].get("model")
    )


def audit(
    corpus: Corpus,
    *,
    language_model: str | None,
    entailment_model: str | None,
    pairs: int,
    judged: int,
) -> dict[str, Any]:
    """The corpus's figures, shares in percent. Counts use every pair; the models see a seeded sample."""
    name, rows, counts, _ = corpus
    words: Counter[str] = Counter()
    positives: Counter[str] = Counter()
    for row in rows():
        words.update(_words(row.caption))
        positives.update(action.lemma for action in tag(row.caption).actions)

    verbs: Counter[str] = Counter()
    sample: list[Pair] = []
    size, draws = max(pairs, judged, EXAMPLES), random.Random(0)
    total = same_verb = 0
    frequency_wins = 0.0
    for total, pair in enumerate(_pairs(rows()), start=1):
        frequency_wins += _win(commonness(pair.replaced, words), commonness(pair.replacement, words))
        if pair.negative.kind == "action" or (
            pair.negative.kind == "opposite" and _verb_lemmas(pair.replaced)
        ):
            old, new = _verb_lemmas(pair.replaced), _verb_lemmas(pair.replacement)
            same_verb += bool(set(old) & set(new)) and pair.negative.kind == "action"
            verbs[new[0] if new else ""] += 1
        if total <= size:
            sample.append(pair)
        elif (slot := draws.randrange(total)) < size:
            sample[slot] = pair
    draws.shuffle(sample)

    covered = counts.get("captions with negatives", 0)
    report = {
        "corpus": name,
        "captions": counts["captions"],
        "negatives": total,
        "coverage": 100 * covered / counts["captions"],
        "kinds": by_cause(counts, "kind"),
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
        report |= _by_language_model(sample[:pairs], language_model)
    if total and entailment_model:
        report["false_negatives"] = {
            "model": entailment_model,
            **_entailed(sample[:judged], entailment_model),
        }
    return report


def estimate(hits: float, trials: int) -> dict[str, Any]:
    """A share in percent, with Wilson's 95% interval."""
    z, share = 1.96, hits / trials
    centre = share + z**2 / (2 * trials)
    radius = z * math.sqrt(share * (1 - share) / trials + z**2 / (4 * trials**2))
    interval = [100 * (centre + sign * radius) / (1 + z**2 / trials) for sign in (-1, 1)]
    return {"percent": 100 * share, "interval": interval, "pairs": trials}


def _counts(rows: Sequence[CorpusRow]) -> dict[str, int]:
    """What a file still tells of the counts that a dataset keeps."""
    negatives = [negative for row in rows for negative in row.negatives]
    counts = Counter(f"kind: {negative.kind}" for negative in negatives if negative.generator)
    counts.update(f"true when: {playback}" for negative in negatives for playback in negative.true_when)
    covered = sum(bool(row.negatives) for row in rows)
    return {"captions": len(rows), "captions with negatives": covered, "negatives": len(negatives), **counts}


def _pairs(rows: Iterable[CorpusRow]) -> Iterator[Pair]:
    for _, group in groupby(rows, key=lambda row: row.clip):
        of_clip = list(group)
        context = tuple(row.caption for row in of_clip)
        yield from (Pair(row.caption, negative, context) for row in of_clip for negative in row.negatives)


def _words(text: str) -> list[str]:
    return WORD.findall(text.lower())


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


def _by_language_model(pairs: Sequence[Pair], model: str) -> dict[str, Any]:
    """How often it picks the true caption, and how many negatives it finds plausible beside random verbs."""
    from feint.negatives.judges import LanguageModel

    draws = random.Random(0)
    edited = [(pair.caption, pair.negative.text) for pair in pairs]
    at_random = [(caption, _with_random_verb(caption, draws)) for caption, _ in edited]
    scores = LanguageModel(model).log_likelihoods([text for pair in edited + at_random for text in pair])

    def log_odds(pair: tuple[str, str]) -> float:
        """Against the caption, after what the negative's further words cost at the caption's own rate."""
        caption, text = pair
        return scores[text] - scores[caption] * max(len(text.split()) / len(caption.split() or " "), 1)

    def plausible(some: Sequence[tuple[str, str]]) -> dict[str, Any]:
        return estimate(sum(log_odds(pair) >= math.log(PLAUSIBLE_RATIO) for pair in some), len(some))

    least = sorted(set(edited), key=lambda pair: (log_odds(pair), pair))[: EXAMPLES // 2]
    wins = sum(_win(scores[caption], scores[text]) for caption, text in edited)
    return {
        "language_model": {"model": model, **estimate(wins, len(pairs))},
        "plausibility": {
            "model": model,
            **plausible(edited),
            "random_verbs": plausible(at_random),
            "examples": [{"caption": caption, "negative": text} for caption, text in least],
        },
    }


def _with_random_verb(caption: str, draws: random.Random) -> str:
    verb = draws.choice(sorted(common_verbs()))
    if not (actions := slots(tag(caption), "action")):
        return f"{verb} {caption}"
    span = draws.choice(actions)
    return caption[: span.start] + (inflect(verb, span.form) or verb) + caption[span.end :]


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
