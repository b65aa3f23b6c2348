"""A recipe's stages up to training. Each returns at once if its output is there and up to date."""

from importlib.metadata import distributions
from pathlib import Path

from feint.config.data import PrepareConfig, is_webdataset
from feint.config.recipe import Recipe
from feint.data.annotations.ids import read_ids
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.data.shards.prepare_tars import prepare_tars
from feint.data.shards.store import open_store
from feint.distributed import is_first
from feint.errors import InputError
from feint.files import remove, write_json, write_text
from feint.progress import note
from feint.records import WHOLE, Part
from feint.train.checkpoint.folder import Checkpoints, Progress
from feint.train.checkpoint.resume import resumable_progress

RESOLVED_RECIPE = "recipe.resolved.yaml"
RESULTS = ("checkpoints", "logs", "model", "metrics.json", "report.html")


def has_started(recipe: Recipe) -> bool:
    return bool(Checkpoints(recipe.out).all())


def has_finished(recipe: Recipe) -> bool:
    """Whether training has taken all its steps, which it then says."""
    progress = resumable_progress(recipe)
    if progress is None or not progress.finished:
        return False
    if is_first():
        note(f"Training has finished: all {progress.steps} steps are in {Checkpoints(recipe.out).folder}.")
    return True


def check_run_folder(recipe: Recipe, overwrite: bool) -> None:
    """Stop unless the folder is new, holds this same run, or may be overwritten."""
    if not (recipe.out / RESOLVED_RECIPE).exists():
        for name in RESULTS:
            if (recipe.out / name).exists():
                raise InputError(f"{recipe.out / name} is not from a feint run. Choose another --out.")
    if not overwrite:
        resumable_progress(recipe)


def discard_run(recipe: Recipe) -> None:
    for name in RESULTS:
        remove(recipe.out / name)


def record_recipe(recipe: Recipe) -> None:
    """Write the resolved recipe and the package versions."""
    write_text(recipe.out / RESOLVED_RECIPE, recipe.yaml())
    write_json(recipe.out / "versions.json", dict(sorted((d.name, d.version) for d in distributions())))


def prepare_clips(recipe: Recipe, part: Part = WHOLE) -> None:
    data = recipe.data
    if data.annotations is None or open_store(recipe.dataset).is_remote:
        return
    # A shared dataset holds every clip, and belongs to other runs too.
    own = data.dataset is None
    ids = read_ids(data.train_ids) if own and data.train_ids else None
    unused = own and not has_started(recipe)
    prepare_source(data.annotations, data.videos, Path(recipe.dataset), data.prepare, part, unused, ids)


def prepare_source(
    source: str | Path,
    videos: Path | None,
    out: Path,
    settings: PrepareConfig,
    part: Part,
    overwrite: bool,
    ids: set[str] | None,
) -> Dataset | None:
    """From tars that hold videos and captions together, or from annotations and a folder of videos."""
    if is_webdataset(source):
        return prepare_tars(str(source), out, settings, part, overwrite, ids)
    if videos is None:
        raise InputError(f"{source} names videos, so say where they are with --videos DIR.")
    return prepare(Path(source), videos, out, settings, part, overwrite, ids)


def has_negatives(recipe: Recipe) -> bool:
    from feint.negatives.corpus import corpus_name

    store = open_store(recipe.dataset)
    return store.has_manifest() and corpus_name(recipe.negatives) in Dataset(store.location).corpora


def write_negatives(recipe: Recipe, part: Part = WHOLE) -> None:
    if (progress := resumable_progress(recipe)) and progress.finished:
        return
    from feint.negatives.corpus import write_corpus
    from feint.train.objectives import make_objective

    if make_objective(recipe.train).uses_negatives:
        write_corpus(Dataset(recipe.dataset), recipe.negatives, part)


def train_model(recipe: Recipe) -> Progress:
    if has_finished(recipe):
        return Progress.read(Checkpoints(recipe.out).kept("last"))
    from feint.train.fit import train

    return train(recipe)
