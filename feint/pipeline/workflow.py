"""A whole recipe on this machine or under a launcher, from annotations to report."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from feint.config.recipe import Recipe
from feint.distributed import from_first, in_step, is_first, joined
from feint.pipeline import stages
from feint.pipeline.baseline import train_baseline
from feint.pipeline.check import preflight
from feint.pipeline.run import Run
from feint.pipeline.slurm.submit import refuse_queued_run
from feint.train.checkpoint.checkpoints import REPLACEMENT, Progress


def run(recipe: Recipe, overwrite: bool = False) -> stages.Figures:
    """Do every stage. Returns each test set's figures, before and after, on the first rank."""
    with _trained(recipe, overwrite) as (run, _):
        train_baseline(run)
        with in_step():
            models = stages.export_run(run) if is_first() else None
        return stages.evaluate_run(run, models)


def train(recipe: Recipe, overwrite: bool = False) -> Progress:
    """Prepare the clips, write their negatives and train, each only as far as that is still to do."""
    with _trained(recipe, overwrite) as (run, progress), in_step():
        if is_first() and run.is_replacement and (run.home / "model").exists():
            stages.export_run(run)  # the old model goes only for a new one
    return progress


@contextmanager
def started(run: Run, here: bool = True) -> Iterator[None]:
    """Check the run, and hold its folder. A run that fails its checks leaves nothing behind.

    Args:
        here: Whether this machine is to do the work, and not a cluster's nodes.
    """
    with ExitStack() as held:
        if was_begun := (run.home / ".run.lock").exists():
            held.enter_context(run.claimed())
        if here and (run.home / REPLACEMENT).is_dir():  # `begin` would take it for abandoned
            refuse_queued_run(run.home)
        preflight(run, here)
        if not was_begun:
            held.enter_context(run.claimed())
            run.check_folder()  # another command may have held it until now
        run.begin()
        try:
            yield
        except BaseException:
            if run.is_replacement and not run.checkpoints.all():
                run.abandon()
            raise


@contextmanager
def _trained(recipe: Recipe, overwrite: bool) -> Iterator[tuple[Run, Progress]]:
    """Under a launcher the first rank writes the run's own files, and all ranks share the other work."""
    run = Run(recipe, overwrite)
    with joined(recipe.train), ExitStack() as held:
        with in_step():
            if is_first():
                held.enter_context(started(run))
                stages.prepare_clips(run)
        stages.write_negatives(run)
        yield run, stages.train_model(run)
        from_first(run.settle)
