"""The full-size `msrvtt` step on fake CUDA tensors: its memory, and its kernels priced at a card's rates.

python -m benchmarks.gpu_step [--kernels]

It goes through `feint.train.fit.train` as one of the recipe's four ranks, and needs no GPU, hub or data.
"""

import argparse
import json
import os
import tempfile
import warnings
from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import torch

from benchmarks import fake_card
from benchmarks.fake_card import A100, GIB, H100
from benchmarks.train_loop import write_dataset
from feint.config.data import DataConfig
from feint.config.recipe import load_recipe
from feint.data.rendered import random_scenes
from feint.models.backbones import internvideo
from feint.models.io.folder import save
from feint.models.io.loading import load
from feint.pipeline.demo import model_of_words
from feint.pipeline.findings import findings
from feint.train.fit import train
from feint.train.trainable import make_trainable, trained_tensors

PAPER_STEPS = 6600


def write_holes(weights, path, **_):
    """A sparse safetensors file of zeros, which takes no time and no room."""
    header, end = {}, 0
    for name, tensor in weights.items():
        header[name] = {
            "dtype": "F32",
            "shape": tensor.shape,
            "data_offsets": [end, end := end + tensor.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(path, 8 + len(text) + end)


def stand_in(folder, sizes, **settings):
    """One rank's part of the recipe, on rendered clips and a model of these sizes whose weights are unset."""
    paper = load_recipe("msrvtt")
    own = {"devices": 1, "batch_size": paper.train.batch_size // paper.train.devices, "workers": 0}
    recipe = replace(
        paper,
        out=folder / "run",
        model=str(folder / "model"),
        data=DataConfig(dataset=str(folder / "dataset"), validation=0),
        train=replace(paper.train, **own | settings),
    )
    scenes = random_scenes(paper.train.batch_size, seed=0, walls=True)
    write_dataset(recipe, scenes, 2, 32)
    with torch.device("meta"):
        model = internvideo.build(asdict(sizes))
    small = internvideo.Sizes(width=8, text_width=8, layers=4)
    model.tokenize = model_of_words([scene.caption for scene in scenes], small, 1).tokenize
    save(model, Path(recipe.model))
    return recipe


def checked(recipe):
    """What `feint check` prints of memory and time for all four ranks."""
    paper = load_recipe("msrvtt").train
    whole = replace(recipe.train, devices=paper.devices, batch_size=paper.batch_size, max_steps=PAPER_STEPS)
    found = findings(replace(recipe, train=replace(whole, accelerator="cuda", workers=None)))
    return [finding.text for finding in found if finding.topic in ("memory", "time")]


def report(name, recipe, card, exchanged, said, kernels):
    first, steady = fake_card.traced(partial(train, recipe), card, taken=exchanged)
    memory, hours = (line for line in said if card.name[:4] in line)
    estimate = float(memory.split()[1]) * 1e9 / max(first.peak, steady.peak)
    print(
        f"{card.name}, {name}: peak {first.peak / GIB:.1f} GiB in the first step and {steady.peak / GIB:.1f} "
        f"in the next, of {card.gibibytes}; {steady.seconds(card):.3f} s for {len(steady.kernels)} kernels, "
        f"so {PAPER_STEPS * steady.seconds(card) / 3600:.2f} hours; {steady.waits} blocking copies\n"
        f"  check: {memory} ({estimate:.2f} of the peak); {hours}"
    )
    spent = Counter()
    for kernel in steady.kernels if kernels else ():
        spent[kernel.name] += kernel.seconds(card)
    for kernel, seconds in spent.most_common(15):
        print(f"  {1000 * seconds:6.1f} ms  {kernel}")


def main(folder, kernels):
    recipe = stand_in(folder, internvideo.L14)
    model = make_trainable(load(recipe.model), recipe.train)
    # Beside other ranks, DDP holds a further copy of the gradients.
    exchanged = sum(parameter.nbytes for parameter in trained_tensors(model).values())
    everything = replace(recipe, train=replace(recipe.train, checkpoint_activations=True))
    variants = {"every layer recomputed": everything, "the recipe's defaults": recipe}
    said = {name: checked(variant) for name, variant in variants.items()}
    print(*[line for line in said["the recipe's defaults"] if "host" in line])
    fake_card.install()
    for (name, variant), card in product(variants.items(), (A100, H100)):
        report(name, variant, card, exchanged, said[name], kernels)


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "disabled"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", action="store_true", help="list where each step's time goes")
    warnings.filterwarnings("ignore", "'pin_memory' argument")
    with (
        tempfile.TemporaryDirectory() as work,
        mock.patch("feint.models.io.folder.write_weights", write_holes),
    ):
        main(Path(work), parser.parse_args().kernels)
