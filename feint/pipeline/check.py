"""Finding what would fail before a job waits in a queue. Nothing is written to the run's folder."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from feint.config.cluster import ClusterConfig
from feint.config.recipe import Recipe
from feint.data.clips import FolderClips, open_clips
from feint.data.shards.dataset import Dataset
from feint.data.shards.store import open_store
from feint.data.splits import split_dataset, videos_of_test_set
from feint.errors import InputError
from feint.hub import hub_file, is_cached
from feint.models.io.loading import load
from feint.negatives.corpus import corpus_name
from feint.negatives.preflight import preflight
from feint.pipeline.estimates import Footprint, footprint
from feint.pipeline.slurm.submit import tried_scripts
from feint.pipeline.stages import check_run_folder, has_negatives
from feint.pipeline.survey import Survey, survey
from feint.train.checkpoint.folder import Checkpoints
from feint.train.objectives import make_objective
from feint.train.plan import step_count
from feint.train.requirements import require_installed
from feint.train.weights import make_trainable

Status = Literal["ok", "warning", "problem"]
Remarks = Iterator[tuple[Status, str]]


class Finding(NamedTuple):
    status: Status
    topic: str
    text: str


def findings(recipe: Recipe) -> Iterator[Finding]:
    """A problem ends only its own topic, so that one look finds them all."""
    look = _Look(recipe)
    topics: list[Callable[[], Remarks]] = [look.folder, look.extras, look.clips, look.steps, look.tests]
    for topic in [*topics, look.negatives, look.model, look.devices, look.disk, look.cluster]:
        try:
            yield from (Finding(status, topic.__name__, text) for status, text in topic())
        except (InputError, OSError) as error:
            yield Finding("problem", topic.__name__, str(error))


class _Look:
    """Later topics use what earlier ones found, and say nothing where that is missing."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.settings = recipe, recipe.train
        self.ranks = recipe.train.devices * recipe.train.nodes
        self.found: Survey | None = None
        self.trained_videos: np.ndarray | None = None
        self.sizes: Footprint | None = None
        self.candidates = 1

    def folder(self) -> Remarks:
        out = self.recipe.out
        if not (nearest := _nearest(out)).is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(
                f"{out} cannot be written: {nearest} is not a folder open to you. Choose another --out."
            )
        check_run_folder(self.recipe, overwrite=False)
        progress = Checkpoints(out).progress()
        yield (
            "ok",
            f"{out} is at step {progress.step} of {progress.steps}"
            if progress
            else f"{out} starts a new run",
        )

    def extras(self) -> Remarks:
        require_installed(self.settings)
        yield "ok", f"all that {self.settings.strategy} needs is installed"

    def clips(self) -> Remarks:
        self.found = survey(self.recipe)
        yield "ok", self.found.summary
        if unreadable := self.found.unreadable:
            yield "warning", f"{len(unreadable)} or more will be left out, such as {unreadable[0]}"

    def steps(self) -> Remarks:
        if self.found is None:
            return
        count, held_out = len(self.found), "before any are held out"
        if self.found.columns is not None:
            splits = split_dataset(self.found, self.recipe.data)  # type: ignore[arg-type]
            self.trained_videos = self.found.columns["video"][splits.train]
            count, held_out = len(splits.train), f"with {len(splits.validation):,} held out"
        batch = min(self.settings.batch_size, count)
        if batch < self.ranks:
            raise InputError(f"A batch of {batch} clips cannot be shared by {self.ranks} devices. Use fewer.")
        steps = step_count(self.settings, count)
        passes = steps / (count // batch)
        yield (
            "ok",
            f"{steps:,} steps of {batch} clips: {passes:.3g} passes over {count:,}, {held_out}",
        )

    def tests(self) -> Remarks:
        data = self.recipe.data
        if not data.test:
            yield "warning", "data.test names no set, so the report will rest on the validation clips"
        for name, source in data.test.items():
            clips = open_clips(source, data.videos, data.test_ids.get(name))
            missing = clips.paths.count(None) if isinstance(clips, FolderClips) else 0
            if missing == len(clips.samples):
                raise InputError(f"None of the videos of data.test.{name} is in {data.videos}.")
            expected = len(clips.samples) + clips.left_out
            status: Status = "warning" if missing or clips.left_out else "ok"
            yield status, f"{name}: {len(clips.samples) - missing:,} of {expected:,} clips found"
            if self.trained_videos is not None and self.found is not None:
                tested = videos_of_test_set(data, name)
                if leaked := len(np.intersect1d(tested, self.trained_videos)):
                    yield (
                        "warning",
                        f"{name}: {leaked:,} videos overlap the training clips, which inflates its scores",
                    )
                elif shared := len(np.intersect1d(tested, self.found.columns["video"])):
                    yield (
                        "ok",
                        f"{name}: {shared:,} videos overlap the annotations, and will not be trained on",
                    )

    def negatives(self) -> Remarks:
        settings, store = self.recipe.negatives, open_store(self.recipe.dataset)
        if not make_objective(self.settings).uses_negatives:
            yield "ok", f"{self.settings.objective} uses none"
            return
        self.candidates += settings.count
        if has_negatives(self.recipe):
            Dataset(store.location).verify(name := corpus_name(settings))
            yield "ok", f"the corpus {name} is complete"
            return
        place = store.folder
        preflight(settings)
        for model in [settings.teacher, *[settings.model_name] * settings.runs_its_model]:
            if not is_cached(model):
                hub_file(model, "config.json")
                yield (
                    "warning",
                    f"{model} is not cached: `feint submit` will download it",
                )
        yield "ok", f"up to {settings.count} for each caption will be written to {place}"

    def model(self) -> Remarks:
        encoder = make_trainable(load(self.recipe.model, trust=self.recipe.trust_model), self.settings)
        caption = self.found.caption if self.found else "a person opens a door and walks into the room"
        self.sizes = footprint(encoder, caption, self.settings.captions_per_clip * self.candidates)
        millions = [f"{size / 4e6:,.1f} M" for size in (self.sizes.weights, self.sizes.trained)]
        yield "ok", f"{self.recipe.model} has {millions[0]} weights, of which {millions[1]} learn"

    def devices(self) -> Remarks:
        settings = self.settings
        gpus = 0 if settings.accelerator == "cpu" else torch.cuda.device_count()
        # A login node's own GPUs say nothing of a job's.
        for_cluster = self.recipe.cluster != ClusterConfig()
        if (gpus or settings.accelerator == "cuda") and gpus < settings.devices:
            text = f"train.devices is {settings.devices}, but this machine has {gpus} GPUs"
            yield "warning" if for_cluster else "problem", text
        on_gpu = settings.accelerator != "cpu" and bool(gpus or for_cluster or settings.accelerator == "cuda")
        kind = "GPUs" if on_gpu else "CPU processes"
        yield (
            "ok",
            f"{self.ranks} tasks: {settings.nodes} nodes × {settings.devices} {kind}",
        )
        if self.sizes:
            needed = self.sizes.device_bytes(
                settings, settings.precision == "bf16" or (on_gpu and settings.precision == "auto")
            )
            yield "ok", f"about {needed / 1e9:.2g} GB of memory for each, beside torch's own"
            if gpus and needed > (room := torch.cuda.get_device_properties(0).total_memory):
                yield (
                    "warning",
                    f"the GPU here has {room / 1e9:.0f} GB: set train.chunk_size, or train fewer layers",
                )

    def disk(self) -> Remarks:
        if self.found is None or self.sizes is None:
            return
        features = self.sizes.features * len(self.found)
        writes = {
            self.recipe.out: 0 if Checkpoints(self.recipe.out).all() else self.sizes.run_bytes,
            Path(self.recipe.dataset): self.found.bytes_to_write,
        }
        cache = self.settings.feature_cache or self.recipe.out / "features"
        if features <= 1e9 * self.settings.feature_cache_gb and not cache.exists():
            writes[cache] = features
        needed: Counter[int] = Counter()
        places: dict[int, Path] = {}
        for folder, size in writes.items():
            if size:
                needed[disk := _nearest(folder).stat().st_dev] += round(size)
                places.setdefault(disk, _nearest(folder))
        for disk, size in needed.items():
            free = shutil.disk_usage(places[disk]).free
            text = f"about {size / 1e9:.3g} GB to write under {places[disk]}, with {free / 1e9:,.2f} GB free"
            yield "problem" if size > free else "ok", text

    def cluster(self) -> Remarks:
        if self.recipe.cluster == ClusterConfig() and self.settings.nodes == 1:
            return
        if not shutil.which("sbatch"):
            yield "warning", "sbatch is not on the PATH, so the cluster section was not tried"
            return
        try:
            yield "ok", f"SLURM would take the jobs: {', '.join(tried_scripts(self.recipe))}"
        except InputError as error:
            yield "problem", str(error)


def _nearest(path: Path) -> Path:
    return next(folder for folder in [path, *path.parents] if folder.exists())
