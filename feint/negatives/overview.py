"""What a run says of its negatives before it trains on them."""

import random
from collections import Counter
from typing import NamedTuple

from feint.data.shards.dataset import Dataset
from feint.errors import InputError
from feint.progress import printable
from feint.records import Negative

EXAMPLES = 5
CLIPS_SEARCHED = 1000
MIN_COVERAGE = 0.1
_CHAT = "A chat model finds actions that the parser does not: see negatives.generator."
ADVICE = {
    "no verb": f"Captions must say what is done, such as 'opens the door'. {_CHAT}",
    "not English": "The generators read English only. Translate the captions.",
    "too long": "Shorten the captions to what is done in the clip.",
    "beyond the token limit": "The model stops reading before the action. Put the action first.",
    "cut-off reply": "Raise negatives.chat.max_reply_tokens.",
    "chatty reply": "The chat model does not follow the prompt. Choose a larger one.",
}


class Overview(NamedTuple):
    counts: dict[str, int]
    examples: list[tuple[str, Negative]]
    """Captions, each with one of its negatives."""

    @property
    def coverage(self) -> float:
        return self.counts.get("captions with negatives", 0) / max(self.counts.get("captions", 0), 1)

    @property
    def facts(self) -> dict[str, str]:
        causes = {"By kind": by_cause(self.counts, "kind"), "Without any": by_cause(self.counts, "skipped")}
        listed = {
            name: ", ".join(f"{n:,} {cause}" for cause, n in each.items()) for name, each in causes.items()
        }
        return {name: text for name, text in listed.items() if text}

    def __str__(self) -> str:
        lines = [describe_coverage(self.counts), *(f"  {name}: {text}" for name, text in self.facts.items())]
        for caption, negative in self.examples:
            lines += [f"  {printable(caption)}", f"    ✗ {printable(negative.text)}  ({negative.kind})"]
        return "\n".join(lines)

    def require_enough(self, objective: str) -> None:
        if self.coverage >= MIN_COVERAGE:
            return
        cause = next(iter(by_cause(self.counts, "skipped")), "no captions")
        raise InputError(
            f"The objective {objective} learns from negatives, but only {self.coverage:.1%} of the captions "
            f"have any; the commonest cause is: {cause}. {ADVICE.get(cause, _CHAT)} "
            "`feint negatives ANNOTATIONS --preview 20` shows what is made, "
            "and --train.objective contrastive trains without negatives."
        )


def by_cause(counts: dict[str, int], outcome: str) -> dict[str, int]:
    """The counts under one heading, such as `skipped` or `kind`, the commonest first."""
    prefix = f"{outcome}: "
    return {key.removeprefix(prefix): n for key, n in Counter(counts).most_common() if key.startswith(prefix)}


def describe_coverage(counts: dict[str, int]) -> str:
    covered, captions = counts.get("captions with negatives", 0), counts.get("captions", 0)
    share = covered / max(captions, 1)
    return f"{counts.get('negatives', 0):,} negatives for {covered:,} of {captions:,} captions ({share:.1%})"


def overview(dataset: Dataset, corpus: str) -> Overview:
    """The examples are a seeded draw, not the best."""
    draws, examples = random.Random(0), dict[str, Negative]()
    for number in draws.sample(range(len(dataset)), min(len(dataset), CLIPS_SEARCHED)):
        pairs = zip(dataset.sample(number).captions, dataset.negatives(number, corpus), strict=True)
        if covered := [(caption, draws.choice(listed)) for caption, listed in pairs if listed]:
            examples.update([draws.choice(covered)])
        if len(examples) == EXAMPLES:
            break
    return Overview(dataset.corpora[corpus]["counts"], list(examples.items()))
