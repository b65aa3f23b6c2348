"""A run: where its files are, who may write them, how far it has come and what is up to date."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from filelock import FileLock, Timeout

from feint.config.recipe import Recipe
from feint.data.annotations.id_lists import read_ids
from feint.data.annotations.labels import with_class_questions
from feint.data.annotations.reader import group_by_clip
from feint.data.clips import Clips, DatasetClips, FolderClips, open_test_sets
from feint.data.identity import among, identity_row
from feint.data.shards.clip_writer import DATASET, ClipPlan, ClipWriter, OtherDatasetError
from feint.data.shards.dataset import SPLIT_CODES, Dataset
from feint.data.shards.prepare import AnnotatedClips, plan_clips
from feint.data.shards.store import open_store
from feint.errors import InputError
from feint.eval.comparison import RESAMPLES
from feint.files import PARTIAL_SUFFIX, digest, read_json, remove, write_json, write_text
from feint.fingerprints import content_digest, model_digest
from feint.outputs import Kind, check_output
from feint.train.checkpoint.checkpoints import BASELINE, REPLACEMENT, TRAINED_ON, Checkpoints, Progress
from feint.train.checkpoint.resume import TrainingInputs, other_clips, resumable_progress, training_inputs

if TYPE_CHECKING:
    from feint.models.encoder import VideoTextEncoder

RESOLVED_RECIPE, STAGES = "recipe.resolved.yaml", "stages.json"
RESULTS = ("checkpoints", "logs", "model", "metrics.json", "report.html", STAGES)
RUN = Kind(
    "a feint run",
    marker=f"{RESOLVED_RECIPE}|checkpoints/step-*/progress.json",
    members="|".join([*RESULTS, "versions.json"]),
    shares_folder=True,
)
_MEMBERS = {
    "checkpoints": rf"start|step-\d+|{TRAINED_ON}|{BASELINE}",
    "logs": r"metrics\.csv|resamples\.safetensors|wandb",
    "dataset": rf"{DATASET.members}|\.(clips|negatives-[\w-]+)\.work",
}
"""By folder of a run, the names that feint writes there. All else is the user's, and may be an input."""
CLAIM_SECONDS = 2
"""Long enough for a command that has just been killed to let go."""


