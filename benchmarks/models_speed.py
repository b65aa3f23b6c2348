"""The text tower, `encode_frames` and search, each beside its baseline, on one CPU thread.

python -m benchmarks.models_speed [text] [frames] [search] [--negatives FILE.jsonl]

FILE.jsonl is what `feint negatives --out` writes; without it the captions are random ids.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.models_timing import interleaved, product_job, synthetic_tokens, video_flops
from benchmarks.upstream import plain_copy
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.search import queries
from feint.search.index import Index, Origin, Video

NEGATIVES = 10


def text(model, arguments):
    modern = plain_copy(model, modern=True).freeze_as_upstream()
    model.freeze(Sizes.layers, Sizes.text_layers)
    for captions in (1, 16):
        if arguments.negatives:
            rows = map(json.loads, arguments.negatives.read_text().splitlines())
            groups = [[row["caption"], *row["counterfactual"][:NEGATIVES]] for row in rows]
            full = [group for group in groups if len(group) == 1 + NEGATIVES]
            # Spread out, so that captions of one clip do not share more than a shuffled batch would.
            chosen = full[:: len(full) // 16][:captions]
            tokens = model.tokenize([text for group in chosen for text in group])
        else:
            tokens = synthetic_tokens(captions, NEGATIVES)
        jobs = {
            "modern": lambda ids=tokens.ids: modern.embed_ids(ids).sum().backward(),
            "feint": lambda tokens=tokens: model.embed_tokens(tokens).sum().backward(),
        }
        seconds = interleaved(jobs, arguments.repeats)
        print(
            f"text tower and its backward, {captions} x 11 texts: {tokens.ids.numel()} padded positions, "
            f"{tokens.lengths.sum()} tokens, {len(tokens.origins)} prefixes; "
            f"modern {seconds['modern']:.2f} s, "
            f"feint {seconds['feint']:.2f} s, {seconds['modern'] / seconds['feint']:.2f}x"
        )


@torch.no_grad()
def frames(model, arguments):
    clip = torch.randn(1, 8, 3, 224, 224)
    upstream, (products, product_flops) = plain_copy(model).eval(), product_job()
    jobs = {
        "products": products,
        "upstream": lambda: upstream.embed_frames(clip),
        "feint": lambda: model.encode_frames(clip),
    }
    seconds = interleaved(jobs, arguments.repeats)
    rate = product_flops / seconds.pop("products")
    for name, taken in seconds.items():
        share = video_flops(Sizes(), 8) / taken / rate
        print(f"encode_frames, {name}: {taken:.2f} s a clip, {share:.0%} of {rate / 1e9:.0f} GFLOP/s")


def search(model, arguments):
    origin = Origin(model="", model_digest="", videos="/videos", window_seconds=10, stride_seconds=5)
    for clips in (100_000, 1_000_000):
        vectors = np.random.default_rng(0).random((clips, Sizes.embedding), dtype=np.float32) - 0.5
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        starts = np.arange(clips) % 10 * 5.0
        videos = [Video(f"{number}.mp4", 0, 0) for number in range(clips // 10)]
        parts = {
            "owners": np.arange(clips) // 10,
            "spans": np.stack([starts, starts + 10], 1),
            "vectors": vectors,
        }
        with tempfile.TemporaryDirectory() as folder:
            Index(origin=origin, videos=videos, probe=vectors[0], **parts).write(
                path := Path(folder) / "index"
            )
            started = time.process_time()
            index = Index.read(path)
            reading = time.process_time() - started
        job = {"search": lambda index=index: queries.search(index, model, "a man opens a red door", 10)}
        taken = interleaved(job, arguments.repeats)["search"]
        print(f"search, {clips:,} clips: {taken:.3f} s with the text, after {reading:.2f} s of reading")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (text, frames, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", nargs="*", default=list(benchmarks))
    parser.add_argument("--negatives", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    torch.set_num_threads(1)
    b16 = random_internvideo(Sizes())
    for name in given.which:
        benchmarks[name](b16, given)
