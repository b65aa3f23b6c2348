"""A run's five stages. Each returns at once if its output is there and up to date."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feint.config.evaluation import EvalConfig
from feint.config.export import ExportConfig
from feint.config.fields import deciding
from feint.config.recipe import Recipe
from feint.data.clips import Clips, DatasetClips
from feint.data.shards.clip_writer import ClipWriter
from feint.data.shards.corpus_writer import drop_corpus
from feint.data.shards.dataset import Dataset
from feint.data.shards.store import open_store
from feint.device import release
from feint.distributed import from_first, in_step, is_first, is_joined, own_part
from feint.errors import InputError
from feint.eval.comparison import write_resamples
from feint.eval.verdict import AFTER, BEFORE, WITHOUT_NEGATIVES
from feint.files import atomic, read_json, write_json
from feint.fingerprints import model_digest
from feint.pipeline.baseline import baseline_model, finished_checkpoint
from feint.pipeline.export import export_checkpoint
from feint.pipeline.negatives import review_negatives
from feint.pipeline.run import Run
from feint.progress import note
from feint.records import WHOLE, Part
from feint.train.checkpoint.checkpoints import Progress
from feint.train.checkpoint.resume import corpus_of
from feint.train.distributed.launch import on_devices

if TYPE_CHECKING:
    from feint.eval.results import Results
    from feint.models.encoder import VideoTextEncoder

Figures = dict[str, dict[str, Any]]
"""By test set, then by model."""
Models = Mapping[str, "VideoTextEncoder | Path"]


def prepare_clips(run: Run, part: Part = WHOLE) -> None:
    if run.clip_plan and not run.dataset_is_current:
        is_own = run.asked.data.dataset is None
        if ClipWriter(Path(run.recipe.dataset), run.clip_plan).complete(part, overwrite=is_own):
            run.accept_dataset()


def has_negatives(run: Run, corpus: str) -> bool:
    """Whether the corpus is whole. A damaged one that this run cannot write again stops it."""
    store = open_store(run.recipe.dataset)
    if not run.dataset_is_current or corpus not in (dataset := Dataset(store.location)).corpora:
        return False
    try:
        dataset.verify(corpus, contents=True)
    except InputError:
        if store.is_remote:
            raise
        return False
    return True


def write_negatives(run: Run, part: Part | None = None) -> None:
    """Every rank calls this, and the recipe's devices share the shards. A job array's task gives its part."""
    if recipe := from_first(lambda: _lacks_negatives(run) and run.recipe):
        if part:
            _write_corpus(recipe, part)
        else:
            on_devices(recipe.train, _write_corpus, recipe)


def _write_corpus(recipe: Recipe, part: Part | None = None) -> None:
    from feint.negatives.corpus import write_corpus

    with in_step():
        if part or not recipe.negatives.chat.endpoint:
            write_corpus(Dataset(recipe.dataset), recipe.negatives, part or own_part())
        elif is_first():  # more ranks would only multiply the requests that the server gets at once
            write_corpus(Dataset(recipe.dataset), recipe.negatives)


def _lacks_negatives(run: Run) -> bool:
    if (progress := run.progress) and progress.finished:
        return False
    if (corpus := corpus_of(run.recipe, progress)) is None or has_negatives(run, corpus):
        return False
    from feint.negatives.corpus import corpus_name

    dataset = Dataset(run.recipe.dataset)
    if corpus != corpus_name(run.recipe.negatives):
        raise InputError(
            f"{dataset} has lost the negatives {corpus}, with which {run.home} was started and which these "
            "settings no longer give. Copy the dataset again, or pass --overwrite."
        )
    if corpus in dataset.corpora:
        note(f"The negatives {corpus} are damaged, and are written again.")
        drop_corpus(dataset, corpus)
    return True


def train_model(run: Run) -> Progress:
    """Every rank calls this."""
    run.recipe, inputs, progress = from_first(lambda: (run.recipe, run.inputs, run.progress))
    if is_first():
        try:
            run.checkpoints.trained_on()
        except InputError:
            if progress:
                run.checkpoints.write_trained_on(inputs.videos(Dataset(run.recipe.dataset)))
    if progress and progress.finished:
        if is_first():
            note(f"Training has finished: all {progress.steps} steps are in {run.checkpoints.folder}.")
        return progress
    from_first(lambda: review_negatives(run, progress))
    from feint.train.fit import train

    # The checks loaded it, and training changes it.
    return train(run.recipe, vars(run).pop("starting_model", None), inputs)


def export_fingerprint(run: Run) -> object:
    checkpoint = run.checkpoints.kept(run.recipe.train.keep)
    return [Progress.read(checkpoint).run_id, checkpoint.name]


def is_exported(run: Run) -> bool:
    """The card is the user's to edit, so it need only be there, with the facts that it is made from."""
    try:
        read_json(run.model / "provenance.json")
    except (InputError, OSError):
        return False
    return (run.model / "README.md").exists() and run.is_current(
        "export", export_fingerprint(run), [run.model]
    )