class Run:
    """Making one writes nothing, and each input is read when it is first needed and then kept.

    A run that replaces another is built in a folder below it, and takes its place only when it is whole.

    Args:
        overwrite: Start again, in place of the run that the folder holds.
        is_job: Join a replacement that `feint submit` began, though it has no checkpoint yet.
    """

    def __init__(self, recipe: Recipe, overwrite: bool = False, is_job: bool = False) -> None:
        self.asked, self.overwrite, self.is_job = recipe, overwrite, is_job
        self.home = recipe.out

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe, with the folders in which the work is done."""
        asked, beside = self.asked, replace(self.asked, out=self.home / REPLACEMENT)
        if self.overwrite:
            if not any((self.home / name).exists() for name in ("checkpoints", "model")):
                return asked
            keeps_dataset = self._dataset_state(asked) == "current"
        else:
            keeps_dataset = not Path(beside.dataset).exists()
        if keeps_dataset:
            beside = replace(beside, data=replace(asked.data, dataset=asked.dataset))
        return beside if self.overwrite or self._continues(beside) else asked

    def _continues(self, beside: Recipe) -> bool:
        if not Checkpoints(beside.out).all():
            return self.is_job and beside.out.is_dir()
        with suppress(InputError):
            training_inputs(beside, self.named_test_sets)
            if self.is_job and (videos := self.asked.data.videos) and not videos.exists():
                return True  # only the nodes that prepare the clips need have them
            return self._dataset_state(beside) != "other"
        return False

    @property
    def out(self) -> Path:
        return self.recipe.out

    @property
    def is_replacement(self) -> bool:
        return self.out != self.home

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.out)

    @property
    def model(self) -> Path:
        return self.out / "model"

    @property
    def metrics(self) -> Path:
        return self.out / "metrics.json"

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    @property
    def scores(self) -> list[Path]:
        """All that an evaluation writes, but for the card's table."""
        return [self.metrics, self.report, self.out / RESAMPLES]

    @property
    def progress(self) -> Progress | None:
        """None before the first checkpoint. A run that was started with other settings is refused."""
        return None if self.overwrite else resumable_progress(self.recipe)

    @cached_property
    def clip_plan(self) -> ClipPlan | None:
        """What the dataset is to hold, unless the recipe takes it as it is."""
        data = self.asked.data
        if data.annotations is None or open_store(self.asked.dataset).is_remote:
            return None
        # A shared dataset holds every clip, and belongs to other runs too.
        ids = read_ids(data.train_ids, data) if data.dataset is None and data.train_ids else None
        return plan_clips(data.annotations, data.videos, data.prepare, ids, data)

    @cached_property
    def dataset_is_current(self) -> bool:
        """False if it is to be written. A stale or damaged one that the run may not replace is an error."""
        if self.overwrite and self.is_replacement and self.recipe.data.dataset is None:
            return False
        state = self._dataset_state(self.recipe)
        if state == "other" and (progress := self.progress):
            raise other_clips(self.recipe, progress)
        return state == "current"

    def _dataset_state(self, recipe: Recipe) -> str:
        if self.clip_plan is None:
            Dataset(recipe.dataset).verify(contents=True)
            return "current"
        try:
            return (
                "current" if ClipWriter(Path(recipe.dataset), self.clip_plan).is_current(False) else "absent"
            )
        except InputError as error:
            if self.asked.data.dataset is not None or not (self.overwrite or self._made_its_dataset()):
                raise
            return "other" if isinstance(error, OtherDatasetError) else "damaged"

    def _made_its_dataset(self) -> bool:
        data = recorded_section(self.home, "data")
        return data["dataset"] is None if "dataset" in data else bool(Checkpoints(self.home).all())

    @cached_property
    def named_test_sets(self) -> dict[str, Clips]:
        return open_test_sets(self.asked.data)

    @cached_property
    def inputs(self) -> TrainingInputs:
        """Training's fingerprint, once the dataset is complete."""
        return training_inputs(self.recipe, self.named_test_sets)

    @cached_property
    def starting_model(self) -> "VideoTextEncoder":
        from feint.models.io.loading import load

        return load(self.asked.model, trust=self.asked.trust_model)

    def marked_clips(self, index: np.ndarray, trained: np.ndarray) -> Clips | None:
        """The clips that the annotations mark as test, or as `eval.split`, and that are not trained on."""
        data, split = self.asked.data, self.asked.eval.split or "test"
        # Named sets stand alone if they hold these same rows, or if a list of ids overrides the marks.
        if data.annotations in data.test.values() or (data.test and (data.train_ids or split != "test")):
            return None
        if not (data.train_ids or (index["split"] == SPLIT_CODES[split]).any()):
            return None
        seen = index["video"][trained] if split == "test" else np.array([], np.int64)
        if isinstance(plan := self.clip_plan, AnnotatedClips) and plan.folder:
            samples = [s for s in with_class_questions(group_by_clip(plan.rows)) if s.split == split]
            videos = np.array(
                [identity_row(sample.clip.video, plan.folder)[0] for sample in samples], np.int64
            )
            samples = [
                sample for sample, is_seen in zip(samples, among(videos, seen), strict=True) if not is_seen
            ]
            return FolderClips(samples, plan.folder) if samples else None
        dataset = Dataset(self.recipe.dataset)
        numbers = np.flatnonzero((index["split"] == SPLIT_CODES[split]) & ~among(index["video"], seen))
        left_out = sum(entry.get("split") == split for entry in dataset.manifest["left_out"])
        return DatasetClips(dataset, numbers.tolist(), left_out) if len(numbers) else None

    def check_folder(self) -> None:
        """Stop unless the folder is new, holds this same run, or may be overwritten."""
        data = self.asked.data
        inputs = [data.annotations, data.videos, data.dataset, data.train_ids, *data.test.values()]
        check_output(self.home, RUN, overwrite=True, inputs=[*inputs, *data.test_ids.values()])
        if not (self.progress or self.overwrite or self.is_replacement) and self.model.exists():
            raise InputError(
                f"{self.home} holds a finished model, but no longer its checkpoints. "
                "Use the model as it is, choose another --out, or pass --overwrite to train again."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other commands out of the folder. The lock ends with its process, however that dies."""
        try:
            lock = FileLock(self.home.resolve() / ".run.lock", CLAIM_SECONDS, is_singleton=True).acquire()
        except Timeout as error:
            raise InputError(
                f"{self.home} is in use by another feint command. Wait for it, or choose another --out."
            ) from error
        with lock:
            _finish_replacing(self.home)
            for folder in (self.home, self.home / REPLACEMENT, self.home / "model"):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    remove(leftover)
            yield

    def begin(self) -> None:
        """Once the checks have passed: record the recipe and the packages' versions."""
        if (self.is_replacement and self.overwrite) or (
            not self.is_replacement and not Checkpoints(self.home / REPLACEMENT).all()
        ):
            self.abandon()
        self.overwrite = False
        if not self.progress or self.dataset_is_current:  # or else its clips may yet prove to be others
            self._record_recipe()
        write_json(self.out / "versions.json", dict(sorted((d.name, d.version) for d in distributions())))
        if self.is_replacement:
            if self.recipe.data.dataset is None:
                Path(self.recipe.dataset).mkdir(exist_ok=True)
            _move_cache(self.home, self.out)

    def accept_dataset(self) -> None:
        """Once it has been written. A run with checkpoints takes only the clips that it was started on."""
        self.dataset_is_current = True
        if not self.progress:
            return
        try:
            _ = self.inputs
        except InputError:
            if self.recipe.data.dataset is None:  # it would stand in the way of the right one
                _clear(Path(self.recipe.dataset))
            raise
        self._record_recipe()

    def _record_recipe(self) -> None:
        write_text(self.out / RESOLVED_RECIPE, self.asked.yaml())

    def abandon(self) -> None:
        """Give up a replacement."""
        _move_cache(self.home / REPLACEMENT, self.home)
        remove(self.home / REPLACEMENT)

    def settle(self) -> None:
        """Let a replacement that is whole take the place of the old run."""
        if self.is_replacement:
            self.out.rename(self.home / f"{REPLACEMENT}.whole")
            _finish_replacing(self.home)
            self.recipe = self.asked

    def is_current(self, stage: str, fingerprint: object, outputs: Sequence[Path]) -> bool:
        """Whether a stage after training has run on these inputs, and its outputs are as it left them."""
        return self._stages().get(stage) == _stage_record(fingerprint, outputs)

    def record(self, stage: str, fingerprint: object, outputs: Sequence[Path]) -> None:
        """The stages that came after it are then out of date."""
        stages = self._stages()
        earlier = list(stages)[: list(stages).index(stage)] if stage in stages else list(stages)
        record = {name: stages[name] for name in earlier} | {stage: _stage_record(fingerprint, outputs)}
        write_json(self.out / STAGES, record)

    def _stages(self) -> dict[str, Any]:
        with suppress(InputError, OSError, TypeError, ValueError):
            return dict(read_json(self.out / STAGES))
        return {}


def recorded_section(run: Path, name: str) -> dict[str, Any]:
    """Of the recipe that a run was last started with; empty if that cannot be read."""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return dict(yaml.safe_load((run / RESOLVED_RECIPE).read_bytes())[name])
    return {}


def _stage_record(fingerprint: object, outputs: Sequence[Path]) -> dict[str, Any]:
    written = {path.name: model_digest(path) if path.is_dir() else content_digest([path]) for path in outputs}
    return {"fingerprint": digest(fingerprint), "outputs": written}


def _move_cache(source: Path, target: Path) -> None:
    if (source / "features").exists() and not (target / "features").exists():
        (source / "features").rename(target / "features")


def _finish_replacing(home: Path) -> None:
    """Safe to repeat after a kill: the recipe moves first, once the old results are gone."""
    whole = home / f"{REPLACEMENT}.whole"
    if not whole.is_dir():
        return
    if (whole / RESOLVED_RECIPE).exists():
        for name in [*RESULTS, *["dataset"] * (whole / "dataset").exists()]:
            _clear(home / name)
        (whole / RESOLVED_RECIPE).replace(home / RESOLVED_RECIPE)
    for entry in whole.iterdir():
        is_shared = entry.name in _MEMBERS and (home / entry.name).is_dir()
        for source in entry.iterdir() if is_shared else [entry]:
            remove(target := home / source.relative_to(whole))
            source.rename(target)
    remove(whole)


def _clear(result: Path) -> None:
    """Delete one of a run's results, but for what its user keeps in the same folder."""
    if result.name not in _MEMBERS or result.is_symlink() or not result.is_dir():
        remove(result)
        return
    for entry in result.iterdir():
        if re.fullmatch(_MEMBERS[result.name], entry.name):
            remove(entry)
