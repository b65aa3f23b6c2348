"""A recipe on a cluster: submitting it, and the stage that each of its jobs runs."""

from dataclasses import replace

from feint.config.recipe import Recipe
from feint.distributed import joined
from feint.errors import InputError
from feint.pipeline import stages
from feint.pipeline.results import evaluate_run, export_run
from feint.pipeline.run import rehearse
from feint.pipeline.slurm.submit import refuse_second_submission, submit_jobs, tried_scripts
from feint.records import WHOLE, Part
from feint.train.checkpoint.resume import claimed


def submit_run(recipe: Recipe, overwrite: bool = False) -> dict[str, str]:
    """Whatever can fail now does so before anything is written or queued. Returns job ids by stage."""
    scripts = tried_scripts(recipe)
    rehearse(recipe, overwrite)
    with claimed(recipe.out):
        refuse_second_submission(recipe)
        if overwrite:
            stages.discard_run(recipe)
        stages.record_recipe(recipe)
        if stages.has_finished(recipe):
            scripts = {stage: scripts[stage] for stage in ("export", "eval")}
        return submit_jobs(recipe, scripts)


def run_stage(recipe: Recipe, stage: str, part: Part = WHOLE) -> None:
    stages.check_run_folder(recipe, overwrite=False)
    shared = {"prepare": stages.prepare_clips, "negatives": stages.write_negatives}
    if stage in shared:
        shared[stage](recipe, part)
        return
    if part != WHOLE:
        raise InputError(f"--part is for prepare and negatives; {stage} is not an array.")
    ranks = {"train": {}, "export": {"nodes": 1, "devices": 1}, "eval": {"nodes": 1}}[stage]
    with joined(replace(recipe.train, **ranks)), claimed(recipe.out):  # type: ignore[arg-type]
        {"train": stages.train_model, "export": export_run, "eval": evaluate_run}[stage](recipe)
