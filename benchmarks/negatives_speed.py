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
    generator = MaskGenerator(NegativesConfig(model=[*sys.argv, DEFAULT_MASKED_MODEL][2]))
    model = generator.model
    texts = [model.masked(p.caption, span.start, span.end) for p in parses for span in slots(p, "action")]
    reference = pipeline("fill-mask", model=model.model, tokenizer=model.tokenizer, top_k=10)
    generator.propose(parses[:4], vocabulary)
    reference(texts[:4])

    ours = []
    for size, ordered in [(1, False), (4, False), (8, False), (16, False), (64, False), (16, True)]:
        given = sorted(texts, key=lambda text: len(model.tokenizer(text).input_ids)) if ordered else texts
        label = f"pipeline, batches of {size}{', sorted by length' * ordered}"
        print(f"{label}: {len(texts) / seconds(reference, given, batch_size=size):.1f} masks/s", flush=True)
        if size in (1, 8, 64):
            ours.append(seconds(generator.propose, parses, vocabulary))
    print(f"feint: {', '.join(f'{len(texts) / taken:.1f}' for taken in ours)} masks/s ({len(texts)} masks)")
