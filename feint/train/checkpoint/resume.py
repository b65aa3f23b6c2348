"""Whether a recipe may continue the run that its folder already holds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from feint.config.recipe import Recipe
from feint.distributed import in_step, is_first
from feint.errors import InputError
from feint.train.checkpoint.folder import Checkpoints, Progress

CLAIM_SECONDS = 2
"""Long enough for a command that has just been killed to let go."""

FREE_TO_CHANGE = (
    *("out", "trust_model", "eval.", "cluster.", "negatives.cache", "negatives.chat."),
    # Files may move; the clips that they select are compared instead.
    *("data.annotations", "data.videos", "data.dataset", "data.train_ids", "data.test"),
    *("data.prepare.workers", "data.prepare.max_unreadable"),
    *("train.devices", "train.nodes", "train.accelerator", "train.strategy", "train.offload_optimizer"),
    *("train.chunk_size", "train.checkpoint_", "train.compile", "train.workers", "train.feature_cache"),
    *("train.keep", "train.wandb_project"),
)
"""The beginnings of keys that say where and how fast a run goes, not what it learns."""


@contextmanager
def claimed(run: Path) -> Iterator[None]:
    """Keep other commands out of a run's folder. The lock ends with its process, however that dies."""
    with ExitStack() as held:
        with in_step():
            try:
                if is_first():
                    held.enter_context(
                        FileLock(run.resolve() / ".run.lock", CLAIM_SECONDS, is_singleton=True)
                    )
            except Timeout as error:
                raise InputError(
                    f"{run} is in use by another feint command. Wait for it, or choose another --out."
                ) from error
        yield


def resumable_progress(recipe: Recipe) -> Progress | None:
    """How far the run has come, or None if it has no checkpoint. A changed recipe is refused."""
    progress = Checkpoints(recipe.out).progress()
    if progress is None:
        return None
    before, now = dict(_flattened(progress.recipe)), dict(_flattened(recipe.plain()))
    changes = [
        f"\n  {key}: {before[key]} -> {value}"
        for key, value in now.items()
        if before.get(key, value) != value and not key.startswith(FREE_TO_CHANGE)
    ]
    if changes:
        raise changed_run(recipe, f"with other settings:{''.join(changes)}\n")
    return progress


def changed_run(recipe: Recipe, how: str) -> InputError:
    return InputError(
        f"{recipe.out} holds a run that was started {how}Choose another --out, or pass --overwrite."
    )


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
