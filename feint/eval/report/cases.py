"""Single questions worth looking at: the worst failures, and those that the last model fixed."""

import base64
import io
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from feint.eval.results import SetResult
from feint.records import Question, Unreadable

SHOWN = 6
THUMBNAIL_FRAMES = 12
THUMBNAIL_SIZE = 168
FRAME_MILLISECONDS = 220

Words = list[tuple[str, bool]]
"""A caption's runs of words, each with whether the caption beside it lacks it."""


class Case(NamedTuple):
    clip: str
    thumbnail: str
    """An animated image as a data URL; empty if the clip can no longer be read."""
    true: Words
    rival: Words
    margins: dict[str, float]
    """By model label, the true caption's cosine less that of the best counterfactual."""


def find_cases(result: SetResult) -> dict[str, list[Case]]:
    """The last model's `failures` and, against the first, its `fixes`; each from different clips."""
    if not result.questions:
        return {}
    ends = np.cumsum([1 + len(question.counterfactuals) for question in result.questions])
    scores = {label: np.split(flat, ends[:-1]) for label, flat in result.candidate_scores.items()}
    margins = {label: np.array([row[0] - row[1:].max() for row in rows]) for label, rows in scores.items()}
    first, last = next(iter(scores)), list(scores)[-1]
    before, after = margins[first], margins[last]
    number_of = {sample.clip: number for number, sample in enumerate(result.clips.samples)}

    def cases(order: np.ndarray, wanted: np.ndarray, fooled: str) -> list[Case]:
        chosen = list(islice(_one_per_clip(result.questions, order[wanted[order]]), SHOWN))
        numbers = [number_of[result.questions[index].clip] for index in chosen]
        found = []
        for index, frames in zip(
            chosen, result.clips.frames(numbers, THUMBNAIL_FRAMES, THUMBNAIL_SIZE), strict=True
        ):
            question = result.questions[index]
            rival = question.counterfactuals[scores[fooled][index][1:].argmax()]
            words = _marked(question.caption, rival), _marked(rival, question.caption)
            own = {label: float(values[index]) for label, values in margins.items()}
            found.append(Case(str(question.clip), _animation(frames), *words, own))
        return found

    return {
        "failures": cases(np.argsort(after), after <= 0, last),
        "fixes": cases(np.argsort(before - after), (before <= 0) & (after > 0), first),
    }


def _one_per_clip(questions: list[Question], indices: Iterable[int]) -> Iterator[int]:
    seen = set()
    for index in indices:
        if questions[index].clip not in seen:
            seen.add(questions[index].clip)
            yield index


def _marked(text: str, other: str) -> Words:
    words = text.split()
    blocks = SequenceMatcher(None, words, other.split()).get_matching_blocks()
    shared = {at for block in blocks for at in range(block.a, block.a + block.size)}
    runs = groupby(range(len(words)), key=lambda at: at not in shared)
    return [(" ".join(words[at] for at in run), changed) for changed, run in runs]


def _animation(frames: np.ndarray | Unreadable) -> str:
    if isinstance(frames, Unreadable):
        return ""
    first, *rest = pictures = [Image.fromarray(frame) for frame in frames]
    for picture in pictures:
        picture.thumbnail((2 * THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    # The pause at the end shows where the loop starts, without which a rise looks like a fall.
    durations = [FRAME_MILLISECONDS] * len(rest) + [4 * FRAME_MILLISECONDS]
    file = io.BytesIO()
    first.save(
        file, "WEBP", save_all=True, append_images=rest, duration=durations, loop=0, quality=65, method=2
    )
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