def export_run(run: Run) -> Models:
    """Returns the starting and the trained model, or their folders if they were not loaded."""
    fingerprint, checkpoint = export_fingerprint(run), run.checkpoints.kept(run.recipe.train.keep)
    if is_exported(run):
        note(f"Skipping export: {run.model} is up to date.")
        return {BEFORE: run.checkpoints.start, AFTER: run.model}
    from feint.train.trainable import starting_model

    if run.is_replacement and (old := run.home / "model").is_dir() and not run.model.exists():
        # For what its user added to the folder and the card, which an export keeps.
        weights = {str(old): ["model.safetensors"]}
        with atomic(run.model) as copy:
            shutil.copytree(old, copy, symlinks=True, ignore=lambda folder, _: weights.get(str(folder), []))
    start = starting_model(checkpoint, run.recipe.trust_model)
    model = export_checkpoint(checkpoint, start, run.model, ExportConfig())
    run.record("export", fingerprint, [run.model])
    return {BEFORE: start, AFTER: model}


def scored_sets(run: Run) -> dict[str, Clips]:
    """The recipe's test sets and the clips marked test; with neither, the held-out clips."""
    dataset, splits, sets = Dataset(run.recipe.dataset), run.inputs.splits, dict(run.named_test_sets)
    if marked := run.marked_clips(dataset.index(), splits.train):
        name = run.recipe.eval.split or "test"
        sets[f"marked {name}" if name in [*sets, "train"] else name] = marked
    if sets or not len(splits.validation):
        return sets
    return {"validation": DatasetClips(dataset, splits.validation.tolist())}


def eval_fingerprint(run: Run, sets: Mapping[str, Clips]) -> object:
    settings = deciding(EvalConfig, asdict(run.recipe.eval))
    for name, value in settings.items():
        if isinstance(value, str) and value.startswith("/") and Path(value).exists():
            settings[name] = model_digest(Path(value))
    tested = {name: clips.fingerprint() for name, clips in sets.items()}
    baseline = (checkpoint := finished_checkpoint(run)) and model_digest(checkpoint)
    return [export_fingerprint(run), model_digest(run.model), baseline, tested, settings, version("feint")]


def evaluate_run(run: Run, models: Models | None = None) -> Figures:
    """Score the exported model beside the starting one. Ranks share the work; the first gets figures."""

    def to_do() -> tuple[dict[str, Clips], object, bool]:
        fingerprint = eval_fingerprint(run, sets := scored_sets(run))
        return sets, fingerprint, run.is_current("eval", fingerprint, run.scores)

    sets, fingerprint, is_current = from_first(to_do)
    if not is_current:
        _evaluate(run, models or {BEFORE: run.checkpoints.start, AFTER: run.model}, sets)
    if not is_first():
        return {}
    if is_current:
        note(f"Skipping eval: {run.metrics} is up to date.")
    else:
        run.record("eval", fingerprint, run.scores)
    if not sets:
        note(
            "The model is not scored, since there is no test set and too few videos to hold any out. "
            "To score it, run again with --data.test.NAME FILE, which captions other videos."
        )
    elif list(sets) == ["validation"] and not run.named_test_sets:
        note("With no test set, the scores are those of the validation clips, which chose the checkpoint.")
    metrics = read_json(run.metrics)
    others = (BEFORE, WITHOUT_NEGATIVES)
    return {
        name: {label: metrics[name].pop(label) for label in others if label in metrics[name]}
        | {AFTER: metrics[name]}
        for name in sets
    }


def _evaluate(run: Run, models: Models, sets: Mapping[str, Clips]) -> None:
    from feint.models.io.card import write_scores
    from feint.pipeline.report import write_run_report

    checkpoint = finished_checkpoint(run) if sets else None
    if is_joined() or run.recipe.train.devices == 1 or not sets:
        results = _scored(run.recipe, models, sets, checkpoint)
    else:
        folders = {BEFORE: run.checkpoints.start, AFTER: run.model}
        results = on_devices(run.recipe.train, _scored, run.recipe, folders, sets, checkpoint)
    if not is_first():
        return
    if "validation" in sets.keys() - run.named_test_sets.keys() and run.recipe.train.keep == "best":
        for own in results.figures["validation"].values():
            own["protocol"]["chose_checkpoint"] = True
    figures = {
        name: by_model[AFTER] | {label: own for label, own in by_model.items() if label != AFTER}
        for name, by_model in results.figures.items()
    }
    progress = Progress.read(run.checkpoints.kept("last"))
    write_resamples(run.out, results)
    write_json(run.metrics, figures | {"train": progress.summary()})
    write_run_report(run, results, progress, with_baseline=bool(checkpoint))
    write_scores(run.model, results.of(AFTER))


def _scored(recipe: Recipe, models: Models, sets: Mapping[str, Clips], baseline: Path | None) -> "Results":
    from feint.eval.evaluation import evaluate
    from feint.train.data.feature_cache import cache_folder
    from feint.train.trainable import starting_model

    if baseline:
        start = models[BEFORE]
        start = starting_model(baseline, recipe.trust_model) if isinstance(start, Path) else start
        models = {
            BEFORE: start,
            WITHOUT_NEGATIVES: baseline_model(Run(recipe), baseline, start),
            AFTER: models[AFTER],
        }
    settings = recipe.eval
    if not settings.feature_cache and recipe.train.feature_cache_gb:
        settings = replace(settings, feature_cache=cache_folder(recipe.train, recipe.out))
    try:
        return evaluate(models, sets, settings, own_part(), recipe.trust_model)
    finally:
        release()
