"""What to do next, from what a report found. The most useful step comes first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from feint.eval.figures import Figure, Figures, look_up
from feint.eval.groups import MIN_ACTION_VIDEOS
from feint.eval.report.answers import Answer, Sets, Training
from feint.eval.report.charts import Curve
from feint.eval.verdict import MIN_VIDEOS, main_task
from feint.progress import counted

WANTED_MARGIN = 5
"""Points. A test set that cannot show a change of this size is called small."""
FEW_CLIPS = 1000
FEW_STEPS = 100
SOLVED = 90
"""Percent. Above this, a score leaves too little to gain for costly advice."""
NAMED_ACTIONS = 3
_ACTIONS = [
    ("classification", "by_class", "accuracy", "clips"),
    ("rcad", "verbs", "r1", "questions"),
    ("sensitivity", "verbs", "r1", "questions"),
]


class NextStep(NamedTuple):
    title: str
    text: str
    command: str = ""


class Action(NamedTuple):
    """A verb or a class, with each model's R@1 on the questions about it."""

    name: str
    questions: int
    scores: dict[str, Figure]


def weakest_first(models: Mapping[str, Figures]) -> list[Action]:
    """By the last model's score: on classes, else on the questions, else against swapped actions."""
    *_, last = models
    task, group, score, count = next((keys for keys in _ACTIONS if keys[0] in models[last]), _ACTIONS[-1])
    actions = [
        Action(
            name,
            own[count],
            {label: found for label in models if (found := look_up(models[label], task, group, name, score))},
        )
        for name, own in models[last].get(task, {}).get(group, {}).items()
        if own[count] >= MIN_ACTION_VIDEOS
    ]
    return sorted(actions, key=lambda action: (action.scores[last].value, -action.questions))


def next_steps(
    sets: Sets, answers: Sequence[Answer], training: Training | None, validation: Curve
) -> list[NextStep]:
    """`validation` is the last model's validation score over the steps of its training."""
    verdicts = [verdict for answer in answers for verdict in answer.verdicts]
    topics = {finding.topic for verdict in verdicts for finding in verdict.findings}
    unsettled = {v.test_set for v in verdicts if v.findings[0].tone == "unclear"}
    steps = [*_decision(sets, answers, training), *_testing(sets, topics, unsettled, training)]
    steps += _repairs(topics, training)
    steps += _more_clips(sets, training)
    if training:
        steps += _more_training(sets, training, validation)
    return steps or [
        NextStep("Nothing here calls for a change.", "Test again when your clips or captions change.")
    ]


def _decision(sets: Sets, answers: Sequence[Answer], training: Training | None) -> Iterator[NextStep]:
    better, helped = ({verdict.findings[0].topic for verdict in answer.verdicts} for answer in answers)
    words = {verdict.word for verdict in answers[0].verdicts}
    if "loss" in better:
        yield NextStep("Keep the earlier model for now.", "It tells these actions apart better.")
    elif training and "loss" in helped:
        text = (
            "On these clips the negatives did harm. Read their examples below: they may be true of the clip."
        )
        yield NextStep(
            "Train without negatives.", text, training.again("plain", "--train.objective contrastive")
        )
    elif training and "Yes" in words and words <= {"Yes", "Not clearly"} and not _only_validation(sets):
        text = "It is clearly better on these clips, and clearly worse at nothing that was measured."
        yield NextStep(
            "Use the model.", text, f"feint classify {training.folder}/model VIDEOS --labels actions.txt"
        )


