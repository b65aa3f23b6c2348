"""A quick look at a recipe's clips, whether or not they have been prepared."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from feint.data.shards.clip_writer import ClipPlan, stored_frames
from feint.data.shards.dataset import Dataset
from feint.data.shards.foreign import FAILED_DOWNLOAD, read_tar
from feint.data.shards.prepare import AnnotatedClips
from feint.data.shards.prepare_tars import TarClips
from feint.errors import InputError
from feint.pipeline.run import Run
from feint.records import Clip, Unreadable

PROBED_CLIPS = 8


@dataclass(frozen=True)
class Survey:
    index: np.ndarray | None
    """The dataset's, or its like; None where the clips are not known until they are prepared."""
    clips: int
    caption: str
    summary: str
    bytes_to_write: float = 0
    unreadable: tuple[str, ...] = ()


def survey(run: Run) -> Survey:
    if run.dataset_is_current:
        return _of_dataset(Dataset(run.recipe.dataset), run.recipe.train.shuffle_shards)
    if isinstance(plan := run.clip_plan, AnnotatedClips):
        return _of_annotations(plan)
    assert isinstance(plan, TarClips)
    return _of_tars(plan)


def _of_dataset(dataset: Dataset, window: int) -> Survey:
    dataset.store.require_room(dataset.manifest["clips"]["shards"], window)
    dataset.frames(0, 1)
    summary = f"{len(dataset):,} prepared clips in {dataset.shard_count:,} shards"
    unreadable = tuple(f"{entry['video']}: {entry['reason']}" for entry in dataset.manifest["left_out"])
    return Survey(dataset.index(), len(dataset), dataset.sample(0).captions[0], summary, 0, unreadable)


def _of_annotations(plan: AnnotatedClips) -> Survey:
    samples = plan.found
    spread = [sample.clip for sample in samples[:: -(-len(samples) // PROBED_CLIPS)]]
    clip_bytes, unreadable = _probe([(plan.paths[clip.video], clip) for clip in spread], plan)
    summary = f"{len(samples):,} clips with {sum(len(sample.captions) for sample in samples):,} captions"
    unreadable += [f"{entry['video']}: {entry['reason']}" for entry in plan.missing]
    caption, size = samples[0].captions[0], clip_bytes * len(samples)
    return Survey(plan.index(), len(samples), caption, summary, size, tuple(unreadable))


def _of_tars(plan: TarClips) -> Survey:
    """The count of clips is judged from the first few."""
    tars = plan.tars
    with (
        tempfile.TemporaryDirectory(prefix="feint-") as spool,
        closing(read_tar(tars[0], Path(spool))) as stream,
    ):
        entries = list(islice((e for e in stream if e.problem != FAILED_DOWNLOAD), PROBED_CLIPS + 1))
        if not (usable := [entry for entry in entries if not entry.problem]):
            raise InputError(
                f"{tars[0].location} does not start with videos and captions: KEY.mp4 and KEY.txt."
            )
        clip_bytes, unreadable = _probe([(e.video, Clip(e.sample.clip.video)) for e in usable], plan)
    each = entries[-1].offset / PROBED_CLIPS if len(entries) > PROBED_CLIPS else tars[0].size / len(entries)
    clips = round(sum(tar.size for tar in tars) / max(1, each))
    summary = f"about {clips:,} clips in {len(tars):,} tars"
    return Survey(None, clips, usable[0].sample.captions[0], summary, clip_bytes * clips, tuple(unreadable))


def _probe(clips: list[tuple[Path | None, Clip]], plan: ClipPlan) -> tuple[float, list[str]]:
    """The mean size of these clips once prepared, and why any of them cannot be."""
    results = list(stored_frames(clips, plan.settings))
    sizes = [sum(map(len, jpegs)) for jpegs in results if not isinstance(jpegs, Unreadable)]
    reasons = [
        f"{clip}: {result.reason}"
        for (_, clip), result in zip(clips, results, strict=True)
        if isinstance(result, Unreadable)
    ]
    if not sizes:
        raise InputError(
            f"None of the {len(clips)} clips that were tried can be read. The first is {reasons[0]}."
            f"{plan.advice(reasons)}"
        )
    return sum(sizes) / len(sizes), reasons
