"""What `own-clips` learns from real footage, and what each of its parts adds.

    python -m benchmarks.own_clips_study DATA WORK [--sets droid msrvtt] [--rows ROW ...] [--seeds 3]

DATA holds droid/ (clips/, captions.jsonl with `day` and `fold`, opposites.jsonl) and msrvtt/ (clips/,
captions.jsonl with `fold`, vitatecs.jsonl). Every clip is tested by a model that trained on other recording
days or other source videos, and no question file is trained on. WORK keeps everything, so a rerun continues.
"""

import argparse
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import feint
from feint.config.recipe import Recipe, load_recipe
from feint.data.clips import DatasetClips
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.eval.bootstrap import Bootstrap, Estimate
from feint.eval.encoding import ClipToEncode, encode_clips, encode_texts
from feint.eval.ranks import retrieval_rankings
from feint.files import digest, read_json, write_json
from feint.models.copies import sharing_copy
from feint.negatives.corpus import write_corpus
from feint.records import WHOLE
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.fit import train
from feint.train.trainable import as_configured, trained_model

UNTOUCHED, BASELINE, RECIPE = "untouched", "without negatives", "own-clips"
ROWS: dict[str, dict[str, str]] = {
    UNTOUCHED: {},
    BASELINE: {"train.objective": "contrastive"},
    RECIPE: {},
    "no change head": {"train.video_learning_rate": "0"},
    "no counterfactual videos": {"train.counterfactual_videos": "false"},
    "no centring": {"train.centre_videos": "false"},
    "no wrong-video loss": {"train.wrong_video_weight": "0"},
    "centre crop, frames from the middles": {"train.fit": "crop", "train.sampling": "middles"},
}
"""The last encodes every clip again."""

Outcomes = dict[str, list[float]]
"""By figure, each query's success from 0 to 1."""


@dataclass(frozen=True)
class Split:
    """Clips to train on, and others to test on."""

    name: str
    fold: int
    """That of the test clips."""
    trained: Path
    train_ids: list[str]
    tested: Path
    queries: dict[str, str]
    """Each test clip's caption."""
    questions: list[dict]


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def droid_splits(source: Path, work: Path) -> Iterator[Split]:
    """Each half of a fold's recording days is tested by a model of the other three quarters."""
    rows, questions = read_lines(source / "captions.jsonl"), read_lines(source / "opposites.jsonl")
    prepare(source / "captions.jsonl", source / "clips", dataset := work / "droid")
    for fold in (0, 1):
        days = sorted({row["day"] for row in rows if row["fold"] == fold})
        for half in (0, 1):
            queries = {row["video"]: row["caption"] for row in rows if row["day"] in days[half::2]}
            others = [row["video"] for row in rows if row["video"] not in queries]
            asked = [question for question in questions if question["video"] in queries]
            yield Split(f"droid-{fold}{'ab'[half]}", fold, dataset, others, dataset, queries, asked)


def msrvtt_splits(source: Path, work: Path) -> Iterator[Split]:
    """Each fold is tested by a model of the other."""
    rows, questions = read_lines(source / "captions.jsonl"), read_lines(source / "vitatecs.jsonl")
    folds = [[row for row in rows if row["fold"] == fold] for fold in (0, 1)]
    for fold, members in enumerate(folds):
        lines = (json.dumps({"video": r["video"], "captions": r["captions"]}) + "\n" for r in members)
        (annotations := work / f"msrvtt-{fold}.jsonl").write_text("".join(lines))
        prepare(annotations, source / "clips", work / f"msrvtt-{fold}")
    for fold, members in enumerate(folds):
        queries, others = {r["video"]: r["caption"] for r in members}, [r["video"] for r in folds[1 - fold]]
        asked = [question for question in questions if question["video"] in queries]
        trained, tested = work / f"msrvtt-{1 - fold}", work / f"msrvtt-{fold}"
        yield Split(f"msrvtt-{fold}", fold, trained, others, tested, queries, asked)


