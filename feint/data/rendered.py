"""Small clips of one shape doing one thing, whose captions and questions are known to be right.

Colour, shape, ground and wall tell thousands of scenes apart without the action, so they are
the shortcut that contrastive training takes. A rise is a fall played backwards, as is growing to
shrinking: only the order of frames tells those apart.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from feint.data.video.writer import FRAMES_PER_SECOND, write_video
from feint.files import write_text

COLOURS = {
    "red": (235, 30, 30),
    "green": (30, 225, 50),
    "blue": (40, 90, 255),
    "yellow": (250, 240, 40),
    "orange": (255, 140, 10),
    "pink": (255, 150, 200),
    "purple": (170, 40, 235),
    "white": (255, 255, 255),
    "cyan": (40, 240, 240),
}
GROUNDS = {
    "grass": (50, 115, 50),
    "sand": (170, 150, 105),
    "water": (35, 80, 130),
    "road": (85, 85, 85),
    "mud": (100, 65, 35),
    "ice": (140, 170, 185),
    "carpet": (120, 45, 75),
    "moss": (115, 125, 40),
}
SHAPES = ("ball", "square", "triangle", "ring", "cross")
ACTIONS = ("rises", "falls", "grows", "shrinks", "blinks", "sways")

_OVERSAMPLING = 3


@dataclass(frozen=True)
class Scene:
    colour: str
    shape: str
    action: str
    ground: str
    seed: int
    """Decides the position and size."""
    wall: str | None = None
    """The colour of a strip down the left edge, if there is one."""

    @property
    def caption(self) -> str:
        place = f"over the {self.ground}" + (f" by the {self.wall} wall" if self.wall else "")
        return f"the {self.colour} {self.shape} {self.action} {place}"

    @property
    def counterfactuals(self) -> list[str]:
        return [replace(self, action=action).caption for action in ACTIONS if action != self.action]

    def frames(self, count: int, size: int) -> np.ndarray:
        """uint8 (count, size, size, 3)."""
        x, y, radius = np.random.default_rng(self.seed).uniform((0.4, 0.42, 0.17), (0.6, 0.58, 0.21))
        pictures = []
        for progress in (np.arange(count) + 0.5) / count:
            swing = 1 - 2 * progress if self.action in ("rises", "shrinks") else 2 * progress - 1
            centre_x = x + 0.28 * math.sin(4 * math.pi * progress) * (self.action == "sways")
            centre_y = y + 0.32 * swing * (self.action in ("rises", "falls"))
            reach = radius * (1 + 0.7 * swing * (self.action in ("grows", "shrinks")))
            picture = Image.new("RGB", (size * _OVERSAMPLING,) * 2, GROUNDS[self.ground])
            if self.wall:
                picture.paste(COLOURS[self.wall], (0, 0, picture.width // 10, picture.height))
            if self.action != "blinks" or int(4 * progress) % 2 == 0:
                self._draw(picture, *(picture.width * value for value in (centre_x, centre_y, reach)))
            pictures.append(np.asarray(picture.reduce(_OVERSAMPLING)))
        return np.stack(pictures)

    def _draw(self, picture: Image.Image, x: float, y: float, reach: float) -> None:
        draw, colour = ImageDraw.Draw(picture), COLOURS[self.colour]
        box = (x - reach, y - reach, x + reach, y + reach)
        match self.shape:
            case "ball":
                draw.ellipse(box, colour)
            case "square":
                draw.rectangle(box, colour)
            case "triangle":
                draw.regular_polygon((x, y, 1.2 * reach), 3, fill=colour)
            case "ring":
                draw.ellipse(box, outline=colour, width=round(0.4 * reach))
            case "cross":
                draw.line((x - reach, y, x + reach, y), colour, round(0.6 * reach))
                draw.line((x, y - reach, x, y + reach), colour, round(0.6 * reach))


def random_scenes(count: int, seed: int, walls: bool = False) -> list[Scene]:
    """Scenes in which the actions take turns and all else is drawn independently of them."""
    random = np.random.default_rng(seed)

    def pick(options: Iterable[str]) -> str:
        return str(random.choice(list(options)))

    return [
        Scene(
            pick(COLOURS),
            pick(SHAPES),
            ACTIONS[n % len(ACTIONS)],
            pick(GROUNDS),
            int(random.integers(1 << 62)),
            pick(COLOURS) if walls else None,
        )
        for n in range(count)
    ]


def write_scenes(
    annotations: Path, videos: Path, scenes: Sequence[Scene], size: int = 32, questions: bool = False
) -> None:
    """Render the scenes into `videos`, and list them in the JSON Lines file `annotations`."""
    lines = []
    for number, scene in enumerate(scenes):
        name = f"{annotations.stem}-{number:05d}.mp4"
        write_video(videos / name, scene.frames(2 * FRAMES_PER_SECOND, size))
        question = {"counterfactual": scene.counterfactuals} if questions else {}
        lines.append(json.dumps({"video": name, "caption": scene.caption, **question}) + "\n")
    write_text(annotations, "".join(lines))
