"""Would this recipe fail? One list of checks, which `check` prints and every run passes before it starts."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from feint.config.cluster import ClusterConfig
from feint.config.recipe import Recipe
from feint.data.clips import Clips, FolderClips, open_clips
from feint.data.identity import distinct, rows_of
from feint.data.shards.store import open_store
from feint.data.splits import Splits, split_clips
from feint.device import card_count, free_bytes, local_device, using
from feint.distributed import is_joined
from feint.errors import InputError
from feint.hub import hub_file, is_cached, model_folder
from feint.pipeline.run import Run
from feint.pipeline.slurm.submit import tried_scripts
from feint.pipeline.stages import has_negatives
from feint.pipeline.survey import Survey, survey
from feint.train.checkpoint.resume import corpus_of, id_folder, tested_videos
from feint.train.distributed.launch import runs_here
from feint.train.requirements import require_installed

if TYPE_CHECKING:
    from feint.models.encoder import VideoTextEncoder
    from feint.pipeline.estimates import Estimates

Status = Literal["ok", "warning", "problem"]
Remarks = Iterator[tuple[Status, str]]


class Finding(NamedTuple):
    status: Status
    topic: str
    text: str


def preflight(run: Run, here: bool = True) -> None:
    """Raise the first problem, so that a mistake costs seconds, and fetch all that a job will need."""
    for topic in Checklist(run, here, fetch=True).checks:
        for status, text in topic():
            if status == "problem":
                raise InputError(text)


def findings(recipe: Recipe, try_steps: bool = False) -> Iterator[Finding]:
    """A problem ends only its own topic, so that one look finds them all. Nothing is written to the run."""
    # A login node's own GPUs say nothing of a job's.
    checklist = Checklist(Run(recipe), here=recipe.cluster == ClusterConfig(), fetch=False)
    with using(recipe.train.accelerator):
        for topic in [*checklist.checks, *checklist.estimates, *[checklist.trial] * try_steps]:
            said = []
            try:
                for status, text in topic():
                    said += [text] * (status == "problem")
                    yield Finding(status, topic.__name__, text)
            except (InputError, OSError) as error:
                said.append(str(error))
                yield Finding("problem", topic.__name__, str(error))
            # A topic stops at the first file that it misses.
            for key, path in _files(recipe, topic.__name__).items() if said else ():
                if (
                    path
                    and "://" not in str(path)
                    and not Path(path).exists()
                    and str(path) not in "".join(said)
                ):
                    yield Finding("problem", topic.__name__, f"{path} ({key}) does not exist.")


def _files(recipe: Recipe, topic: str) -> dict[str, Path | str | None]:
    data, negatives = recipe.data, recipe.negatives
    annotations = None if "{" in str(data.annotations) else data.annotations  # a pattern of tars
    named: dict[str, dict[str, Path | str | None]] = {
        "clips": {
            "data.annotations": annotations,
            "data.videos": data.videos,
            "data.train_ids": data.train_ids,
        },
        "tests": {
            f"data.{key}.{name}": path
            for key in ("test", "test_ids")
            for name, path in getattr(data, key).items()
        },
        "negatives": {
            f"negatives.{key}": getattr(negatives, key) for key in ("amr_model", "amr_graphs", "prompt")
        },
    }
    return named.get(topic, {})


class Checklist:
    """Later topics use what earlier ones found, and say nothing where that is missing."""

    def __init__(self, run: Run, here: bool, fetch: bool) -> None:
        self.run, self.here, self.fetch = run, here, fetch
        self.settings = settings = run.asked.train
        self.ranks = settings.devices * settings.nodes
        self.is_started = self.is_finished = False
        self.found: Survey | None = None
        self.tested: dict[str, Clips] | None = None
        self.splits: Splits | None = None
        self.encoder: VideoTextEncoder | None = None
        self.sizes: Estimates | None = None
        self.candidates, self.trained_clips, self.step_count = 1, 0, 0

    @property
    def checks(self) -> list[Callable[[], Remarks]]:
        data = [self.clips, self.tests, self.steps, self.overlap]
        return [self.folder, self.extras, *data, self.negatives, self.model, self.devices]

    @property
    def estimates(self) -> list[Callable[[], Remarks]]:
        """Only `check` makes these: a run is about to meet the real model, disk and scheduler."""
        return [self.memory, self.time, self.disk, self.cluster]

    def folder(self) -> Remarks:
        self.run.check_folder()
        if progress := self.run.progress:
            self.is_started, self.is_finished = True, progress.finished
        state = f"is at step {progress.step} of {progress.steps}" if progress else "starts a new run"
        yield "ok", f"{self.run.home} {state}"

    def extras(self) -> Remarks:
        if not self.is_finished:
            require_installed(self.settings)
            yield "ok", f"all that {self.settings.strategy} needs is installed"

    def clips(self) -> Remarks:
        self.found = survey(self.run)
        yield "ok", self.found.summary
        if unreadable := self.found.unreadable:
            yield "warning", f"{len(unreadable)} or more are left out, such as {unreadable[0]}"

    def tests(self) -> Remarks:
        data, tested = self.run.asked.data, {}
        for name, source in data.test.items():
            try:
                tested[name] = open_clips(source, data.videos, data.test_ids.get(name), data)
                yield self._describe(f"data.test.{name}", tested[name])
            except InputError as error:
                yield "problem", str(error)
        if len(tested) == len(data.test):
            self.tested = self.run.named_test_sets = tested

    def _describe(self, name: str, clips: Clips) -> tuple[Status, str]:
        missing = clips.paths.count(None) if isinstance(clips, FolderClips) else 0
        if isinstance(clips, FolderClips) and missing == len(clips.samples):
            raise InputError(f"None of the videos of {name} is in {clips.folder.root}.")
        if (split := self.run.asked.eval.split) and all(sample.split != split for sample in clips.samples):
            raise InputError(
                f"{name}: no clip is marked as {split}. Add a split column, or unset eval.split."
            )
        counts = f"{len(clips.samples) - missing:,} of {len(clips.samples) + clips.left_out:,}"
        return "warning" if missing or clips.left_out else "ok", f"{name}: {counts} clips found"

    def steps(self) -> Remarks:
        if self.found is None:
            return
        count, held_out, run = self.found.clips, "before any are held out", self.run
        if self.found.index is not None:
            if self.is_started and self.tested is not None and run.dataset_is_current:
                self.splits = run.inputs.splits
            else:
                tested = tested_videos(self.tested or {})
                self.splits = split_clips(self.found.index, run.asked.data, tested, id_folder(run.asked))
            count, held_out = len(self.splits.train), f"with {len(self.splits.validation):,} held out"
            yield from (("ok", f"left out: {n:,} clips {why}") for why, n in self.splits.left_out.items())
            if self.splits.unmatched_ids:
                yield "warning", self.splits.unmatched_ids
        if self.is_finished:
            return
        from feint.train.plan import step_count

        batch = min(self.settings.batch_size, count)
        if batch < self.ranks:
            raise InputError(f"A batch of {batch} clips cannot be shared by {self.ranks} devices. Use fewer.")
        steps = self.step_count = step_count(self.settings, count)
        self.trained_clips = count
        passes = steps / (count // batch)
        yield "ok", f"{steps:,} steps of {batch} clips: {passes:.3g} passes over {count:,}, {held_out}"

    def overlap(self) -> Remarks:
        if self.found is None or self.found.index is None or self.splits is None or self.tested is None:
            return
        index, trained, split = self.found.index, self.splits.train, self.run.asked.eval.split
        if marked := self.run.marked_clips(index, trained):
            yield self._describe(f"the rows marked {split or 'test'}", marked)
        elif split and not self.tested:
            raise InputError(
                f"eval.split is {split}, but no clip is so marked. Add a split column, or unset it."
            )
        elif not self.tested:
            yield "warning", "there is no test set, so the report will rest on the validation clips"
        for name, hashes in tested_videos(self.tested).items():
            shared = rows_of(index, hashes)
            if leaked := len(distinct(index["video"][trained][shared[trained]])):
                yield (
                    "warning",
                    f"{name}: {leaked:,} videos overlap the training clips, which inflates its scores",
                )
            elif count := len(distinct(index["video"][shared])):
                yield "ok", f"{name}: {count:,} videos overlap the annotations, and will not be trained on"

    def negatives(self) -> Remarks:
        if self.is_finished:
            return
        from feint.negatives.preflight import check_files, fetch_models, preflight

        run, settings = self.run, self.run.asked.negatives
        if (corpus := corpus_of(run.asked, run.progress if self.is_started else None)) is None:
            yield "ok", f"{self.settings.objective} uses none"
            return
        self.candidates += settings.count
        if self.found and has_negatives(run, corpus):
            yield "ok", f"the corpus {corpus} is complete"
            return
        place = open_store(run.recipe.dataset).folder
        if self.fetch:  # a login node need not reach the chat server that the jobs will
            (preflight if self.here else check_files)(settings)
            fetch_models(settings)
        else:
            preflight(settings)
            for model in [settings.teacher, *[settings.model_name] * settings.runs_its_model]:
                if not is_cached(model):
                    hub_file(model, "config.json")
                    yield "warning", f"{model} is not cached: `feint submit` will download it"
        yield "ok", f"up to {settings.count} for each caption will be written to {place}"

    def model(self) -> Remarks:
        recipe = self.run.asked
        if recipe.eval.language_model:
            model_folder(recipe.eval.language_model)
        if recipe.eval.text_encoder:
            from feint.text_models import teacher_folder

            teacher_folder(recipe.eval.text_encoder)
        if self.is_finished or (self.is_started and self.fetch):
            return
        from feint.models.copies import sharing_copy
        from feint.models.io.loading import load
        from feint.train.weights import as_configured, make_trainable

        start = (
            load(self.run.checkpoints.start, recipe.trust_model)
            if self.is_started
            else self.run.starting_model
        )
        start.tokenize(["a"])  # an official checkpoint's tokenizer is fetched on first use
        self.encoder = make_trainable(sharing_copy(as_configured(start, self.settings)), self.settings)
        sizes = [(parameter.numel(), parameter.requires_grad) for parameter in self.encoder.parameters()]
        total, trained = sum(size for size, _ in sizes), sum(size for size, learns in sizes if learns)
        yield "ok", f"{recipe.model} has {total / 1e6:,.1f} M weights, of which {trained / 1e6:,.1f} M learn"

    @property
    def on_gpu(self) -> bool:
        accelerator = self.settings.accelerator
        return accelerator == "cuda" or (accelerator == "auto" and (not self.here or card_count() > 0))

    @property
    def kind(self) -> str:
        return "GPUs" if self.on_gpu else "CPU processes"

    def devices(self) -> Remarks:
        if self.is_finished:
            return
        settings = self.settings
        if self.here and self.on_gpu and not is_joined() and card_count() < settings.devices:
            yield "problem", f"train.devices is {settings.devices}, but this machine has {card_count()} GPUs"
        # Proving a card takes memory on it, which a process that is about to start ranks must not.
        if self.here and self.on_gpu and (runs_here(settings) or not self.fetch):
            local_device()
        yield "ok", f"{self.ranks} tasks: {settings.nodes} nodes × {settings.devices} {self.kind}"

    def memory(self) -> Remarks:
        if self.encoder is None:
            return
        import psutil

        from feint.pipeline.estimates import CARDS, Estimates
        from feint.train.memory import memory_remedy

        settings = self.settings
        caption = self.found.caption if self.found else "a person opens a door and walks into the room"
        clips = self.trained_clips or settings.batch_size
        self.sizes = sizes = Estimates(self.encoder, settings, caption, self.candidates - 1, clips)
        cards = {card.name: card.memory for card in CARDS if settings.accelerator != "cpu"}
        with suppress(InputError):  # the devices' topic has said what is wrong with it
            if self.here and local_device().type == "cuda":
                cards = {f"GPU here ({free_bytes() / 1e9:.0f} GB free)": free_bytes()}
        for name, memory in cards.items():
            needed = sizes.device_bytes(share := sizes.recomputed_on(memory), sizes.gpu_dtype)
            text = f"about {needed / 1e9:.3g} GB on each {name}, with {share:.0%} of the layers recomputed"
            if needed > memory and self.on_gpu:
                yield "warning", f"{text}. {memory_remedy(settings)}"
            else:
                yield "ok", text
        if any(0 < sizes.recomputed_on(memory) < 1 for memory in cards.values()):
            least = sizes.device_bytes(1, sizes.gpu_dtype)
            yield "ok", f"about {least / 1e9:.3g} GB on a smaller GPU, with every layer recomputed"
        needed, room = sizes.host_bytes(self.on_gpu), psutil.virtual_memory().total
        text = f"about {needed / 1e9:.3g} GB of host memory for each node's {self.kind}"
        if self.here and needed > room:
            remedy = "Lower train.workers, or train fewer layers." if self.on_gpu else memory_remedy(settings)
            yield "warning", f"{text}, and this one has {room / 1e9:.0f} GB. {remedy}"
        else:
            yield "ok", text

    def time(self) -> Remarks:
        if self.sizes is None or not self.step_count or self.settings.accelerator == "cpu":
            return
        from feint.pipeline.estimates import CARDS

        for card in CARDS:
            seconds = self.sizes.seconds_on(card, self.step_count)
            spent = f"{_figure(self.ranks * seconds / 3600)} GPU hours"
            yield "ok", f"about {_duration(seconds)} of training on {self.ranks} × {card.name}: {spent}"

    def trial(self) -> Remarks:
        if self.sizes is None or not self.step_count:
            why = "training has finished" if self.is_finished else "the clips or the model are not ready"
            yield "warning", f"no step was tried, since {why}"
            return
        from feint.pipeline.trial import trial

        sizes = self.sizes
        found = trial(self.run, sizes, self.step_count / max(1, sizes.clips // self.settings.batch_size))
        where = f"{found.devices} × {found.device} in {found.precision}"
        yield (
            "ok",
            f"{found.steps} steps of {found.clips} clips each, on {where}: {found.step_seconds:.3g} s a step",
        )
        card = "" if found.card_bytes is None else f"{found.card_bytes / 1e9:.3g} GB on the GPU and "
        yield "ok", f"measured memory: {card}{found.host_bytes / 1e9:.3g} GB in the host's process"
        step = found.step_seconds * sizes.own_clips / found.clips
        seconds = self.step_count * step + found.caching_seconds * sizes.clips / self.ranks
        scaled = f", scaled up to {sizes.own_clips} clips a step" * (found.clips < sizes.own_clips)
        spent = f"{_figure(self.ranks * seconds / 3600)} device hours"
        yield (
            "ok",
            f"projected: {_duration(seconds)} of training on {self.ranks} such devices{scaled}: {spent}",
        )

    def disk(self) -> Remarks:
        if self.found is None or self.sizes is None:
            return
        features = self.sizes.features * self.found.clips
        writes = {
            self.run.out: 0 if self.is_started else self.sizes.run_bytes,
            Path(self.run.recipe.dataset): self.found.bytes_to_write,
        }
        cache = self.settings.feature_cache or self.run.out / "features"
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
        if self.run.recipe.cluster == ClusterConfig() and self.settings.nodes == 1:
            return
        if not shutil.which("sbatch"):
            yield "warning", "sbatch is not on the PATH, so the cluster section was not tried"
            return
        try:
            yield "ok", f"SLURM would take the jobs: {', '.join(tried_scripts(self.run.asked))}"
        except InputError as error:
            yield "problem", str(error)


def _duration(seconds: float) -> str:
    unit, length = (
        ("hours", 3600) if seconds >= 3600 else ("minutes", 60) if seconds >= 60 else ("seconds", 1)
    )
    return f"{_figure(seconds / length)} {unit}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def _nearest(path: Path) -> Path:
    return next(folder for folder in [path, *path.parents] if folder.exists())
