"""What a report opens with: is the model better than it was, and did the negatives help?"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from feint.eval.figures import Figures
from feint.eval.verdict import AFTER, BEFORE, WITHOUT_NEGATIVES, Finding, cautions, comparison, findings

_BASELINES = (WITHOUT_NEGATIVES, "contrastive")

Sets = Mapping[str, Mapping[str, Figures]]
"""Figures by test set, then by model."""


@dataclass(frozen=True, kw_only=True)
class Training:
    """What a report says of the run behind its last model."""

    objective: str
    uses_negatives: bool
    clips: int
    steps: int
    frozen: bool
    """Whether the video backbone stayed as it was."""
    command: str
    """Runs the recipe again, once `--out` and any other options are added."""
    folder: str
    """The run's folder, quoted for a shell."""
    reuse: str = ""
    """Options with which another run takes over this one's clips and features."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """By reason, the clips that were not trained on."""

    def again(self, suffix: str, options: str) -> str:
        return f"{self.command} --out {self.folder}-{suffix} {options} {self.reuse}".rstrip()


class Verdict(NamedTuple):
    """One test set's answer to a question."""

    test_set: str
    word: str
    findings: list[Finding]
    cautions: list[str]


class Answer(NamedTuple):
    question: str
    verdicts: list[Verdict]
    note: str = ""
    command: str = ""


def answers(sets: Sets, training: Training | None) -> list[Answer]:
    return [_is_it_better(sets), _did_negatives_help(sets, training)]


def _is_it_better(sets: Sets) -> Answer:
    question = "Is the model better than the one I started with?"
    if not sets:
        return Answer(
            question, [], "No test set was given, so this report cannot say whether training worked."
        )
    *others, last = next(iter(sets.values()))
    if not (start := next((label for label in others if label not in _BASELINES), None)):
        verdicts = [
            Verdict(name, "", findings({last: models[last]}), list(cautions(models)))
            for name, models in sets.items()
        ]
        note = "" if others else "To compare it with the model that you started with, add --against MODEL."
        return Answer(f"What can “{last}” do?", verdicts, note)
    verdicts = [
        _verdict(name, comparison(models, start), list(cautions(models))) for name, models in sets.items()
    ]
    if (start, last) == (BEFORE, AFTER):
        return Answer(
            question, verdicts, "“before” is the model that you started with, and “after” the trained one."
        )
    return Answer(f"Is “{last}” better than “{start}”?", verdicts)


def _did_negatives_help(sets: Sets, training: Training | None) -> Answer:
    question = "Did the negatives help?"
    *others, _ = next(iter(sets.values()), [AFTER])
    if baseline := next((label for label in others if label in _BASELINES), None):
        verdicts = [_verdict(name, comparison(models, baseline), []) for name, models in sets.items()]
        note = f"“{baseline}” had the same training, on the true captions alone. Each model was trained once."
        return Answer(question, verdicts, note)
    if training and not training.uses_negatives:
        note = "This run used none. To see whether they help, train with them and compare:"
        suffix, objective = "negatives", "lbl"
    else:
        note = (
            "Not measured. Any finetuning may raise a score, so train the same way without them and compare:"
        )
        suffix, objective = "plain", "contrastive"
    if not training:
        command = "feint run RECIPE --out PLAIN --train.objective contrastive\nfeint compare PLAIN RUN"
        return Answer(question, [], note, command)
    train = training.again(suffix, f"--train.objective {objective}")
    return Answer(question, [], note, f"{train}\nfeint compare {training.folder}-{suffix} {training.folder}")


def _verdict(test_set: str, found: list[Finding], cautions: list[str]) -> Verdict:
    main, *others = found
    word = {"good": "Yes", "bad": "No"}.get(main.tone, "Not clearly")
    if main.topic in ("few videos", "overlap"):
        word = "Cannot tell"
    elif main.tone == "good" and any(other.tone == "bad" for other in others):
        word = "Yes, at a cost"
    return Verdict(test_set, word, found, cautions)
