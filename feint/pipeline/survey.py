"""A quick look at a recipe's clips, whether or not they have been prepared."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from feint.config.data import PrepareConfig, is_webdataset
from feint.config.recipe import Recipe
from feint.data.annotations.ids import read_ids, video_key
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.shards.clip_writer import stored_frames
from feint.data.shards.dataset import SPLIT_CODES, Dataset
from feint.data.shards.foreign import list_tars, read_tar
from feint.data.shards.prepare import find_videos
from feint.data.shards.store import open_store
from feint.data.splits import video_hashes
from feint.errors import InputError
from feint.records import Clip, Unreadable

PROBED_CLIPS = 8


@dataclass(frozen=True)
class Survey:
    """Stands in for the dataset, as far as splitting it goes."""

    source: str
    columns: Any
    """`video` and `split` as in a dataset's index; None where the clips are not known until prepared."""
    clips: int
    caption: str
    summary: str
    bytes_to_write: float = 0
    unreadable: tuple[str, ...] = ()

    def index(self) -> Any:
        return self.columns

    def __len__(self) -> int:
        return self.clips

    def __str__(self) -> str:
        return self.source


def survey(recipe: Recipe) -> Survey:
    source = recipe.data.annotations
    prepared = source is None or open_store(recipe.dataset).has_manifest()
    if source is None or (prepared and is_webdataset(source)):
        return _of_dataset(recipe)
    found = _of_tars(recipe) if is_webdataset(source) else _of_annotations(recipe, Path(source))
    if prepared:
        Dataset(recipe.dataset).verify()
    return replace(found, bytes_to_write=0) if prepared else found


def _of_dataset(recipe: Recipe) -> Survey:
    dataset = Dataset(recipe.dataset)
    dataset.verify()
    dataset.store.require_room(dataset.manifest["clips"]["shards"], recipe.train.shuffle_shards)
    dataset.frames(0, 1)
    summary = f"{len(dataset):,} prepared clips in {dataset.shard_count:,} shards"
    return Survey(str(dataset), dataset.index(), len(dataset), dataset.sample(0).captions[0], summary)


def _of_annotations(recipe: Recipe, annotations: Path) -> Survey:
    data = recipe.data
    ids = read_ids(data.train_ids) if data.train_ids and data.dataset is None else None
    samples = group_by_clip(
        row for row in read_annotations(annotations) if ids is None or video_key(row.clip.video) in ids
    )
    if not samples:
        raise InputError(f"None of the ids in {data.train_ids} is among the videos of {annotations}.")
    paths = find_videos(samples, data.videos or Path(), data.prepare, annotations)
    missing = [sample.clip.video for sample in samples if not paths[sample.clip.video]]
    samples = [sample for sample in samples if paths[sample.clip.video]]
    spread = [sample.clip for sample in samples[:: -(-len(samples) // PROBED_CLIPS)]]
    clip_bytes, unreadable = _probe([(paths[clip.video], clip) for clip in spread], data.prepare)
    columns = {
        "video": video_hashes(video_key(sample.clip.video) for sample in samples),
        "split": np.array([SPLIT_CODES[sample.split] for sample in samples]),
    }
    summary = f"{len(samples):,} clips with {sum(len(sample.captions) for sample in samples):,} captions"
    unreadable += [f"{video}: not in {data.videos}" for video in missing]
    caption, size = samples[0].captions[0], clip_bytes * len(samples)
    return Survey(str(annotations), columns, len(samples), caption, summary, size, tuple(unreadable))


def _of_tars(recipe: Recipe) -> Survey:
    """The count of clips is judged from the first few."""
    source = str(recipe.data.annotations)
    tars = list_tars(source)
    with (
        tempfile.TemporaryDirectory(prefix="feint-") as spool,
        closing(read_tar(tars[0], Path(spool))) as stream,
    ):
        entries = list(islice(stream, PROBED_CLIPS + 1))
        if not (usable := [entry for entry in entries if not entry.problem]):
            raise InputError(
                f"{tars[0].location} does not start with videos and captions: KEY.mp4 and KEY.txt."
            )
        clip_bytes, unreadable = _probe(
            [(e.video, Clip(e.sample.clip.video)) for e in usable], recipe.data.prepare
        )
    each = entries[-1].offset / PROBED_CLIPS if len(entries) > PROBED_CLIPS else tars[0].size / len(entries)
    clips = round(sum(tar.size for tar in tars) / max(1, each))
    summary = f"about {clips:,} clips in {len(tars):,} tars"
    return Survey(
        source, None, clips, usable[0].sample.captions[0], summary, clip_bytes * clips, tuple(unreadable)
    )


def _probe(clips: list[tuple[Path | None, Clip]], settings: PrepareConfig) -> tuple[float, list[str]]:
    """The mean size of these clips once prepared, and why any of them cannot be."""
    results = list(stored_frames(clips, settings))
    sizes = [sum(map(len, jpegs)) for jpegs in results if not isinstance(jpegs, Unreadable)]
    reasons = [
        f"{clip}: {result.reason}"
        for (_, clip), result in zip(clips, results, strict=True)
        if isinstance(result, Unreadable)
    ]
    if not sizes:
        raise InputError(
            f"None of the {len(clips)} clips that were tried can be read. The first is {reasons[0]}."
        )
    return sum(sizes) / len(sizes), reasons
