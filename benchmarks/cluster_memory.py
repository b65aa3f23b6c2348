"""Peak memory of a whole training process as the batch grows, with and without gradient caching.

    python benchmarks/cluster_memory.py

Each run is a fresh process, and its peak resident size is read from the kernel.
"""

import multiprocessing
import os
import resource
import tempfile
from pathlib import Path

from feint.config.data import DataConfig, PrepareConfig
from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.data.prepare import prepare
from feint.data.rendered import random_scenes, write_scenes
from feint.models.folder import save
from feint.models.internvideo import Sizes
from feint.models.scratch import random_internvideo
from feint.train.fit import train

SIZES = Sizes(
    size=64, patch=8, width=128, layers=4, global_blocks=1, text_width=64, text_layers=2, embedding=64
)
CHUNK = 8


def write_inputs(folder: Path) -> None:
    write_scenes(folder / "clips.jsonl", folder / "videos", random_scenes(8 * CHUNK, 0))
    prepare(folder / "clips.jsonl", folder / "videos", folder / "dataset", PrepareConfig(frames=8))
    save(random_internvideo(SIZES), folder / "model")


def resident_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(folder: Path, batch_size: int, chunk_size: int | None) -> None:
    layers = {"video_layers": "all", "text_layers": "all"}
    settings = TrainConfig(
        objective="contrastive", batch_size=batch_size, chunk_size=chunk_size, max_steps=2, **layers
    )
    data, before = DataConfig(dataset=str(folder / "dataset"), validation=0), resident_mib()
    train(
        Recipe(
            out=folder / f"{batch_size}-{chunk_size}", data=data, model=str(folder / "model"), train=settings
        )
    )
    print(
        f"batch {batch_size}, chunk_size {chunk_size}: peak {resident_mib():.0f} MiB, from {before:.0f}",
        flush=True,
    )


def in_child(work, *arguments) -> None:
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "disabled"
    with tempfile.TemporaryDirectory() as name:
        in_child(write_inputs, Path(name))
        for batch_size, chunk_size in [(CHUNK, CHUNK), (8 * CHUNK, CHUNK), (8 * CHUNK, None)]:
            in_child(measure, Path(name), batch_size, chunk_size)
