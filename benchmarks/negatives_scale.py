"""Time and peak memory as a corpus grows, on distinct captions made from MSR-VTT's.

Usage: python benchmarks/negatives_scale.py captions.jsonl OUT [COPIES]

Each copy adds 19,940 captions. So that two cores finish, the work is done by one-layer models with random
weights. The default models are loaded and run on one full batch first, so the peak includes them.
"""

import json
import resource
import sys
import time
from pathlib import Path

import torch
from transformers import AutoTokenizer, BertConfig, BertForMaskedLM

from feint.config.negatives import NegativesConfig
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.prepare import prepare
from feint.negatives.corpus import write_corpus
from feint.negatives.masked_model import MaskedModel
from feint.negatives.selection.teacher import Teacher

ENDINGS = ["", "today", "again", "here", "outside", "inside", "now", "there", "alone", "together", "tonight"]


def save_small_model(folder):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertForMaskedLM(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def default_models():
    settings = NegativesConfig()
    masked, teacher = MaskedModel(settings.model_name), Teacher(settings.teacher)
    texts = [masked.masked(f"a man is running on road {number}", 9, 16) for number in range(100)]
    return masked, teacher, list(masked.logits(texts)), teacher.embed(texts)


def report(label):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{label}: {time.process_time() - start:.0f} s, peak {peak:.2f} GiB", flush=True)


if __name__ == "__main__":
    source, out, copies = Path(sys.argv[1]), Path(sys.argv[2]), int([*sys.argv, len(ENDINGS)][3])
    out.mkdir()
    with (out / "captions.jsonl").open("w") as file:
        for ending in ENDINGS[:copies]:
            for row in map(json.loads, source.read_text().splitlines()):
                captions = [f"{caption} {ending}" for caption in row["captions"]]
                print(json.dumps({"video": row["video"] + ending, "captions": captions}), file=file)
    small, held = save_small_model(out / "model"), default_models()

    start, write = time.process_time(), CorpusWriter.write
    dataset = prepare(out / "captions.jsonl", None, out / "dataset")

    def write_and_report(writer, shard, *content):
        write(writer, shard, *content)
        if shard % 10 in (0, 9):
            report(f"{20 * dataset.shard_range(shard).stop} captions")

    CorpusWriter.write = write_and_report
    name = write_corpus(dataset, NegativesConfig(model=small, teacher=small))
    report(f"all {dataset.corpora[name]['counts']}")
