"""The peak memory of a real `feint train` on B/16, with gradient caching, at a batch and at eight times it.

python -m benchmarks.train_memory [--chunk 3] [--frames 4] [--steps 1]
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.train_loop import write_dataset
from feint.config.data import DataConfig
from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.data.rendered import random_scenes
from feint.models.backbones.internvideo import Sizes
from feint.models.io.folder import save
from feint.pipeline.demo import model_of_words
from feint.train.logging.history import csv_path


def peak_gigabytes(folder, clips):
    """By the kernel's record of the process, saving included, and by its own log, which ends before that."""
    out = folder / f"batch-{clips}"
    train = ["-m", "feint", "train", folder / "recipe.yaml", "--out", out, "--train.batch_size", str(clips)]
    process = subprocess.Popen([sys.executable, *train], env=os.environ | {"WANDB_MODE": "disabled"})
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    *_, last = csv.DictReader(csv_path(out).read_text().splitlines())
    return 1024 * usage.ru_maxrss / 1e9, float(last["peak_memory_gb"])


def main(folder, chunk, frames, steps):
    scenes, sizes = random_scenes(8 * chunk, seed=0, walls=True), Sizes()
    layers = {"video_layers": sizes.layers, "text_layers": sizes.text_layers}
    train = TrainConfig(objective="lgt", chunk_size=chunk, max_steps=steps, accelerator="cpu", **layers)
    data = DataConfig(dataset=str(folder / "dataset"), validation=0)
    recipe = Recipe(out=folder / "run", model=str(folder / "model"), data=data, train=train)
    save(model_of_words([scene.caption for scene in scenes], sizes, frames), Path(recipe.model))
    write_dataset(recipe, scenes, frames, sizes.size)
    (folder / "recipe.yaml").write_text(recipe.yaml())
    small, large = (peak_gigabytes(folder, clips) for clips in (chunk, 8 * chunk))
    for name, one, eight in zip(("whole process", "until saving"), small, large, strict=True):
        print(
            f"{name}: {one:.2f} GB for {chunk} clips, {eight:.2f} GB for {8 * chunk}: {eight / one:.3f} times"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunk", type=int, default=3)
    parser.add_argument("--frames", type=int, default=4)
    parser.add_argument("--steps", type=int, default=1)
    with tempfile.TemporaryDirectory() as work:
        main(Path(work), **vars(parser.parse_args()))
