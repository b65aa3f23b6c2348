"""The time that feint and a plain modern loop take to reach that loop's best validation score.

    python -m benchmarks.time_to_score MSRVTT WORK

Both finetune the same layers of X-CLIP on fold 0 of `gain_study`, whose WORK this shares. The modern
loop brings one caption a clip and runs the whole model at every step. Its scores come from a run on
cached features, which has the same maths. Each total is built from CPU times on a few clips: all of
the modern loop's steps would take hours.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import feint
from benchmarks.gain_study import BALANCED, MODEL, fold_recipe
from feint.pipeline import stages
from feint.pipeline.run import Run
from feint.train import fit
from feint.train.data.feature_cache import fill_caches, with_caches
from feint.train.module import Finetuning
from feint.train.plan import Plan, make_plan
from feint.train.trainable import make_trainable

TIMED_CLIPS = 12
LOOPS = {"modern": {"captions_per_clip": 1, "epochs": 16}, "feint": {}}


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def step_seconds(plan: Plan, clips: int, cached: bool) -> float:
    """One step on a full batch, scaled up from one on `clips` clips."""
    examples = plan.batcher.examples
    if not cached:
        examples = replace(examples, video_cache=None, text_cache=None)
    batcher, module = replace(plan.batcher, examples=examples), Finetuning(plan)
    optimizer = module.configure_optimizers()["optimizer"]

    def gradients() -> None:
        batch = batcher.batch(plan.splits.train[:clips].tolist(), 1, 0)
        sum(plan.objective(module(batch, clips)).values()).backward()

    return cpu_seconds(gradients) * plan.sampler.batch_size / clips + cpu_seconds(optimizer.step)


def caching_seconds(plan: Plan) -> float:
    with tempfile.TemporaryDirectory() as folder:
        settings = replace(plan.settings, feature_cache=Path(folder))
        examples = with_caches(plan.batcher.examples, plan.encoder, plan.numbers, 2, settings, Path(folder))
        spent = cpu_seconds(lambda: fill_caches(examples, plan.encoder, plan.numbers[:TIMED_CLIPS], settings))
    return spent * len(plan.splits.train) / TIMED_CLIPS


def main(source: Path, work: Path) -> None:
    fold, target, totals = fold_recipe(source, work, 0), None, {}
    for name, settings in LOOPS.items():
        train = replace(fold.train, objective="lbl", checkpoint_every=6, **settings)
        data = replace(fold.data, validation=0.2)
        recipe = replace(
            fold, out=work / "runs" / f"timed-{name}", data=data, train=train, negatives=BALANCED
        )
        stages.prepare_clips(Run(recipe))
        stages.write_negatives(Run(recipe))
        plan = make_plan(recipe, make_trainable(feint.load(MODEL), train))
        scores = {int(step): row["validation/score"] for step, row in fit.train(recipe).validation.items()}
        target = target or max(scores.values())
        steps = next((step for step, score in scores.items() if score >= target), None)
        cached = name == "feint"
        each = step_seconds(plan, plan.sampler.batch_size if cached else TIMED_CLIPS, cached)
        before = caching_seconds(plan) if cached else 0
        totals[name] = before + each * (steps or float("inf"))
        print(
            f"{name}: best {max(scores.values()):.1f}, {target:.1f} after {steps} steps of {each:.2f} s "
            f"and {before:.0f} s of caching: {totals[name]:.0f} s"
        )
    print(f"feint takes {totals['feint'] / totals['modern']:.2f} of the modern loop's time")


if __name__ == "__main__":
    os.environ.setdefault("WANDB_MODE", "disabled")
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
