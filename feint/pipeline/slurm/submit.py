"""Handing a recipe's jobs to SLURM, each to start when the one before has succeeded."""

import shutil
import subprocess

from feint.config.recipe import Recipe
from feint.errors import InputError
from feint.files import read_json, write_json, write_text
from feint.pipeline.slurm.scripts import job_scripts, slurm_folder, submitted_recipe
from feint.progress import note

JOBS = "jobs.json"
"""The job ids of the latest submission, by stage."""


def submit_jobs(recipe: Recipe, scripts: dict[str, str]) -> dict[str, str]:
    """Submit all of the jobs or none, and return their ids by stage."""
    folder = slurm_folder(recipe)
    write_text(submitted_recipe(recipe), recipe.yaml())
    for stage, script in scripts.items():
        write_text(folder / f"{stage}.sbatch", script)
    jobs: dict[str, str] = {}
    try:
        after: list[str] = []
        for stage in scripts:
            reply = _slurm("sbatch", "--parsable", *after, str(folder / f"{stage}.sbatch"))
            jobs[stage] = reply.split()[-1].partition(";")[0]
            after = [f"--dependency=afterok:{jobs[stage]}"]
        write_json(folder / JOBS, jobs)
    except BaseException:
        if jobs:
            _slurm("scancel", *jobs.values())
        raise
    return jobs


def refuse_second_submission(recipe: Recipe) -> None:
    if (path := slurm_folder(recipe) / JOBS).exists():
        queued = set(_slurm("squeue", "--me", "--noheader", "--format=%F").split())
        if active := [job for job in read_json(path).values() if job in queued]:
            raise InputError(
                f"{recipe.out} has jobs in the queue already. Wait, or run: scancel {' '.join(active)}"
            )


def tried_scripts(recipe: Recipe) -> dict[str, str]:
    """The scripts for this cluster, by stage, once SLURM has said that it would take each."""
    gpus = recipe.train.accelerator != "cpu"
    if recipe.train.accelerator == "auto" and "gpu" not in _slurm("sinfo", "--noheader", "--format=%G"):
        note("This cluster lists no GPUs, so the jobs ask for none.")
        gpus = False
    scripts = job_scripts(recipe, gpus)
    for script in scripts.values():
        _slurm("sbatch", "--test-only", script=script)
    return scripts


def _slurm(*command: str, script: str = "") -> str:
    if not shutil.which(command[0]):
        raise InputError(
            f"{command[0]} is not on the PATH. Use a login node of the cluster, or `feint run` to work here."
        )
    result = subprocess.run(command, input=script, capture_output=True, text=True)
    if result.returncode:
        raise InputError(
            f"SLURM refused: {' '.join(result.stderr.split())}. See the recipe's cluster section."
        )
    return result.stdout
