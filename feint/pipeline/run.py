"""A whole recipe, from annotations to report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feint.config.data import is_webdataset
from feint.config.recipe import Recipe
from feint.data.annotations.ids import read_ids
from feint.data.annotations.reader import read_annotations
from feint.data.shards.dataset import Dataset
from feint.data.video.folder import VideoFolder
from feint.distributed import in_step, is_first, joined
from feint.hub import model_folder
from feint.pipeline import stages
from feint.pipeline.results import Figures, evaluate_run, export_run, open_test_sets
from feint.text_models import teacher_folder
from feint.train.checkpoint.folder import Progress
from feint.train.checkpoint.resume import claimed
from feint.train.requirements import require_installed


def train(recipe: Recipe, overwrite: bool = False) -> Progress:
    """Prepare the clips, write their negatives and train, each only as far as that is still to do."""
    with _ready(recipe, overwrite):
        return stages.train_model(recipe)


def run(recipe: Recipe, overwrite: bool = False) -> Figures:
    """Train, export and evaluate. Returns each test set's figures, before and after, on the first rank."""
    with _ready(recipe, overwrite):
        stages.train_model(recipe)
        with in_step():
            if is_first():
                export_run(recipe)
        return evaluate_run(recipe)


@contextmanager
def _ready(recipe: Recipe, overwrite: bool) -> Iterator[None]:
    """Claim the run's folder and write its data. Under a launcher, the first rank does."""
    with joined(recipe.train):
        with in_step():
            if is_first():
                rehearse(recipe, overwrite)
        with claimed(recipe.out):
            with in_step():
                if is_first():
                    stages.check_run_folder(recipe, overwrite)  # another command may have held it until now
                    if overwrite:
                        stages.discard_run(recipe)
                    stages.prepare_clips(recipe)
                    stages.record_recipe(recipe)
                    stages.write_negatives(recipe)
            yield


def rehearse(recipe: Recipe, overwrite: bool) -> None:
    """Open all that later stages will, so that a mistake costs seconds, and a job needs no network."""
    stages.check_run_folder(recipe, overwrite)
    if stages.has_started(recipe) and not overwrite:
        return
    require_installed(recipe.train)
    data = recipe.data
    if data.annotations is None:
        Dataset(recipe.dataset)
    elif not is_webdataset(data.annotations):
        read_annotations(Path(data.annotations))
    if data.train_ids:
        read_ids(data.train_ids)
    if data.videos:
        VideoFolder(data.videos)
    open_test_sets(recipe)

    from feint.models.io.loading import load
    from feint.negatives.preflight import check_files, fetch_models
    from feint.train.objectives import make_objective
    from feint.train.weights import make_trainable

    if make_objective(recipe.train).uses_negatives:
        check_files(recipe.negatives)
        if not stages.has_negatives(recipe):
            fetch_models(recipe.negatives)
    if recipe.eval.language_model:
        model_folder(recipe.eval.language_model)
    if recipe.eval.text_encoder:
        teacher_folder(recipe.eval.text_encoder)
    encoder = make_trainable(load(recipe.model, trust=recipe.trust_model), recipe.train)
    encoder.tokenize(["a"])  # an official checkpoint's tokenizer is fetched on first use
