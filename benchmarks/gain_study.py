"""What negatives gain on real clips: X-CLIP on two folds of MSR-VTT, each tested by a model of the other.

    python benchmarks/gain_study.py MSRVTT WORK

MSRVTT holds clips/, captions.jsonl (with `fold`) and vitatecs.jsonl. Everything is kept in WORK, so a
rerun continues. No VITATECS text is trained on.
"""

import json
import os
import random
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import feint
from feint.config.data import DataConfig
from feint.config.negatives import NegativesConfig
from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.eval.bootstrap import Bootstrap, Estimate
from feint.eval.ranks import retrieval_rankings
from feint.models.encoder import unit
from feint.pipeline import stages
from feint.pipeline.run import Run
from feint.train import fit
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.data.feature_cache import fill_caches
from feint.train.plan import make_plan
from feint.train.trainable import load_trained, make_trainable

MODEL = "microsoft/xclip-base-patch32"
CAPTIONS_PER_CLIP = 5
SEEDS = (0, 1, 2)
BALANCED, UNFILTERED = NegativesConfig(count=5), NegativesConfig(count=5, selection=False)
METHODS = {
    "contrastive": (TrainConfig(objective="contrastive"), BALANCED),
    "default": (TrainConfig(), BALANCED),
    "lbl, unfiltered": (TrainConfig(objective="lbl"), UNFILTERED),
    "lgt, unfiltered": (TrainConfig(objective="lgt"), UNFILTERED),
}


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def fold_recipe(source: Path, work: Path, fold: int) -> Recipe:
    annotations = work / f"fold{fold}.jsonl"
    rows = [
        {
            "video": row["video"],
            "captions": random.Random(row["video"]).sample(row["captions"], CAPTIONS_PER_CLIP),
        }
        for row in read_lines(source / "captions.jsonl")
        if row["fold"] == fold
    ]
    annotations.write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = DataConfig(annotations=annotations, videos=source / "clips", dataset=str(work / f"fold{fold}"))
    train = TrainConfig(objective="contrastive", feature_cache=work / "features")
    return Recipe(out=work / "runs", model=MODEL, data=data, train=train)


class Fold:
    """A fold as a test set, with the output of the frozen layers computed once for all models."""

    @torch.no_grad()
    def __init__(self, source: Path, recipe: Recipe, model: feint.VideoTextEncoder) -> None:
        stages.prepare_clips(Run(recipe))
        examples = make_plan(recipe, model).batcher.examples
        numbers = np.arange(len(examples.dataset))
        fill_caches(replace(examples, text_cache=None), model, numbers, recipe.train)
        self.video = torch.stack([examples.videos(number, ["plain"], None)[0] for number in numbers.tolist()])
        self.ids = [sample.clip.video for sample in examples.dataset.samples()]
        queries = {row["video"]: row["caption"] for row in read_lines(source / "captions.jsonl")}
        self.pairs = [row for row in read_lines(source / "vitatecs.jsonl") if row["video"] in self.ids]
        texts = [queries[video] for video in self.ids]
        texts += [pair[key] for pair in self.pairs for key in ("caption", "counterfactual")]
        distinct, self.rows = np.unique(texts, return_inverse=True)
        batches = (model.tokenize(distinct[at : at + 128].tolist()) for at in range(0, len(distinct), 128))
        self.text = [(model.text_trunk(tokens), tokens) for tokens in batches]

    @torch.no_grad()
    def outcomes(self, model: feint.VideoTextEncoder) -> dict[str, tuple[list[str], list[float]]]:
        """For each figure, the video and the success in percent of every query."""
        video, count = unit(model.video_top(self.video)), len(self.ids)
        text = unit(torch.cat([model.text_top(*batch) for batch in self.text]))[self.rows]
        to_video, to_text = retrieval_rankings(text[:count], video, np.arange(count))
        wins = 100.0 * (text[count::2] @ video.T > text[count + 1 :: 2] @ video.T).numpy()
        videos = np.array([pair["video"] for pair in self.pairs])
        own = videos[:, None] == np.array(self.ids)
        right, wrong = wins[own], wins.mean(axis=1, where=~own)
        is_type = np.array([pair["aspect"] == "Type" for pair in self.pairs])
        figures = {
            "Type": (videos[is_type], right[is_type]),
            "Type, wrong video": (videos[is_type], wrong[is_type]),
            "Type, lead over wrong video": (videos[is_type], (right - wrong)[is_type]),
            "all aspects": (videos, right),
            "text to video R@1": (np.array(self.ids), 100.0 * (to_video.ranks == 1)),
            "video to text R@1": (np.array(self.ids), 100.0 * (to_text.ranks == 1)),
        }
        return {name: (ids.tolist(), values.tolist()) for name, (ids, values) in figures.items()}


def estimates(folds: list[list[dict]]) -> dict[str, Estimate]:
    """From `outcomes` by fold and seed: seeds are averaged, and videos resampled."""
    figures = {}
    for name in folds[0][0]:
        videos = [video for seeds in folds for video in seeds[0][name][0]]
        values = np.concatenate([np.mean([run[name][1] for run in seeds], axis=0) for seeds in folds])
        figures[name] = Bootstrap(videos).mean(values)
    return figures


def print_tables(results: dict[str, list[list[dict]]]) -> None:
    for title, folds in {"Both folds": slice(None), "Fold 1": slice(1, None)}.items():
        table = {method: estimates(by_fold[folds]) for method, by_fold in results.items()}
        baseline = table["contrastive"]
        print(f"\n| {title} | {' | '.join(baseline)} |\n|{'---|' * (1 + len(baseline))}")
        changes = {
            f"{method} − contrastive": {name: figures[name] - baseline[name] for name in figures}
            for method, figures in list(table.items())[2:]
        }
        for sign, rows in {"": table, "+": changes}.items():
            for method, figures in rows.items():
                cells = (
                    f"{e.value:{sign}.1f} [{e.interval[0]:.1f}, {e.interval[1]:.1f}]"
                    for e in figures.values()
                )
                print(f"| {method} | {' | '.join(cells)} |")


def main(source: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model = make_trainable(feint.load(MODEL), TrainConfig())
    start = {name: value.detach().clone() for name, value in model.named_parameters() if value.requires_grad}
    recipes = [fold_recipe(source, work, fold) for fold in (0, 1)]
    folds = [Fold(source, recipe, model) for recipe in recipes]
    results = {"untouched": [[fold.outcomes(model)] for fold in folds]}
    for method, (settings, negatives) in METHODS.items():
        results[method] = [[], []]
        for tested, seed in ((tested, seed) for tested in (0, 1) for seed in SEEDS):
            train = replace(settings, seed=seed, feature_cache=work / "features")
            out = work / "runs" / f"{method}-{1 - tested}-{seed}"
            recipe = replace(recipes[1 - tested], out=out, train=train, negatives=negatives)
            model.load_state_dict(model.state_dict() | start)
            stages.write_negatives(Run(recipe))
            fit.train(recipe, model)
            load_trained(model, Checkpoints(out).kept())
            results[method][tested].append(folds[tested].outcomes(model.eval()))
    print_tables(results)


if __name__ == "__main__":
    os.environ.setdefault("WANDB_MODE", "disabled")
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
