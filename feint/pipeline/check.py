"""Would this recipe fail? One list of checks, which `check` prints and every run passes before it starts."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal

from feint.data.clips import Clips, FolderClips, open_test_set
from feint.data.identity import distinct, rows_of
from feint.data.shards.store import open_store
from feint.data.splits import Splits, split_clips
from feint.device import card_count, local_device
from feint.distributed import is_joined
from feint.errors import InputError
from feint.hub import hub_file, is_cached, model_folder
from feint.pipeline.run import Run
from feint.pipeline.stages import has_negatives
from feint.pipeline.survey import Survey, survey
from feint.train.checkpoint.resume import corpus_of, id_folder, tested_videos
from feint.train.distributed.launch import runs_here
from feint.train.requirements import require_installed

if TYPE_CHECKING:
    from feint.models.encoder import VideoTextEncoder

Status = Literal["ok", "warning", "problem"]
Remarks = Iterator[tuple[Status, str]]


def preflight(run: Run, here: bool = True) -> None:
    """Raise the first problem, so that a mistake costs seconds, and fetch all that a job will need."""
    for topic in Checklist(run, here, fetch=True).checks:
        for status, text in topic():
            if status == "problem":
                raise InputError(text)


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
        self.candidates, self.trained_clips, self.step_count = 1, 0, 0

    @property
    def checks(self) -> list[Callable[[], Remarks]]:
        data = [self.clips, self.tests, self.steps, self.overlap]
        return [self.folder, self.extras, *data, self.negatives, self.model, self.devices]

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
        for name in data.test:
            try:
                tested[name] = open_test_set(data, name)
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
        from feint.train.trainable import as_configured, make_trainable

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
