"""Official-format weights and inputs, rebuilt from a golden file's seeds."""

import json
import zlib

import numpy as np
import torch


class Golden:
    def __init__(self, shared, name):
        self.facts = json.loads((shared / "goldens" / f"{name}.json").read_text())
        seed = self.facts["seed"]
        self.weights = {
            name: self._draw(zlib.crc32(name.encode()) ^ seed, *recipe)
            for name, recipe in self.facts["tensors"].items()
        }
        self.frames = self._draw(seed, self.facts["video_shape_btchw"], 0, 1)

    @staticmethod
    def _draw(seed, shape, mean, std):
        return torch.tensor(
            mean + std * np.random.RandomState(seed).standard_normal(shape), dtype=torch.float32
        )

    def write(self, path, weights=None, **extra):
        weights, key = weights or self.weights, self.facts["checkpoint_key"]
        torch.save({key: weights, **extra} if key else weights, path)
        return path

    @torch.no_grad()
    def error(self, model):
        """The largest distance from upstream's embeddings, relative to their length."""
        ours = torch.cat(
            [model.embed_frames(self.frames), model.embed_tokens(model.tokenize(self.facts["captions"]))]
        )
        theirs = torch.tensor(self.facts["video_embeddings"] + self.facts["text_embeddings"])
        return ((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max().item()
