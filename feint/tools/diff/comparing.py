"""The whole comparison of two performances."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from feint.config.diff import DEFAULT_MODEL, DiffConfig
from feint.device import local_device
from feint.errors import InputError
from feint.files import text_hash
from feint.hub import is_cached, model_folder
from feint.llm import ChatClient
from feint.models.encoder import VideoTextEncoder
from feint.models.io.loading import load
from feint.progress import note
from feint.tools.diff import localising, measures, planning
from feint.tools.diff.asking import Opinion, Prediction, Shown, ask
from feint.tools.diff.footage import Footage
from feint.tools.diff.known_answers import unfitness
from feint.tools.diff.planning import Stage
from feint.tools.diff.reading import Reader
from feint.tools.diff.vision_chat import VisionChat
from feint.tools.diff.wording import Claim, is_about_motion, names_a_phase

MEASURED_PROPOSALS = ("the movement is faster", "the action takes longer", "the range of motion is larger")
MAX_LOCAL_REPLY_TOKENS = 256
NOT_JUDGED = "not judged"
BETTER_MODEL = "Name a stronger vision-language model with --model, and its server with --chat.endpoint."

Pair = tuple[Footage, Footage]
Span = tuple[float, float]


@dataclass(frozen=True)
class Statement:
    text: str
    of_motion: bool | None = None
    """Whether it takes several frames to judge; guessed from the words if unset."""
    frames: tuple[Sequence[int], Sequence[int]] | None = None
    """The frames of A and of B to judge it on, in place of those the localiser would choose."""


@dataclass(frozen=True)
class Difference:
    description: str
    prediction: Prediction | None
    """None if the model gave no valid answer, or was not fit to be asked."""
    shown: tuple[Shown, Shown]
    evidence: Mapping[str, Any]

    def as_json(self) -> dict[str, Any]:
        a, b = self.shown
        frames = {"frames": {"a": a.numbers, "b": b.numbers}, "seconds": {"a": a.seconds, "b": b.seconds}}
        return {"description": self.description, "prediction": self.prediction, **self.evidence, **frames}


@dataclass
class Comparison:
    action: str
    pair: Pair
    differences: list[Difference] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    spans: list[list[tuple[int, int]]] = field(default_factory=list)
    """For each video and stage, the first and last of its sampled frames."""

    def as_json(self) -> dict[str, Any]:
        return {
            "action": self.action,
            "videos": {name: str(footage.path) for name, footage in zip("ab", self.pair, strict=True)},
            "differences": [difference.as_json() for difference in self.differences],
            "stages": [{"name": stage.name, "captions": list(stage.captions)} for stage in self.stages],
        }


class Comparer:
    """Compares pairs of videos. Each model is loaded when it is first needed, and then kept.

    Args:
        forced: For benchmarks: choose a or b even where the difference is slight, and ask any model.
    """

    def __init__(self, settings: DiffConfig, forced: bool = False) -> None:
        self.settings, self.forced = settings, forced
        chat = settings.chat
        if not chat.endpoint:  # a small model that starts repeating itself goes on to the limit
            chat = replace(chat, max_reply_tokens=min(chat.max_reply_tokens, MAX_LOCAL_REPLY_TOKENS))
        self.judge = VisionChat(settings.model, chat, settings.cache)
        self.planner = ChatClient(settings.planner, chat, settings.cache) if settings.planner else self.judge
        self.read = Reader(settings.reader)
        self._plans: dict[str, list[Stage]] = {}

    def propose(self, action: str, count: int) -> list[Statement]:
        """The model's proposals, made up to `count` with those that can always be measured."""
        proposals = planning.propose(self.planner, action, count) if self._can_plan else []
        if not proposals:
            cause = f"{self.planner.model} proposed no usable difference" if self._can_plan else self._absence
            note(f"{cause}, so only what can be measured is compared. {BETTER_MODEL}")
        texts = dict.fromkeys([*proposals, *MEASURED_PROPOSALS * self.settings.measure])
        return [Statement(text) for text in texts][:count]

    def compare(self, a: Footage, b: Footage, action: str, statements: Sequence[Statement]) -> Comparison:
        comparison = Comparison(action, (a, b))
        answers: dict[int, Difference] = {}
        for number, statement in enumerate(statements):
            if reading := self.settings.measure and self.read(statement.text):
                answers[number] = self._measured(comparison, statement.text, reading)
        asked = {number: statement for number, statement in enumerate(statements) if number not in answers}
        if asked and self._unfitness:
            answers |= {number: self._not_judged(comparison, one.text) for number, one in asked.items()}
        elif asked:
            answers |= zip(asked, self._judged(comparison, list(asked.values())), strict=True)
        comparison.differences = [answers[number] for number in range(len(statements))]
        return comparison

    def _measured(self, comparison: Comparison, text: str, reading: Claim) -> Difference:
        spans, stage = self._scope(comparison, text)
        motions = [
            footage.motion.between(*span) for footage, span in zip(comparison.pair, spans, strict=True)
        ]
        first, second = (motion.values()[reading.quantity] for motion in motions)
        if stage and reading.quantity == "duration":
            first, second = (end - start for start, end in spans)
        lean = np.sign(first - second) if self.forced else measures.compare(reading.quantity, first, second)
        predictions: dict[float, Prediction] = {1: "a", -1: "b", 0: "c"}
        evidence = {
            "method": "measured",
            "quantity": reading.quantity,
            "claims": "more" if reading.sign > 0 else "less",
            "values": {"a": round(first, 4), "b": round(second, 4)},
            "unit": measures.unit(reading.quantity),
            "stages": [stage] if stage else [],
        }
        a, b = (
            _show(footage, [footage.frame_at(second) for second in motion.landmarks()])
            for footage, motion in zip(comparison.pair, motions, strict=True)
        )
        return Difference(text, predictions[lean * reading.sign], (a, b), evidence)

    def _scope(self, comparison: Comparison, text: str) -> tuple[list[Span], str]:
        """When to measure each video: in the one stage that the statement names, or else throughout."""
        if self.settings.localiser == "viterbi" and names_a_phase(text) and self._can_plan:
            for number, stage in enumerate(self._stages(comparison)):
                name = re.sub(r"^the | (phase|stage)$", "", stage.name)
                if names_a_phase(text, name):
                    return [
                        self._seconds(f, spans[number]) for f, spans in self._located(comparison)
                    ], stage.name
        return [(0.0, float(footage.seconds[-1])) for footage in comparison.pair], ""

    def _not_judged(self, comparison: Comparison, text: str) -> Difference:
        """With a few frames of each video, for the user's own eyes."""
        a, b = (
            _show(footage, footage.sample(math.inf, localising.MOTION_FRAMES)) for footage in comparison.pair
        )
        if comparison.pair[0].path.samefile(comparison.pair[1].path):
            return Difference(text, "c", (a, b), {"method": "identical", "stages": []})
        evidence = {"method": NOT_JUDGED, "problem": f"{self._unfitness}. {BETTER_MODEL}", "stages": []}
        return Difference(text, None, (a, b), evidence)

    def _judged(self, comparison: Comparison, statements: list[Statement]) -> list[Difference]:
        links = self._links(comparison, statements)
        questions = []
        for statement, linked in zip(statements, links, strict=True):
            a, b = (
                _show(comparison.pair[side], self._choose(comparison, side, statement, linked))
                for side in (0, 1)
            )
            questions.append((statement.text, a, b))
        # Equal frames differ in nothing, whatever a model would say of them.
        differing = [n for n, (_, a, b) in enumerate(questions) if not _are_equal(a, b)]
        asked = ask(self.judge, comparison.action, [questions[n] for n in differing], self.forced)
        opinions = dict(zip(differing, asked, strict=True))
        differences = []
        for number, (text, a, b) in enumerate(questions):
            opinion = opinions.get(number, Opinion((0.5, 0.5)))
            evidence = {
                "method": "model" if number in opinions else "identical",
                "probability_of_a": opinion.orders and [round(value, 4) for value in opinion.orders],
                "replies": list(opinion.replies),
                "stages": [comparison.stages[stage].name for stage in links[number]],
                **({"problem": opinion.problem} if opinion.problem else {}),
            }
            differences.append(Difference(text, opinion.prediction(self.forced), (a, b), evidence))
        return differences

    def _links(self, comparison: Comparison, statements: list[Statement]) -> list[list[int]]:
        texts = [statement.text for statement in statements if not statement.frames]
        if not texts or self.settings.localiser in ("random", "whole"):
            return [[] for _ in statements]
        links = iter(planning.link(self.planner, comparison.action, self._stages(comparison), texts))
        return [[] if statement.frames else next(links) for statement in statements]

    def _choose(
        self, comparison: Comparison, side: int, statement: Statement, linked: list[int]
    ) -> Sequence[int]:
        footage = comparison.pair[side]
        sampled = self._sampled(footage)
        if statement.frames or self.settings.localiser == "whole":
            return statement.frames[side] if statement.frames else sampled
        if linked:
            spans = [self._located(comparison)[side][1][stage] for stage in linked]
        else:  # seeded by nothing that swapping the videos changes
            spot = int(
                np.random.default_rng([text_hash(statement.text), len(footage.kept)]).integers(len(sampled))
            )
            spans = [(spot, spot)]
        of_motion = is_about_motion(statement.text) if statement.of_motion is None else statement.of_motion
        picked = localising.pick_frames(spans, of_motion, len(sampled), len(sampled) / footage.seconds[-1])
        return [sampled[index] for index in picked]

    def _stages(self, comparison: Comparison) -> list[Stage]:
        if (action := comparison.action) not in self._plans:
            if not (stages := planning.split_into_stages(self.planner, action)):
                note(f"{self.planner.model} gave no usable stages, so they are start, middle and end.")
            self._plans[action] = stages or planning.generic_stages(action)
        comparison.stages = self._plans[action]
        return comparison.stages

    def _located(self, comparison: Comparison) -> list[tuple[Footage, list[tuple[int, int]]]]:
        for footage in comparison.pair[len(comparison.spans) :]:
            scores = localising.stage_scores(self._scorer, footage, self._sampled(footage), comparison.stages)
            comparison.spans.append(localising.stage_spans(scores, self.settings.localiser == "viterbi"))
        return list(zip(comparison.pair, comparison.spans, strict=True))

    def _sampled(self, footage: Footage) -> list[int]:
        return footage.sample(self.settings.fps, self.settings.max_frames)

    def _seconds(self, footage: Footage, span: tuple[int, int]) -> Span:
        step = footage.seconds[-1] / len(self._sampled(footage))
        return float(span[0] * step), float((span[1] + 1) * step)

    @cached_property
    def _absence(self) -> str:
        """Why the default model cannot be had. The user did not name it, so that is not an error."""
        if self.forced or self.settings.chat.endpoint or self.settings.model != DEFAULT_MODEL:
            return ""
        if not is_cached(DEFAULT_MODEL):
            note(f"Fetching {DEFAULT_MODEL}, about 9 GB. To use another model, stop and pass --model.")
        try:
            model_folder(DEFAULT_MODEL)
        except InputError:
            return f"The default model, {DEFAULT_MODEL}, is not on this machine and could not be fetched"
        return ""

    @cached_property
    def _unfitness(self) -> str:
        return "" if self.forced else self._absence or unfitness(self.judge)

    @property
    def _can_plan(self) -> bool:
        return self.planner is not self.judge or not self._absence

    @cached_property
    def _scorer(self) -> VideoTextEncoder:
        return load(self.settings.scorer).to(local_device())


def _show(footage: Footage, numbers: Sequence[int]) -> Shown:
    distinct = sorted(set(numbers))
    return Shown(distinct, footage.seconds[distinct].round(3).tolist(), list(footage.frames(distinct)))


def _are_equal(a: Shown, b: Shown) -> bool:
    return a.seconds == b.seconds and np.array_equal(a.pictures, b.pictures)


def compare_videos(
    pair: Pair, action: str, texts: Sequence[str], count: int, settings: DiffConfig
) -> Comparison:
    """Answer these statements or, if there are none, up to `count` proposed ones."""
    comparer = Comparer(settings)
    statements = [Statement(text) for text in texts] or comparer.propose(action, count)
    comparison = comparer.compare(*pair, action, statements)
    if not any(one.prediction or one.evidence["method"] == NOT_JUDGED for one in comparison.differences):
        cause = comparison.differences[0].evidence["problem"] if statements else "it proposed nothing"
        raise InputError(f"{settings.model} gave no valid answer: {cause}. {BETTER_MODEL}")
    return comparison
