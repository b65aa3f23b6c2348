"""How often the 95% intervals hold the truth, and the verdicts err, on simulated test sets.

    python benchmarks/eval_intervals.py [TRIALS]

Each line of the first table is the worst of its cases. "Percentile" is the ordinary bootstrap over videos.
"""

import sys
from collections import Counter
from itertools import product

import numpy as np

from feint.eval.bootstrap import Bootstrap
from feint.eval.figures import compared
from feint.eval.ranks import retrieval_rankings
from feint.eval.rcad import QuestionSet
from feint.eval.verdict import findings
from feint.records import Clip, Question

SIZES = (20, 40, 100)
LAYOUTS = {
    "one question a video": lambda random, count: np.ones(count, int),
    "1 to 8 related questions": lambda random, count: random.integers(1, 9, count),
    "a few videos hold most questions": lambda random, count: np.ceil(random.lognormal(0, 1.5, count)),
}


def videos_of(layout, random, count):
    return np.repeat(np.arange(count), LAYOUTS[layout](random, count).astype(int))


def recall(random, videos, rate):
    """Videos differ in difficulty, so that their questions' outcomes correlate by 0.5."""
    return [
        100 * (random.random(len(videos)) < random.beta(rate, 1 - rate, videos[-1] + 1)[videos])
    ], 100 * rate


def difference(random, videos, won, lost):
    """The second model wins and loses these shares of the questions."""
    shares = random.dirichlet([won, lost, 1 - won - lost], videos[-1] + 1).cumsum(axis=1)[videos]
    draws = random.random(len(videos))
    after = draws < shares[:, 0]
    return [100 * after, 100 * (~after & (draws < shares[:, 1]))], 100 * (won - lost)


CASES = {
    "recall": [(recall, rate) for rate in (0.05, 0.5, 0.9)],
    "difference": [(difference, *shares) for shares in [(0.05, 0.05), (0.2, 0.2), (0.1, 0.01), (0.35, 0.1)]],
}


def feint_interval(videos, columns):
    first, *second = map(Bootstrap(videos).mean, columns)
    return (first - second[0] if second else first).interval


def percentile_interval(videos, columns, drawn={}):  # noqa: B006
    count = videos[-1] + 1
    if count not in drawn:
        drawn[count] = np.random.default_rng(0).multinomial(count, [1 / count] * count, 2000).astype(float)
    totals = np.bincount(videos, columns[0] - sum(columns[1:]))
    return np.percentile(drawn[count] @ totals / (drawn[count] @ np.bincount(videos)), [2.5, 97.5])


def coverage(method, layout, case, count, trials):
    """The percentage of test sets whose interval holds the truth."""
    random, (draw, *settings), held = np.random.default_rng(count), case, 0
    for _ in range(trials):
        videos = videos_of(layout, random, count)
        columns, truth = draw(random, videos, *settings)
        low, high = method(videos, columns)
        held += low <= truth <= high
    return 100 * held / trials


def retrieval_coverage(count, trials):
    """Queries share one gallery, which is drawn afresh too. The truth is the mean over all trials."""
    random, bootstrap = np.random.default_rng(count), Bootstrap(np.arange(count))
    found = {"R@1": [], "mean rank": [], "median rank": []}
    everything = []
    for _ in range(trials):
        videos = random.standard_normal((count, 16))
        videos /= np.linalg.norm(videos, axis=1, keepdims=True)
        texts = videos + 0.55 * random.standard_normal((count, 16))
        ranks = retrieval_rankings(texts, videos, np.arange(count))[0].ranks
        everything += list(ranks)
        estimates = bootstrap.percent(ranks == 1), bootstrap.mean(ranks, (1, count)), bootstrap.median(ranks)
        for intervals, estimate in zip(found.values(), estimates, strict=True):
            intervals.append(estimate.interval)
    truths = 100 * np.mean(np.equal(everything, 1)), np.mean(everything), np.median(everything)
    return {
        name: 100 * np.mean([low <= truth <= high for low, high in intervals])
        for (name, intervals), truth in zip(found.items(), truths, strict=True)
    }


MODELS = {
    "equal models": ((0.5, 0), (0.5, 0)),
    "a gain from the wording alone": ((0, 0), (0, 1.0)),
    "a gain of 30 points from the video": ((0, 0), (0.84, 0)),
}
"""For each of two models, what the true caption gains from its own video, and from its wording."""


def verdicts(models, count, trials):
    """The percentage of each tone of the main verdict, on two questions for each video."""
    random, tones = np.random.default_rng(count), Counter()
    asked = QuestionSet([Question(Clip(f"v{n // 2}", n), "a", ("b",)) for n in range(2 * count)])
    shape = 2 * count, 1 + len(asked.wrong_pool)

    def figures(shared, sight, wording):
        margins = wording + (shared + random.standard_normal(shape)) / 2**0.5
        margins[:, 0] += sight
        scores = np.stack([margins, np.zeros(shape)], axis=1).reshape(-1, shape[1])
        own = asked.figures(scores[:, 0], scores[:, 1:], {})
        return {"rcad": own, "protocol": {"videos": count}}

    for _ in range(trials):
        shared = random.standard_normal((count, shape[1])).repeat(2, axis=0)
        before, after = (figures(shared, *model) for model in models)
        tones[findings(compared({"before": before, "after": after}))[0].tone] += 100 / trials
    return tones


def main(trials):
    header = " | ".join(f"{count} videos" for count in SIZES)
    print(f"| coverage, % (percentile) | {header} |\n|---|---|---|---|")
    for (name, cases), layout in product(CASES.items(), LAYOUTS):
        cells = [
            "{:.1f} ({:.1f})".format(
                *(
                    min(coverage(method, layout, case, count, trials) for case in cases)
                    for method in (feint_interval, percentile_interval)
                )
            )
            for count in SIZES
        ]
        print(f"| {name}, {layout} | {' | '.join(cells)} |", flush=True)
    by_size = [retrieval_coverage(count, trials) for count in SIZES]
    for name in by_size[0]:
        print(f"| retrieval, {name} | {' | '.join(f'{own[name]:.1f}' for own in by_size)} |")
    print(f'\n| verdict "better", % | {header} |\n|---|---|---|---|')
    for name, models in MODELS.items():
        cells = [f"{verdicts(models, count, trials // 4)['good']:.1f}" for count in SIZES]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
