"""Run by the released feint, in an empty folder: one of everything that users keep, and what it printed.

Its imports are the release's, `tests.tiny` included, so they do not follow later moves.
"""

# ruff: noqa: I001
import io
import json
import signal
from contextlib import redirect_stdout, suppress
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import feint
from feint.cli import main
from feint.data.dataset import Dataset
from feint.data.rendered import Scene, random_scenes, write_scenes
from feint.data.video_writer import write_video
from tests.tiny import tiny_folder

RECIPE = """
out: finished
model: start
data:
  annotations: train.jsonl
  videos: clips
  dataset: dataset
  validation: 0.2
  test: {verbs: verbs.jsonl}
  prepare: {frames: 6, size: 32, clips_per_shard: 10, workers: 1}
negatives: {model: distilbert/distilbert-base-uncased, count: 3}
train: {batch_size: 8, max_steps: 6, checkpoint_every: 3, learning_rate: 1e-3, keep: last, accelerator: cpu}
"""
MODELS = ["finished/model", "exports/feint", "exports/internvideo", "exports/transformers"]
WRITING = [
    "run recipe.yaml",
    "run recipe.yaml --out own-dataset --data.dataset null --train.objective contrastive",
    "export finished --out exports/feint --blend 0.5",
    "export finished --out exports/internvideo --format internvideo",
    "export xclip --out exports/transformers --format transformers",
    "embed finished/model classes --out index.safetensors --window 1",
    "segment train segments.csv --videos long --out segment --size 32 --steps 4 --rounds 20 --cache cache",
    "segment train segments.csv --videos long --out segment-video --encoder start --steps 0 --cache cache",
    "temporal train classes --out temporal --size 64 --steps 5 --validation 0.25 --cache cache",
    "motion train classes --out motion --size 32 --snippets 1 --epochs 2 --batch-size 4 --fusion svm",
]
ASKING = [
    "search index.safetensors ball --top 4",
    "segment predict segment long/0.mp4",
    "segment predict segment-video long/1.mp4",
    "temporal search temporal classes --like classes/grows/0.mp4 --cache cache",
    "motion predict motion classes",
]


def write_inputs():
    scenes = random_scenes(30, seed=0)
    write_scenes(Path("train.jsonl"), Path("clips"), scenes[:24])
    write_scenes(Path("verbs.jsonl"), Path("clips"), scenes[24:], questions=True)
    Path("recipe.yaml").write_text(RECIPE)
    tiny_folder("start")
    tiny_folder("xclip", "xclip")
    rows = ["video,start,end,label"]
    for seed in range(4):
        shown = {
            "grows": list(Scene("red", "ball", "grows", "grass", seed).frames(16, 64)),
            "shrinks": list(Scene("white", "cross", "shrinks", "water", seed).frames(16, 64)),
        }
        order = sorted(shown, reverse=seed % 2)
        write_video(Path(f"long/{seed}.mp4"), [frame for action in order for frame in shown[action]], 4)
        for place, action in enumerate(order):
            write_video(Path(f"classes/{action}/{seed}.mp4"), shown[action])
            rows.append(f"{seed},{4 * place},{4 * place + 4},{action}")
    Path("segments.csv").write_text("\n".join(rows))


def printed(command):
    with redirect_stdout(io.StringIO()) as text:
        assert main(command.split()) == 0, command
    return text.getvalue()


def write_unfinished_run():
    """The finished run again, but warned at its third step, as SLURM would."""
    steps = count(1)
    hook = register_optimizer_step_post_hook(
        lambda *_: signal.raise_signal(signal.SIGUSR1) if next(steps) == 3 else None
    )
    with suppress(SystemExit):
        main(["train", "recipe.yaml", "--out", "unfinished"])
    hook.remove()
    assert next(steps) == 4


if __name__ == "__main__":
    Path("written_by.txt").write_text(feint.__file__)
    write_inputs()
    for command in WRITING:
        printed(command)
    write_unfinished_run()
    Path("answers.json").write_text(json.dumps({command: printed(command) for command in ASKING}, indent=2))
    dataset = Dataset("dataset")
    stored = [dataset.negatives(number, *dataset.corpora) for number in range(len(dataset))]
    texts = [[[one.text for one in caption] for caption in clip] for clip in stored]
    Path("negatives.json").write_text(json.dumps(texts))
    embeddings = {
        name: torch.cat([model.encode_text(["a ball"]), model.encode_video(["long/0.mp4"])]).numpy()
        for name in MODELS
        for model in [feint.load(name)]
    }
    np.savez("embeddings.npz", **embeddings)
