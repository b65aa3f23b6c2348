"""Handing a recipe's jobs to SLURM, each to start when the one before has succeeded."""

import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from feint.config.cluster import STAGES
from feint.config.fields import convert
from feint.config.recipe import Recipe
from feint.errors import InputError
from feint.files import read_json, write_json, write_text
from feint.outputs import Kind, check_output
from feint.pipeline.slurm.scripts import job_scripts, slurm_folder, submitted_recipe
from feint.progress import note

JOBS = "jobs.json"
"""The job ids of the latest submission, by stage."""
SCRIPTS = Kind(
    "a run's job scripts",
    rb"stage of a feint run",
    marker="*.sbatch",
    members=rf"recipe\.yaml|{JOBS}|({'|'.join(STAGES)})\.sbatch",
    shares_folder=True,
)

_OF_THIS_JOB = re.compile(
    r"S(LURM|RUN)_(ARRAY|CPU|DISTRIBUTION|GPU|GTIDS|JOB|LAUNCH|LOCALID|MEM|NNODES|NODE|NPROCS|NTASKS|PROCID|PTY"
    r"|RESTART|SRUN|STEP|TASK|THREADS|TRES).*|CUDA_VISIBLE_DEVICES|(LOCAL_)?RANK|WORLD_SIZE"
)
"""Variables that describe the job which feint is called in. A new job would take them for requests."""


def submit_jobs(recipe: Recipe, scripts: dict[str, str]) -> dict[str, str]:
    """Submit all of the jobs or none, and return their ids by stage."""
    folder = slurm_folder(recipe)
    check_output(folder, SCRIPTS, overwrite=True)
    for stage, script in scripts.items():
        write_text(folder / f"{stage}.sbatch", script)
    write_text(submitted_recipe(recipe), recipe.yaml())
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


def submitted_jobs(run: Path) -> dict[str, str]:
    """The ids of the latest submission, by stage."""
    path = run / "slurm" / JOBS
    return convert(read_json(path), dict[str, str], str(path)) if path.exists() else {}


def refuse_queued_run(run: Path) -> None:
    """Jobs that wait hold no lock, yet the folder is theirs."""
    if (jobs := submitted_jobs(run)) and shutil.which("squeue"):
        queued = set(_slurm("squeue", "--me", "--noheader", "--format=%F").split())
        if active := [job for job in jobs.values() if job in queued]:
            raise InputError(f"{run} has jobs in the queue already. Wait, or run: scancel {' '.join(active)}")


def job_states(jobs: Collection[str]) -> dict[str, str]:
    """By id. The scheduler forgets a job minutes after its end, and the accounts do not."""
    listed = f"--jobs={','.join(jobs)}"
    queries = [
        ("squeue", listed, "--noheader", "--states=all", "--array", "--format=%F|%T|%r"),
        ("sacct", listed, "--noheader", "--allocations", "--parsable2", "--format=JobID,State"),
    ]
    states: dict[str, str] = {}
    for query in queries:
        tasks: dict[str, Counter[str]] = defaultdict(Counter)
        with suppress(InputError):  # a site need keep no accounts
            for line in _slurm(*query).splitlines():
                job, state, *reason = line.split("|")
                waits_for = f" ({reason[0]})" if state == "PENDING" and reason else ""
                tasks[job.partition("_")[0]][state.lower() + waits_for] += 1
        for job, counts in tasks.items():
            each = [f"{count} {state}" if counts.total() > 1 else state for state, count in counts.items()]
            states.setdefault(job, ", ".join(each))
    return states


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
    in_job = "SLURM_JOB_ID" in os.environ
    variables = {
        name: value for name, value in os.environ.items() if not (in_job and _OF_THIS_JOB.fullmatch(name))
    }
    result = subprocess.run(command, input=script, capture_output=True, text=True, env=variables)
    if result.returncode:
        raise InputError(
            f"SLURM refused: {' '.join(result.stderr.split())}. See the recipe's cluster section."
        )
    return result.stdout
