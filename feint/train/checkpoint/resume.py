"""Training's fingerprint: what a run started from, and whether a recipe may continue it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feint.config.fields import build, deciding, leaf_fields
from feint.config.negatives import NegativesConfig
from feint.config.recipe import Recipe, path_settings, unwrapped
from feint.data.annotations.ids import video_key
from feint.data.clips import Clips, open_test_sets
from feint.data.identity import distinct, video_hashes
from feint.data.shards.dataset import Dataset
from feint.data.splits import Splits, split_clips
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.fingerprints import model_digest
from feint.train.checkpoint.checkpoints import Checkpoints, Progress, home_of

OWN_MODEL = "the run's own earlier model"


@dataclass(frozen=True)
class TrainingInputs:
    """With the recipe's settings, these decide what training learns."""

    splits: Splits
    clips: str
    """A digest of the clips that are trained on and held out."""
    corpus: str | None
    files: dict[str, str]
    """By setting, a digest of the model or other file that it names."""

    def videos(self, dataset: Dataset) -> np.ndarray:
        """The hashes of those that are trained on."""
        return distinct(dataset.index()["video"][self.splits.train])


def training_inputs(recipe: Recipe, tests: Mapping[str, Clips] | None = None) -> TrainingInputs:
    """Those of a recipe whose dataset is complete. A run that was started on others is refused."""
    data, dataset, progress = recipe.data, Dataset(recipe.dataset), resumable_progress(recipe)
    tests = open_test_sets(data) if tests is None else tests
    splits = split_clips(dataset.index(), data, tested_videos(tests), id_folder(recipe))
    if progress is None:
        return TrainingInputs(splits, _clips(dataset.digest, splits), corpus_of(recipe, None), _files(recipe))
    digest = dataset.digest
    if progress.files is None:  # the first release read no video whole, and compared ids as written
        digest = dataset.manifest["digest"]
        if _clips(digest, splits) != progress.clips:
            keys = {name: [video_key(s.clip.video) for s in clips.samples] for name, clips in tests.items()}
            splits = split_clips(dataset.index(), data, {n: video_hashes(keys[n]) for n in keys}, None)
    if _clips(digest, splits) != progress.clips:
        raise other_clips(recipe, progress)
    corpus = progress.corpus if progress.finished else corpus_of(recipe, progress)
    return TrainingInputs(splits, progress.clips, corpus, progress.files or {})


def tested_videos(tests: Mapping[str, Clips]) -> dict[str, np.ndarray]:
    return {name: clips.all_video_hashes() for name, clips in tests.items()}


def id_folder(recipe: Recipe) -> VideoFolder | None:
    """Where `train_ids` are resolved. A prepared dataset trains without its videos."""
    videos = recipe.data.videos
    return VideoFolder(videos) if recipe.data.train_ids and videos and videos.is_dir() else None


def corpus_of(recipe: Recipe, progress: Progress | None) -> str | None:
    """The name of the negatives to train on: those that the run began with, whatever made them."""
    if progress and (progress.corpus or progress.files is not None):
        return progress.corpus
    from feint.negatives.corpus import corpus_name, released_corpus_name
    from feint.train.objectives import make_objective

    if not make_objective(recipe.train).uses_negatives:
        return None
    if progress:  # the first release recorded the settings alone
        return released_corpus_name(build(NegativesConfig, progress.recipe["negatives"]))
    return corpus_name(recipe.negatives)


def resumable_progress(recipe: Recipe) -> Progress | None:
    """How far the run has come, or None if it has no checkpoint. Other settings or models are refused."""
    progress = Checkpoints(recipe.out).progress()
    if progress is None:
        return None
    # The data's settings count by the clips that they select.
    unread = ("data.", "negatives.") if progress.files is not None and not progress.corpus else ("data.",)
    if changes := "".join(line for key, line in _changes(recipe, progress) if not key.startswith(unread)):
        raise _changed_run(recipe, f"with other settings:{changes}\n")
    return progress


def other_clips(recipe: Recipe, progress: Progress) -> InputError:
    changes = "".join(line for key, line in _changes(recipe, progress) if key.startswith("data."))
    return _changed_run(recipe, "on other clips or captions" + (f":{changes}\n" if changes else ". "))


def _changed_run(recipe: Recipe, how: str) -> InputError:
    return InputError(
        f"{home_of(recipe.out)} holds a run that was started {how}Choose another --out, or pass --overwrite."
    )


def _changes(recipe: Recipe, progress: Progress) -> Iterator[tuple[str, str]]:
    """Each deciding setting that differs. One that names a file counts by the file's content."""
    defaults = {key: field.default for key, _, field in leaf_fields(Recipe) if field.default is not MISSING}
    before = json.loads(json.dumps(defaults, default=str)) | dict(flattened(progress.recipe))
    files, paths = _files(recipe), path_settings()
    for key, value in flattened(deciding(Recipe, recipe.plain())):
        old, recorded = before.get(key), (progress.files or {}).get(key)
        if recorded and key in files:
            if recorded != files[key]:
                yield (
                    key,
                    f"\n  {key}: {value} has other content than " + ("before" if old == value else str(old)),
                )
        elif old != value and not (key in paths and _has_moved(old, value)):
            yield key, f"\n  {key}: {old} -> {value}"


def _has_moved(old: str | None, new: str | None) -> bool:
    """Where contents cannot be compared, since one is gone or was not recorded, the last part must agree."""
    if not (old and new and unwrapped(old)[1].startswith("/")):
        return False
    (old_wrapper, old_path), (new_wrapper, new_path) = unwrapped(old), unwrapped(new)
    if old_wrapper != new_wrapper:
        return False
    if Path(old_path).exists() and Path(new_path).exists():
        return model_digest(Path(old_path)) == model_digest(Path(new_path))
    return Path(old_path).name == Path(new_path).name


def _files(recipe: Recipe) -> dict[str, str]:
    home, files = home_of(recipe.out).resolve(), {}
    for key, value in flattened(deciding(Recipe, recipe.plain())):
        if value and key in path_settings() and not key.startswith("data."):
            wrapper, name = unwrapped(value)
            if (path := Path(name).resolve()) in (home, home / "model", Checkpoints(home).start):
                files[key] = wrapper + OWN_MODEL  # which the run replaces when it ends
            elif path.exists():
                files[key] = wrapper + model_digest(path)
            elif "+" in name and any(Path(part).exists() for part in name.split("+", 1)):  # IMAGE+TEXT
                parts = (model_digest(Path(p)) if Path(p).exists() else p for p in name.split("+", 1))
                files[key] = wrapper + "+".join(parts)
    return files


def _clips(dataset_digest: str, splits: Splits) -> str:
    numbers = np.concatenate([splits.train, splits.validation])
    return hashlib.sha256(dataset_digest.encode() + numbers.tobytes()).hexdigest()


def flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