class Study:
    def __init__(self, work: Path) -> None:
        self.work, self.features = work, work / "features"
        self.loaded: feint.VideoTextEncoder | None = None

    def outcomes(self, split: Split, row: str, seed: int) -> Outcomes:
        (ids := self.work / f"{split.name}.txt").write_text("\n".join(split.train_ids))
        settings = {
            "data.dataset": split.trained,
            "data.train_ids": ids,
            "train.feature_cache": self.features,
        }
        settings |= {"out": self.work / "run", "train.seed": seed, **ROWS[row]}
        recipe = load_recipe(RECIPE, {key: str(value) for key, value in settings.items()})
        kept = self.work / "outcomes" / f"{split.name}-{digest([row, recipe.plain()])}.json"
        if not kept.exists():
            self.loaded = self.loaded or as_configured(feint.load(recipe.model), recipe.train)
            start = as_configured(sharing_copy(self.loaded), recipe.train)
            write_json(kept, self._scored(start if row == UNTOUCHED else _trained(recipe, start), split))
        return read_json(kept)

    def _scored(self, model: feint.VideoTextEncoder, split: Split) -> Outcomes:
        dataset = Dataset(split.tested)
        numbers = {sample.clip.video: number for number, sample in enumerate(dataset.samples())}
        clips = DatasetClips(dataset, [numbers[video] for video in split.queries])
        jobs: dict[object, ClipToEncode] = {
            video: ClipToEncode(clips, n, controls=True) for n, video in enumerate(split.queries)
        }
        encoded = encode_clips({split.name: model}, jobs, 64, WHOLE, self.features)[split.name]
        plain, shuffled, _ = np.stack([encoded[video] for video in split.queries], 1)

        pairs = [(question["caption"], question["counterfactual"]) for question in split.questions]
        wanted = [*split.queries.values(), *(text for pair in pairs for text in pair)]
        texts = encode_texts(model, wanted, WHOLE, "Encoding captions", self.features)
        leads = np.stack([texts[true] - texts[false] for true, false in pairs])
        own = np.array([question["video"] for question in split.questions])[:, None] == list(split.queries)
        queries = np.stack([texts[caption] for caption in split.queries.values()])
        to_video, to_text = retrieval_rankings(queries, plain, np.arange(len(plain)))
        figures = {
            "right": (leads @ plain.T > 0)[own],
            "shuffled": (leads @ shuffled.T > 0)[own],
            "wrong": (leads @ plain.T > 0).mean(axis=1, where=~own),
            "t2v": to_video.ranks == 1,
            "v2t": to_text.ranks == 1,
        }
        return {name: values.astype(float).tolist() for name, values in figures.items()}


def _trained(recipe: Recipe, start: feint.VideoTextEncoder) -> feint.VideoTextEncoder:
    shutil.rmtree(recipe.out, ignore_errors=True)
    write_corpus(Dataset(recipe.dataset), recipe.negatives)
    train(recipe, sharing_copy(start))
    return trained_model(Checkpoints(recipe.out).kept(), start)


def figures(name: str, splits: list[Split], runs: list[list[Outcomes]]) -> dict[str, Estimate]:
    """From outcomes by split and seed. Seeds are averaged, and clips resampled."""
    mean = {
        key: np.concatenate([np.mean([run[key] for run in seeds], axis=0) for seeds in runs])
        for key in runs[0][0]
    }
    questions = [question for split in splits for question in split.questions]
    videos, aspects = (np.array([question[key] for question in questions]) for key in ("video", "aspect"))
    sides = Counter(keys := [(question["aspect"], question.get("side")) for question in questions])
    # An aspect's sides count equally, and aspects by their questions.
    weights = np.array([(aspects == a).sum() / sides[a, s] / [k for k, _ in sides].count(a) for a, s in keys])

    def accuracy(key: str, aspect: str | None = None) -> Estimate:
        rows = aspects == aspect if aspect else slice(None)
        return Bootstrap(videos[rows], weights=weights[rows]).percent(mean[key][rows])

    if name == "droid":
        found = {"opposites": accuracy("right"), "shuffled frames": accuracy("shuffled")}
        found |= {"wrong video": accuracy("wrong")}
        found |= {aspect: accuracy("right", aspect) for aspect in ("in/out", "open/close", "left/right")}
    else:
        lead = Bootstrap(videos).mean(100 * (mean["right"] - mean["wrong"]))
        found = {"all aspects": accuracy("right"), "wrong video": accuracy("wrong"), "lead": lead}
        found |= {"Type": accuracy("right", "Type"), "Type, wrong video": accuracy("wrong", "Type")}
    by_clip = Bootstrap([video for split in splits for video in split.queries])
    return found | {f"{key} R@1": by_clip.percent(mean[key]) for key in ("t2v", "v2t")}


def print_table(title: str, table: dict[str, dict[str, Estimate]]) -> None:
    columns = list(next(iter(table.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for row, found in table.items():
        print(f"| {row} | {' | '.join(_cell(found[name], '', name == columns[0]) for name in columns)} |")
    if {RECIPE, BASELINE} <= table.keys():
        gains = (_cell(table[RECIPE][name] - table[BASELINE][name], "+", True) for name in columns)
        print(f"| gain from negatives | {' | '.join(gains)} |", flush=True)


def _cell(estimate: Estimate, sign: str, with_interval: bool) -> str:
    return f"{estimate.value:{sign}.1f}" + " [{:.1f}, {:.1f}]".format(*estimate.interval) * with_interval


def main() -> None:
    splitters = {"droid": droid_splits, "msrvtt": msrvtt_splits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=splitters, default=list(splitters))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    (work := options.work.resolve()).mkdir(parents=True, exist_ok=True)
    study = Study(work)
    for name in options.sets:
        splits = list(splitters[name](options.data.resolve() / name, work))
        seeds = {row: range(1 if row == UNTOUCHED else options.seeds) for row in options.rows}
        runs = {row: [[study.outcomes(s, row, seed) for seed in seeds[row]] for s in splits] for row in seeds}
        for title, folds in {f"{name}, both folds": (0, 1), f"{name}, fold 1": (1,)}.items():
            at = [number for number, split in enumerate(splits) if split.fold in folds]
            chosen = [splits[number] for number in at]
            print_table(title, {row: figures(name, chosen, [runs[row][n] for n in at]) for row in runs})


if __name__ == "__main__":
    os.environ.setdefault("WANDB_MODE", "disabled")
    main()
