"""What flow as a second stream gives a video-text model.

python benchmarks/motion_stream.py demo DEMO_FOLDER STEPS
python benchmarks/motion_stream.py direction VITATECS_JSONL FOLD0 FOLD1 FEATURE_CACHE

DEMO_FOLDER is what `feint demo` wrote; FOLD0 and FOLD1 are prepared datasets that share no video.
"""

import sys
import tempfile
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from scipy.stats import binomtest
from torch import Tensor
from torch.nn import functional

import feint
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import read_annotations
from feint.data.clips import open_clips
from feint.data.features import FeatureCache
from feint.data.shards.dataset import Dataset
from feint.eval.evaluation import evaluate
from feint.models.encoder import unit
from feint.models.flow_stream import FlowBranch, clip_fields
from feint.pipeline.demo import demo_recipe
from feint.pipeline.run import Run
from feint.pipeline.stages import export_run
from feint.pipeline.workflow import train
from feint.tools.loop import minimise
from feint.train.data.examples import Examples

STEPS = 40


def demo(folder: Path, steps: int, scratch: Path) -> None:
    plain = replace(demo_recipe(folder, "lgt", 0, steps), out=scratch / "plain")
    recipes = {"plain": plain, "flow": replace(plain, out=scratch / "flow", model=f"flow:{plain.model}")}
    for recipe in recipes.values():
        train(replace(recipe, train=replace(recipe.train, checkpoint_every=steps)))
        export_run(Run(recipe))
    models = {name: recipe.out / "model" for name, recipe in recipes.items()}
    results = evaluate(models, {"actions": open_clips(folder / "test.jsonl", folder / "clips")})
    for name in models:
        print(f"{name}: RCAD R@1 {results.of(name)['actions']['rcad']['r1']:.1f}")


@torch.no_grad()
def questions_of(model: feint.VideoTextEncoder, pairs: Path, fold: Path, features: Path) -> list[Tensor]:
    """Each Direction question's clip embedding, flow, and (caption, counterfactual) embeddings."""
    dataset = Dataset(fold)
    examples = Examples(dataset, None, model.preprocessing)
    cache = FeatureCache(features, ["video", model.trunk_digest("video"), [dataset.digest, None]])
    numbers = {video_key(dataset.sample(number).clip.video): number for number in range(len(dataset))}
    asked = [
        q for q in read_annotations(pairs) if q.aspect == "Direction" and video_key(q.clip.video) in numbers
    ]
    clips = {}
    for video in {question.clip.video for question in asked}:
        frames = model.preprocessing.normalise(examples.frames(number := numbers[video_key(video)]))[None]
        trunk = cache.get(number)["video"][None] if number in cache else model.video_trunk(frames)
        clips[video] = unit(model.video_top(trunk)), clip_fields(frames, model.preprocessing)
    texts = model.encode_text([text for q in asked for text in (q.caption, q.counterfactuals[0])])
    return [
        *map(torch.cat, zip(*(clips[q.clip.video] for q in asked), strict=True)),
        texts.unflatten(0, (-1, 2)),
    ]


def scores(branch: FlowBranch, clips: Tensor, fields: Tensor, texts: Tensor) -> Tensor:
    return 30 * torch.einsum("bd,bkd->bk", unit(clips + branch(fields)), texts)


def tuned(questions: list[Tensor]) -> FlowBranch:
    torch.manual_seed(0)
    branch = FlowBranch(questions[0].shape[1])
    minimise(
        branch,
        lambda batch: -functional.log_softmax(scores(branch, *batch), 1)[:, 0].mean(),
        repeat(questions),
        STEPS,
        1e-3,
    )
    return branch


def direction(pairs: Path, first: Path, second: Path, features: Path) -> None:
    """Only the flow branch learns, from one fold's pairs; the other fold tests it, and then the other way."""
    model = feint.load("microsoft/xclip-base-patch32")
    model.freeze("head", 1)  # the cut that cached features were made at
    folds = [questions_of(model, pairs, fold, features) for fold in (first, second)]
    torch.manual_seed(0)
    # With another clip's flow, the branch can still learn which wordings tend to be true.
    mixed = [[clips, fields[torch.randperm(len(fields))], texts] for clips, fields, texts in folds]
    right = {"X-CLIP alone": torch.cat([scores(FlowBranch(fold[0].shape[1]), *fold) for fold in folds])}
    for name, (one, other) in {"with flow": folds, "with another clip's flow": mixed}.items():
        right[name] = torch.cat([scores(tuned(other), *one), scores(tuned(one), *other)])
    right = {name: (value[:, 0] > value[:, 1]).numpy() for name, value in right.items()}
    for name, correct in right.items():
        gained, lost = int(np.sum(right["with flow"] > correct)), int(np.sum(right["with flow"] < correct))
        against = (
            f"; flow gains {gained}, loses {lost}, p = {binomtest(gained, gained + lost).pvalue:.2g}"
            if gained + lost
            else ""
        )
        print(f"{name}: {100 * correct.mean():.1f}% of {len(correct)}{against}")


if __name__ == "__main__":
    if sys.argv[1] == "demo":
        with tempfile.TemporaryDirectory() as temporary:
            demo(Path(sys.argv[2]), int(sys.argv[3]), Path(temporary))
    else:
        direction(*map(Path, sys.argv[2:]))
