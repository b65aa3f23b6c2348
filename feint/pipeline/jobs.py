"""A recipe on a cluster: submitting it, and the stage that each of its jobs runs."""

from contextlib import ExitStack
from dataclasses import replace

from feint.config.recipe import Recipe
from feint.device import using
from feint.distributed import from_first, in_step, is_first, joined
from feint.errors import InputError
from feint.pipeline import stages
from feint.pipeline.baseline import baseline_of, finished_checkpoint, train_baseline
from feint.pipeline.run import Run
from feint.pipeline.slurm.submit import refuse_queued_run, submit_jobs, tried_scripts
from feint.pipeline.workflow import started
from feint.records import WHOLE, Part


def submit_run(recipe: Recipe, overwrite: bool = False) -> dict[str, str]:
    """Whatever can fail now does so before anything is written or queued. Returns job ids by stage."""
    scripts, run = tried_scripts(recipe), Run(recipe, overwrite)
    refuse_queued_run(recipe.out)
    with started(run, here=False):
        refuse_queued_run(recipe.out)  # again, now that no other command can be submitting
        if (progress := run.progress) and progress.finished:
            done = ["negatives", *["prepare"] * run.dataset_is_current]
            if not baseline_of(run) or finished_checkpoint(run):  # the same job trains it
                done.append("train")
            scripts = {stage: script for stage, script in scripts.items() if stage not in done}
        return submit_jobs(recipe, scripts)


def run_stage(recipe: Recipe, stage: str, part: Part = WHOLE) -> None:
    run = Run(recipe, is_job=True)
    if stage != "prepare":  # which has seen to it, perhaps on the only nodes that have the videos
        run.dataset_is_current = True
    if stage in (arrays := {"prepare": stages.prepare_clips, "negatives": stages.write_negatives}):
        run.check_folder()
        with using(recipe.train.accelerator):
            arrays[stage](run, part)
        return
    if part != WHOLE:
        raise InputError(f"--part is for prepare and negatives; {stage} is not an array.")
    train = recipe.train if stage == "train" else replace(recipe.train, nodes=1)
    if stage == "export":
        train = replace(train, devices=1, accelerator="cpu")
    with joined(train), ExitStack() as held:
        with in_step():
            if is_first():
                held.enter_context(run.claimed())
                run.check_folder()
        run.recipe = from_first(lambda: run.recipe)
        {"train": stages.train_model, "export": stages.export_run, "eval": stages.evaluate_run}[stage](run)
        if stage == "train":
            train_baseline(run)
        if stage == "eval":
            from_first(run.settle)
