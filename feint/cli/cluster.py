"""Commands for running a recipe on a cluster."""

from pathlib import Path

from feint.config.cluster import Stage
from feint.config.recipe import load_recipe
from feint.errors import InputError
from feint.records import Part


def check(recipe: str, *, try_: bool = False, **overrides: str) -> None:
    """Find what would make a recipe fail, and estimate its steps, memory, disk space and GPU hours.

    Args:
        recipe: A YAML file, or a shipped recipe.
        try_: Also take a few real steps on this machine's device, and print what they measure.
    """
    loaded = load_recipe(recipe, overrides)
    from feint.pipeline.findings import findings

    problems = []
    for finding in findings(loaded, try_):
        print(f"{finding.status:<8} {finding.topic:<10} {finding.text}", flush=True)
        if finding.status == "problem":
            problems.append(f"\n  {finding.text}")
    if problems:
        raise InputError(f"{recipe} would fail:{''.join(problems)}")


def submit(recipe: str, *, dry_run: bool = False, overwrite: bool = False, **overrides: str) -> None:
    """Run a recipe on SLURM, as a chain of jobs that requeue themselves and continue.

    Args:
        recipe: A YAML file, or a shipped recipe. Its cluster section says where and for how long.
        dry_run: Print the jobs, their resources and their scripts, and neither write nor submit anything.
        overwrite: Start again. The run that the folder holds stays until the new one is whole.
    """
    loaded = load_recipe(recipe, overrides)
    from feint.pipeline.slurm import scripts

    if dry_run:
        print(scripts.dry_run(loaded, gpus=loaded.train.accelerator != "cpu"), end="")
        return
    from feint.pipeline.jobs import submit_run

    for stage, job in submit_run(loaded, overwrite).items():
        print(f"{stage:<10} {job}")
    print(f"Scripts and logs: {scripts.slurm_folder(loaded)}\nTo follow it: feint status {loaded.out}")


def status(run: Path) -> None:
    """Show how far each stage of a run is, and the state of its SLURM jobs.

    Args:
        run: The run's folder.
    """
    from feint.pipeline.status import status_lines

    for line in status_lines(run):
        print(line, flush=True)


def job(recipe: str, stage: Stage, *, part: str = "0/1") -> None:
    """Run one stage of a recipe, as the scripts of `feint submit` do.

    Args:
        recipe: A YAML file.
        stage: prepare, negatives, train, export or eval. The stages before it must have finished.
        part: I/N, for prepare and negatives: do every Nth shard, as task I of an array.
    """
    loaded = load_recipe(recipe)
    from feint.pipeline.jobs import run_stage

    run_stage(loaded, stage, Part.parse(part))
