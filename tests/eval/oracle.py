"""A model whose skills are known, so that each control has a known answer."""

from dataclasses import replace

import torch
from torch import nn

from feint.data.rendered import ACTIONS, COLOURS, GROUNDS, SHAPES, random_scenes
from feint.data.transforms import Preprocessing
from feint.models.encoder import Tokens, VideoTextEncoder
from feint.progress import note

MOVES = ACTIONS[:4]  # rises, falls, grows, shrinks
WORDS = ["", *MOVES, *GROUNDS, *COLOURS, *SHAPES]


def scenes(count):
    return [replace(scene, action=MOVES[n % 4]) for n, scene in enumerate(random_scenes(count, seed=0))]


def question(scene):
    false = [replace(scene, action=move).caption for move in MOVES if move != scene.action]
    return {"caption": scene.caption, "counterfactual": false}


def tokenize(texts):
    """The first eight words, without their case; unknown ones are 0."""
    rows = [
        [WORDS.index(word) if word in WORDS else 0 for word in text.lower().split()[:8]] for text in texts
    ]
    return Tokens.from_rows([row or [0] for row in rows])


class Oracle(VideoTextEncoder):
    """Reads the ground from a corner, and the action from how the shape moves or grows over time."""

    sees_motion = 1.0
    favourite = 0.0
    """How much it likes "rises" whatever the video shows."""

    def __init__(self):
        super().__init__(Preprocessing(frames=8, size=32, mean=(0.0,) * 3, std=(1.0,) * 3), tokenize)
        self.video, self.text = nn.Identity(), nn.Identity()
        self.clips_seen = 0

    def video_top(self, frames):
        self.clips_seen += len(frames)
        corner = frames[..., :1, :1]
        shape = ((frames - corner).abs().amax(dim=2) > 0.15).float()  # (B, T, H, W)
        area = shape.sum(dim=(2, 3)).clamp(min=1)
        height = (shape.sum(dim=3) * torch.arange(32)).sum(dim=2) / area
        fall, growth = (values.diff(dim=1).sum(dim=1) for values in (height / 16, area.log() / 2))
        palette = torch.tensor(list(GROUNDS.values())) / 255
        ground = torch.cdist(corner[:, 0].flatten(1), palette).argmin(dim=1)
        moves = self.sees_motion * torch.stack([-fall, fall, growth, -growth], dim=1)
        moves[:, 0] += self.favourite
        return nn.functional.pad(
            torch.cat([moves, torch.eye(len(GROUNDS))[ground]], dim=1), (0, 1), value=0.1
        )

    def text_top(self, features, tokens):
        counts = nn.functional.one_hot(tokens.ids, len(WORDS)).sum(dim=1).float()
        return nn.functional.pad(counts[:, 1 : 1 + len(MOVES) + len(GROUNDS)], (0, 1), value=0.1)


class Blind(Oracle):
    sees_motion = 0.0


class Biased(Blind):
    favourite = 1.0


class Broken(Oracle):
    sees_motion = float("nan")


class Counting(Oracle):
    """Says on stderr how many clips it is given, so that a test can see what each rank did."""

    def embed_orders(self, frames, orders):
        note("clip " * len(frames))
        return super().embed_orders(frames, orders)