def _testing(
    sets: Sets, topics: set[str], unsettled: set[str], training: Training | None
) -> Iterator[NextStep]:
    last = {name: [*models.values()][-1] for name, models in sets.items()}
    add_set = f"{training.command} --data.test.NAME" if training else "feint eval MODEL"
    if "overlap" in topics or _only_validation(sets):
        text = "Only videos that played no part in training show what the model does on new ones."
        yield NextStep("Test on other videos.", text, f"{add_set} test.csv")
    if not any("rcad" in own for own in last.values()):
        yield NextStep(
            "Write test questions.",
            "Retrieval can be solved from objects alone. Whether the model tells actions apart shows only "
            "when a true caption meets false ones that differ in the action.",
            f"feint review test.csv --videos VIDEOS\n{add_set} test.questions.jsonl",
        )
    elif "wording" in topics:
        yield NextStep(
            "Write questions that the wording cannot answer.",
            "Make each caption true of one clip and false of another, such as “opens” and “closes”.",
            "feint review test.csv --videos VIDEOS",
        )
    for name, own in last.items():
        if own["protocol"].get("chose_checkpoint"):  # no test set, which the first step has said
            continue
        videos, task = own["protocol"]["videos"], main_task(own)
        figure = look_up(own, "difference", task, "r1") or look_up(own, task, "r1")
        assert figure
        margin = (figure.high - figure.low) / 2
        if videos < MIN_VIDEOS or (margin > WANTED_MARGIN and name in unsettled):
            needed = max(2 * MIN_VIDEOS, int(float(f"{videos * (margin / WANTED_MARGIN) ** 2:.1g}")))
            yield NextStep(
                f"Add videos to the test set “{name}”.",
                f"With {counted(videos, 'video')}, a difference under about {margin:.0f} points is lost in "
                f"noise. To see one of {WANTED_MARGIN} points takes roughly {needed:,}.",
            )


def _repairs(topics: set[str], training: Training | None) -> Iterator[NextStep]:
    if "retrieval loss" in topics and training:
        yield NextStep(
            "Win back retrieval.",
            "Mix the trained weights with the starting ones, and score the mix.",
            f"feint export {training.folder} --blend 0.5 --out {training.folder}-blend",
        )
    if "paraphrases" in topics:
        text = "The model has learned to distrust other wordings. Give each training clip several captions."
        yield NextStep("Train on paraphrases.", text)


def _more_clips(sets: Sets, training: Training | None) -> Iterator[NextStep]:
    weak: dict[str, str] = {}
    for models in sets.values():
        *_, last = models
        for action in weakest_first(models)[:NAMED_ACTIONS]:
            if (score := action.scores[last].value) < SOLVED:
                weak.setdefault(action.name, f"{action.name} ({score:.0f}% of {action.questions:,} right)")
    said = [f"The weakest actions are {', '.join(weak.values())}."] * (len(weak) > 1)
    said += [f"The weakest action is {only}." for only in weak.values() if len(weak) == 1]
    if training and training.clips < FEW_CLIPS and not _is_solved(sets):
        said.append(f"The model learned from only {counted(training.clips, 'clip')}.")
    if said:
        said.append("Include opposite actions in the same scene, so that only the action differs.")
        yield NextStep("Train on more clips.", " ".join(said))


def _more_training(sets: Sets, training: Training, validation: Curve) -> Iterator[NextStep]:
    if _is_solved(sets):
        return
    scores = [score for _, score in validation]
    rising = len(scores) > 2 and scores[-1] > max(scores[:-1])
    if rising or training.steps < FEW_STEPS:
        why = "The validation score was still rising at the end." if rising else "The run was very short."
        steps = max(2 * training.steps, 2 * FEW_STEPS)
        yield NextStep(
            "Train longer.",
            f"{why} It took {counted(training.steps, 'step')}.",
            training.again("longer", f"--train.max_steps {steps}"),
        )
    if training.frozen and training.clips >= FEW_CLIPS:
        yield NextStep(
            "Use a GPU.",
            "The video backbone was frozen. With this many clips, try training its top layers.",
            training.again("deeper", "--train.video_layers 4"),
        )
    elif training.frozen:
        text = "The video backbone was frozen. A GPU could train it, but few clips invite overfitting."
        yield NextStep("A GPU can wait.", text)


def _only_validation(sets: Sets) -> bool:
    return all(own["protocol"].get("chose_checkpoint") for models in sets.values() for own in models.values())


def _is_solved(sets: Sets) -> bool:
    last = [[*models.values()][-1] for models in sets.values()]
    return bool(last) and all(own[main_task(own)]["r1"] >= SOLVED for own in last)
