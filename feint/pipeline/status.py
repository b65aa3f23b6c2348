"""How far a run is, judged as `feint run` would judge it. Nothing is written."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from feint.config.cluster import STAGES
from feint.config.recipe import Recipe, load_recipe, path_settings
from feint.data.shards.clip_writer import ClipWriter
from feint.data.shards.dataset import Dataset
from feint.errors import InputError
from feint.pipeline import stages
from feint.pipeline.baseline import baseline_of, finished_checkpoint
from feint.pipeline.run import RESOLVED_RECIPE, Run
from feint.pipeline.slurm.submit import job_states, submitted_jobs
from feint.progress import printable
from feint.train.checkpoint.checkpoints import REPLACEMENT
from feint.train.checkpoint.resume import corpus_of, flattened

TO_DO = "to do"


def status_lines(folder: Path) -> Iterator[str]:
    run = Run(recorded_recipe(folder), is_job=True)
    if (folder / REPLACEMENT).is_dir():
        yield f"{folder} keeps its earlier run until this one is whole."
    states: list[Callable[[Run], str]] = [_prepare, _negatives, _train, _export, _eval]
    for stage, state in zip(STAGES, states, strict=True):
        try:
            text = state(run)
        except (InputError, OSError) as error:
            text = f"problem: {' '.join(str(error).split())}"
        yield f"{stage:<10} {printable(text)}"
        if stage == "train" and text.startswith("done") and baseline_of(run):
            yield f"{'baseline':<10} {'done' if finished_checkpoint(run) else TO_DO}"
    if jobs := submitted_jobs(folder):
        known = job_states(jobs.values())
        yield f"\nSLURM jobs, with their logs in {folder / 'slurm'}:"
        for name, job in jobs.items():
            yield f"{name:<10} {job:<9} {known.get(job, 'not known to SLURM here')}"


def recorded_recipe(folder: Path) -> Recipe:
    """The recipe that a run was last started with. Files that have moved with its folder are found."""
    files = [folder / REPLACEMENT / RESOLVED_RECIPE, folder / RESOLVED_RECIPE]
    if not (file := next(filter(Path.is_file, files), None)):
        raise InputError(f"{folder} is not a run: it has no {RESOLVED_RECIPE}. Name a recipe's `out` folder.")
    recipe, moved = load_recipe(file), {"out": str(folder)}
    for key, value in flattened(recipe.plain()):
        is_path = key in path_settings() or key.rpartition(".")[0] in path_settings()
        if is_path and str(value).startswith("/") and not Path(value).exists():
            beside = folder.resolve() / os.path.relpath(value, recipe.out)
            moved |= {key: str(beside)} if beside.exists() else {}
    return load_recipe(file, moved)


def _prepare(run: Run) -> str:
    if run.dataset_is_current:
        counts = Dataset(run.recipe.dataset).manifest["counts"]
        return f"done: {counts['clips']:,} clips, {counts['left_out']:,} left out"
    assert run.clip_plan
    shards, total = ClipWriter(Path(run.recipe.dataset), run.clip_plan).shards, len(run.clip_plan.digests)
    written = sum(bool(shards.receipt(shard)) for shard in range(total))
    return f"{written:,} of {total:,} shards" if written else TO_DO


def _negatives(run: Run) -> str:
    if (corpus := corpus_of(run.recipe, run.progress)) is None:
        return "not needed"
    if stages.has_negatives(run, corpus):
        return f"done: {corpus}"
    written = len(list(Path(run.recipe.dataset).glob(f".negatives-{corpus}.work/*.json")))
    return f"{written:,} of {Dataset(run.recipe.dataset).shard_count:,} shards" if written else TO_DO


def _train(run: Run) -> str:
    if not (progress := run.progress):
        return "begun, with no checkpoint yet" if run.checkpoints.start.exists() else TO_DO
    if run.dataset_is_current:
        _ = run.inputs  # which refuses other clips
    return f"{'done: ' * progress.finished}step {progress.step:,} of {progress.steps:,}"


def _export(run: Run) -> str:
    if not ((progress := run.progress) and progress.finished and run.model.exists()):
        return TO_DO
    return f"done: {run.model}" if stages.is_exported(run) else "out of date"


def _eval(run: Run) -> str:
    if not ((progress := run.progress) and progress.finished and run.metrics.exists()):
        return TO_DO
    fingerprint = stages.eval_fingerprint(run, stages.scored_sets(run))
    return f"done: {run.report}" if run.is_current("eval", fingerprint, run.scores) else "out of date"
