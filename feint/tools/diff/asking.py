"""Putting one statement to the vision-language model, in both orders."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from feint.data.pictures import data_url
from feint.llm import Reply
from feint.tools.diff.vision_chat import Parts, VisionChat

Prediction = Literal["a", "b", "c"]

MIN_LEAN = 0.05
"""How far from one half the mean probability must lie, to be a clear difference."""
MIN_ANSWER_PROBABILITY = 0.5
"""A local model that would rather say something other than A or B has given no answer."""

_ANSWER = re.compile(r"(?:.*\banswer(?: is|\W*:)\W*|\W*)(?:video\W*)?\b([abc])\W*", re.DOTALL)


class Shown(NamedTuple):
    """The frames of one video that a statement is judged on."""

    numbers: list[int]
    seconds: list[float]
    pictures: list[np.ndarray]


@dataclass(frozen=True)
class Opinion:
    """The probability that the statement is truer of video A, with A shown first and with B shown first."""

    orders: tuple[float, float] | None
    problem: str = ""
    """Why there are no probabilities."""
    replies: tuple[str, ...] = ()

    def prediction(self, forced: bool) -> Prediction | None:
        """With `forced`, as benchmarks want, any lean decides, and a dead heat goes by the first order."""
        if self.orders is None:
            return None
        # Rounded, so that swapping the videos gives exactly the opposite.
        first, second = (round(probability - 0.5, 9) for probability in self.orders)
        lean = (first + second) / 2
        if forced:
            lean = lean or first
        elif abs(lean) < MIN_LEAN or (self.replies and first != second):
            return "c"
        return "a" if lean > 0 else "b" if lean < 0 else "c"


def read_answer(reply: str) -> str | None:
    """The letter that a reply ends by giving as its answer. Anything else, such as "a or b", is none."""
    found = _ANSWER.fullmatch(reply.lower()[-200:])
    return found[1] if found else None


def ask(
    chat: VisionChat, action: str, questions: Sequence[tuple[str, Shown, Shown]], forced: bool
) -> list[Opinion]:
    """For each statement and the frames of A and of B, the model's opinion."""
    if not chat.settings.endpoint:
        return [_ask_local_model(chat, action, *question) for question in questions]
    choices = "a or b" if forced else "a, b, or c if they are alike or you cannot tell"
    closing = f"Explain briefly. Then end with a line of the form 'Answer: x', where x is {choices}."
    conversations = [
        [{"role": "user", "content": [_content(part) for part in _parts(action, statement, *pair, closing)]}]
        for statement, a, b in questions
        for pair in ((a, b), (b, a))
    ]
    replies = chat.complete(conversations)
    return [_from_replies(pair) for pair in zip(replies[::2], replies[1::2], strict=True)]


def _parts(
    action: str, statement: str, first: Shown, second: Shown, closing: str, tile: bool = False
) -> Parts:
    parts: list[str | np.ndarray] = []
    for name, shown in (("A", first), ("B", second)):
        spacing = (shown.seconds[-1] - shown.seconds[0]) / max(1, len(shown.seconds) - 1)
        parts.append(f"Video {name}" + (f", frames {spacing:.2f} seconds apart:" if spacing else ":"))
        parts += [_tiled(shown.pictures)] if tile else shown.pictures
    return [*parts, f"Both videos show: {action}. In which video is this more true: {statement}? {closing}"]


def _content(part: str | np.ndarray) -> dict[str, object]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _from_replies(replies: tuple[Reply, Reply]) -> Opinion:
    texts = tuple(reply.text for reply in replies)
    first, second = map(read_answer, texts)
    if first is None or second is None:
        return Opinion(None, replies[0].problem or replies[1].problem or "the reply names no answer", texts)
    of_first = {"a": 1.0, "b": 0.0, "c": 0.5}
    return Opinion((of_first[first], 1 - of_first[second]), replies=texts)


def _ask_local_model(chat: VisionChat, action: str, statement: str, a: Shown, b: Shown) -> Opinion:
    of_first = []
    for pair in ((a, b), (b, a)):
        # A picture costs a local model seconds, so each video's frames go into one.
        parts = _parts(chat.plain(action), chat.plain(statement), *pair, "Answer with A or B.", tile=True)
        first, second = chat.next_word_probabilities(parts, "Answer: Video", ("A", "B"))
        if math.isnan(first + second) or first + second < MIN_ANSWER_PROBABILITY:
            return Opinion(None, "the model would say neither A nor B")
        of_first.append(first / (first + second))
    return Opinion((of_first[0], 1 - of_first[1]))


def _tiled(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Pictures of one size in a nearly square grid, in reading order."""
    columns = math.ceil(math.sqrt(len(pictures)))
    cells = [*pictures, *[np.zeros_like(pictures[0])] * (-len(pictures) % columns)]
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
