"""Time and memory of a 30,000 by 3,000 retrieval, beside ranking by sorting the whole matrix.

    OMP_NUM_THREADS=1 python benchmarks/eval_ranking.py

Each method runs in a process of its own, in turns, and is timed in CPU seconds.
"""

import json
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

from feint.config.evaluation import EvalConfig
from feint.eval.benchmark import Benchmark, Embeddings
from feint.eval.figures import as_json
from feint.eval.ranks import retrieval_rankings
from feint.records import Clip, Sample

CLIPS, CAPTIONS_PER_CLIP, WIDTH, ROUNDS = 3000, 10, 512, 3
OWNERS = np.repeat(np.arange(CLIPS), CAPTIONS_PER_CLIP)


def embeddings():
    random = np.random.default_rng(0)
    videos = random.standard_normal((CLIPS, WIDTH), np.float32)
    texts = random.standard_normal((len(OWNERS), WIDTH), np.float32) + 0.14 * videos[OWNERS]
    return [vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (texts, videos)]


def sorting(texts, videos):
    """The usual way: the whole matrix, sorted in each direction. Ties fall as they may."""
    scores = texts @ videos.T
    best = scores.reshape(CLIPS, CAPTIONS_PER_CLIP, CLIPS).max(axis=1).T
    pairs = (scores, OWNERS), (best, np.arange(CLIPS))
    ranks = [(np.argsort(-rows, axis=1) == truth[:, None]).argmax(axis=1) + 1 for rows, truth in pairs]
    return [100 * np.mean(own == 1) for own in ranks]


def feint_ranks(texts, videos):
    return [100 * np.mean(ranking.ranks == 1) for ranking in retrieval_rankings(texts, videos, OWNERS)]


def feint_with_intervals(texts, videos):
    captions = np.arange(len(OWNERS)).astype(str).reshape(CLIPS, -1).tolist()
    samples = [Sample(Clip(f"v{number}"), tuple(own)) for number, own in enumerate(captions)]
    vectors = Embeddings(
        {sample.clip: vector for sample, vector in zip(samples, videos, strict=True)},
        {str(number): vector for number, vector in enumerate(texts)},
    )
    figures = as_json(Benchmark(samples, EvalConfig(sensitivity_captions=0)).score(vectors).figures)
    return [figures[direction]["r1"] for direction in ("t2v", "v2t")]


METHODS = {method.__name__: method for method in (sorting, feint_ranks, feint_with_intervals)}


def measure(name):
    vectors, started = embeddings(), time.process_time()
    recalls = METHODS[name](*vectors)
    seconds, kilobytes = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, kilobytes / 1024, *recalls]))


def main():
    runs = {name: [] for name in METHODS}
    for _ in range(ROUNDS):
        for name in METHODS:
            runs[name].append(json.loads(subprocess.check_output([sys.executable, __file__, name])))
    print("| method | CPU seconds | peak MB | text-to-video R@1 | video-to-text R@1 |\n|---|---|---|---|---|")
    for name, rows in runs.items():
        seconds, megabytes, to_video, to_text = map(statistics.median, zip(*rows, strict=True))
        print(
            f"| {name.replace('_', ' ')} | {seconds:.1f} | {megabytes:.0f} | {to_video:.2f} | {to_text:.2f} |"
        )


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
