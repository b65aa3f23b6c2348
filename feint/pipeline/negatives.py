"""What a run says of its negatives: before it trains, and in its report."""

from typing import TYPE_CHECKING

from feint.data.shards.dataset import Dataset
from feint.negatives.overview import Overview, describe_coverage, overview
from feint.pipeline.run import Run
from feint.progress import note
from feint.train.checkpoint.checkpoints import Progress
from feint.train.checkpoint.resume import corpus_of

if TYPE_CHECKING:
    from feint.eval.report.panels import Panel


def review_negatives(run: Run, progress: Progress | None) -> None:
    """Show what is about to be learnt from, and stop if it is too little. A run that has begun goes on."""
    # A corpus that was written by other means has no counts to judge by.
    if (found := _overview(run, progress)) and found.counts:
        note(f"Negatives: {found}")
        if not progress:
            found.require_enough(run.recipe.train.objective)


def negatives_panels(run: Run, progress: Progress) -> list["Panel"]:
    from feint.eval.report.panels import Panel

    if not (found := _overview(run, progress)):
        return []
    rows = [(caption, negative.text, negative.kind) for caption, negative in found.examples]
    lead = f"The corpus has {describe_coverage(found.counts)}. These examples are drawn at random."
    return [Panel("Negatives", lead, found.facts, ["Caption", "Negative", "Kind"], rows)]


def _overview(run: Run, progress: Progress | None) -> Overview | None:
    corpus, dataset = corpus_of(run.recipe, progress), Dataset(run.recipe.dataset)
    return overview(dataset, corpus) if corpus and corpus in dataset.corpora else None
