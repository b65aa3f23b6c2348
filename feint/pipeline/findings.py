"""What `feint check` prints: a run's checks, and then what it will need of memory, time and disk."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from feint.config.cluster import ClusterConfig
from feint.config.recipe import Recipe
from feint.device import free_bytes, local_device, using
from feint.errors import InputError
from feint.pipeline.check import Checklist, Remarks, Status
from feint.pipeline.run import Run
from feint.pipeline.slurm.submit import tried_scripts

if TYPE_CHECKING:
    from feint.pipeline.estimates import Estimates


class CheckResult(NamedTuple):
    status: Status
    topic: str
    text: str


def findings(recipe: Recipe, try_steps: bool = False) -> Iterator[CheckResult]:
    """A problem ends only its own topic, so that one look finds them all. Nothing is written to the run."""
    # A login node's own GPUs say nothing of a job's.
    checklist = Forecast(Run(recipe), here=recipe.cluster == ClusterConfig(), fetch=False)
    with using(recipe.train.accelerator):
        for topic in [*checklist.checks, *checklist.estimates, *[checklist.trial] * try_steps]:
            said = []
            try:
                for status, text in topic():
                    said += [text] * (status == "problem")
                    yield CheckResult(status, topic.__name__, text)
            except (InputError, OSError) as error:
                said.append(str(error))
                yield CheckResult("problem", topic.__name__, str(error))
            # A topic stops at the first file that it misses.
            for key, path in _files(recipe, topic.__name__).items() if said else ():
                if (
                    path
                    and "://" not in str(path)
                    and not Path(path).exists()
                    and str(path) not in "".join(said)
                ):
                    yield CheckResult("problem", topic.__name__, f"{path} ({key}) does not exist.")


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


class Forecast(Checklist):
    """Only `check` makes estimates: a run is about to meet the real model, disk and scheduler."""

    sizes: "Estimates | None" = None

    @property
    def estimates(self) -> list[Callable[[], Remarks]]:
        return [self.memory, self.time, self.disk, self.cluster]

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
