"""Mask filling against transformers' fill-mask pipeline: the same model and masks, one thread, CPU time.

Usage: python benchmarks/negatives_speed.py captions.jsonl [MODEL]
"""

import json
import random
import sys
import time
from pathlib import Path

import torch
from transformers import pipeline

from feint.config.negatives import DEFAULT_MASKED_MODEL, NegativesConfig
from feint.negatives.candidates import slots
from feint.negatives.generators.mask import MaskGenerator
from feint.negatives.masked_model import MaskedModel
from feint.negatives.parsers.tagger import tag
from feint.negatives.selection.census import Census

CAPTIONS = 128


def seconds(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
    everything = [
        tag(caption) for caption in sorted({caption for row in rows for caption in row["captions"]})
    ]
    vocabulary = Census(random.Random(0).sample(everything, 4000))
    parses = random.Random(1).sample([parse for parse in everything if parse.actions], CAPTIONS)
    name = [*sys.argv, DEFAULT_MASKED_MODEL][2]
    generator, in_fp32 = (MaskGenerator(NegativesConfig(model=name)) for _ in range(2))
    in_fp32.model = MaskedModel(name, "never")
    model = generator.model
    texts = [model.masked(p.caption, span.start, span.end) for p in parses for span in slots(p, "action")]
    reference = pipeline(
        "fill-mask", model=MaskedModel(name, "never").model, tokenizer=model.tokenizer, top_k=10
    )
    halved = pipeline("fill-mask", model=model.model, tokenizer=model.tokenizer, top_k=10)
    by_length = sorted(texts, key=lambda text: len(model.tokenizer(text).input_ids))
    runs = {f"pipeline, batches of {size}": (reference, texts, size) for size in (8, 16, 64)}
    runs["pipeline, batches of 16, sorted by length"] = (reference, by_length, 16)
    runs[f"pipeline, batches of 16, {model.model.dtype}"] = (halved, texts, 16)
    for label, (fill, given, size) in runs.items():
        fill(texts[:4])
        print(f"{label}: {len(texts) / seconds(fill, given, batch_size=size):.1f} masks/s", flush=True)
    for ours in (generator, in_fp32):
        ours.propose(parses[:4], vocabulary)
        rate = len(texts) / seconds(ours.propose, parses, vocabulary)
        print(f"feint, {ours.model.model.dtype}: {rate:.1f} masks/s ({len(texts)} masks)")
