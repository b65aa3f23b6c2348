"""Comparisons of drawn people whose answers are plain, which a model must get right before it may judge."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from more_itertools import chunked
from PIL import Image, ImageDraw

from feint.files import digest
from feint.fingerprints import model_digest
from feint.hub import model_folder
from feint.journal import Journal
from feint.progress import track
from feint.tools.diff.asking import Shown, ask
from feint.tools.diff.vision_chat import VisionChat

ACTION = "a person exercising"
MAX_MISSES = 1
SIDE = 384


class Pose(NamedTuple):
    """Directions in degrees from straight down; a limb's are those of its upper and its lower half."""

    back: int = 180
    arm: tuple[int, int] = (14, 8)
    leg: tuple[int, int] = (3, 0)
    from_the_side: bool = False


# A pose, another, and statements that are truer of the first and of the second. Asking both catches
# a model that merely prefers one picture.
COMPARISONS = [
    (Pose(arm=(155, 170)), Pose(), "the hands are higher", "the arms hang lower"),
    (Pose(leg=(32, 30)), Pose(), "the feet are wider apart", "the legs are closer together"),
    (
        Pose(back=90, arm=(0, 0), from_the_side=True),
        Pose(from_the_side=True),
        "the person leans further forward",
        "the back is more upright",
    ),
    (
        Pose(back=155, arm=(90, 90), leg=(88, -25), from_the_side=True),
        Pose(arm=(90, 90), from_the_side=True),
        "the knees are more bent",
        "the hips are higher above the floor",
    ),
    (Pose(arm=(90, 180)), Pose(arm=(90, 90)), "the elbows are more bent", "the arms are straighter"),
]


def unfitness(chat: VisionChat) -> str:
    """Why the model's answers would be noise, or nothing if it passes. It is asked only once."""
    if chat.settings.endpoint:
        return _examine(chat)  # its replies are cached
    key = digest([model_digest(model_folder(chat.model)), COMPARISONS, MAX_MISSES])
    verdicts = Journal(chat.journal.folder / "verdicts")  # apart, since the client reads its own as replies
    verdicts.refresh()
    if key not in verdicts.entries:
        verdicts.save(key, _examine(chat))
    return verdicts.entries[key]


def _examine(chat: VisionChat) -> str:
    misses = []
    for pair in track(chunked(questions(), 2), "Checking the model", len(COMPARISONS), "pairs of poses"):
        for (statement, *_), opinion in zip(pair, ask(chat, ACTION, pair, forced=False), strict=True):
            if opinion.prediction(forced=False) != "a":
                misses.append(f'"{statement}"' + f" ({opinion.problem})" * bool(opinion.problem))
        if len(misses) > MAX_MISSES:
            return f"{chat.model} failed the built-in comparisons {' and '.join(misses)}"
    return ""


def questions() -> Iterator[tuple[str, Shown, Shown]]:
    """Each statement, the picture that it is truer of, and the other."""
    for *poses, of_first, of_second in COMPARISONS:
        first, second = (Shown([0], [0.0], [draw(pose)]) for pose in poses)
        yield from ((of_first, first, second), (of_second, second, first))


def draw(pose: Pose) -> np.ndarray:
    """A person in a red shirt and blue trousers, who faces the viewer or the right."""
    picture = Image.new("RGB", (SIDE, SIDE), (235, 238, 240))
    pen, floor, skin = ImageDraw.Draw(picture), 355, (222, 170, 130)
    pen.rectangle((0, floor, SIDE, SIDE), (170, 140, 105))

    def limb(start: complex, degrees: float, length: int, width: int, colour: Any) -> complex:
        end = start + length * 1j * np.exp(-1j * np.radians(degrees))
        pen.line([(start.real, start.imag), (end.real, end.imag)], colour, width)
        for joint in (start, end):
            pen.circle((joint.real, joint.imag), width / 2 - 1, colour)
        return end

    hip = complex(SIDE / 2 - 30 * pose.from_the_side, floor - 8 - 68 * np.cos(np.radians(pose.leg)).sum())
    sides, breadth = ([1], 0) if pose.from_the_side else ([1, -1], 1)
    for side in sides:
        knee = limb(hip + 11 * side * breadth, side * pose.leg[0], 68, 25, (40, 70, 140))
        ankle = limb(knee, side * pose.leg[1], 68, 19, (40, 70, 140))
        limb(ankle, side * 90, 22 - 12 * breadth, 16, "black")
    neck = limb(hip, pose.back, 77, 38 + 10 * breadth, "firebrick")
    head = neck + 42j * np.exp(-1j * np.radians(pose.back))
    limb(head - 5j, 0, 0, 40, (70, 45, 25))
    limb(head + 3 * (1 - breadth), 0, 4, 35, skin)
    for side in sides:
        limb(head + side * (12 - 5 * breadth), 0, 0, 6, "black")
        elbow = limb(neck + 24 * side * breadth - 4j, side * pose.arm[0], 50, 17, skin)
        limb(limb(elbow, side * pose.arm[1], 46, 14, skin), side * pose.arm[1], 6, 18, skin)
    return np.array(picture)
