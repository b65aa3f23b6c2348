"""A whole recipe, from annotations to report."""

from pathlib import Path

from feint.config.data import is_webdataset
from feint.config.recipe import Recipe
from feint.data.annotations import read_annotations
from feint.data.dataset import Dataset
from feint.data.folder import VideoFolder
from feint.data.ids import read_ids
from feint.pipeline import stages
from feint.pipeline.results import Figures, evaluate_run, export_run, open_test_sets
from feint.train.checkpoints import Progress


def train(recipe: Recipe, overwrite: bool = False) -> Progress:
    """Prepare the clips, write their negatives and train, each only as far as that is still to do."""
    stages.check_run_folder(recipe, overwrite)
    if overwrite or not stages.has_started(recipe):
        _rehearse(recipe)
    if overwrite:
        stages.discard_run(recipe)
    stages.prepare_clips(recipe)
    stages.record_recipe(recipe)
    stages.write_negatives(recipe)
    return stages.train_model(recipe)


def run(recipe: Recipe, overwrite: bool = False) -> Figures:
    """Train, export and evaluate. Returns each test set's figures, before and after."""
    train(recipe, overwrite)
    export_run(recipe)
    return evaluate_run(recipe)


def _rehearse(recipe: Recipe) -> None:
    """Open all that later stages will, so that a mistake costs seconds and writes nothing."""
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

    from feint.models.loading import load
    from feint.negatives.preflight import check_files
    from feint.train.objectives import make_objective
    from feint.train.weights import make_trainable

    if make_objective(recipe.train).uses_negatives:
        check_files(recipe.negatives)
    make_trainable(load(recipe.model, trust=recipe.trust_model), recipe.train)
