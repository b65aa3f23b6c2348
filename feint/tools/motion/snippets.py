"""Short runs of frames from each clip, with their flow, cached and served as batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feint.config.motion import FlowMethod
from feint.data.features import FeatureCache
from feint.data.flow import mirror_flow, visible_flow
from feint.data.transforms import Preprocessing, as_tensor
from feint.records import Clip
from feint.tools.inputs import fill_cache

FIELDS = 10
"""Flow fields in a snippet, which so has eleven frames."""
MAX_ZOOM = 1.3
MAX_STRETCH = 1.1
MAX_SHIFT = 0.08
MAX_FLOW_GAIN = 1.3
"""People differ in how briskly they move, so training scales flow up and down by as much as this."""


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How clips become snippets. It travels with the weights."""

    size: int
    fps: float
    snippets: int
    flow: FlowMethod | None

    def spans(self, path: Path, seconds: float) -> list[Clip]:
        """Evenly spaced stretches. A clip that is too short for one is slowed down to fill it."""
        length = min(seconds, (FIELDS + 1) / self.fps)
        count = min(self.snippets, 1 + math.floor(5 * (seconds - length) / length + 0.5))
        # Starts on the sampling grid, so that a video of the same rate repeats and skips no frame.
        starts = np.unique(np.floor(np.linspace(0, seconds - length, count) * self.fps + 1e-6)) / self.fps
        return [Clip(path.name, start, start + length) for start in starts]


class Snippets:
    """For each clip, uint8 (11, 3, S, S) `frames` and (10, 2, S, S) `flow` of each of its snippets."""

    def __init__(self, sampling: Sampling, folder: Path) -> None:
        self.sampling = sampling
        self.cache = FeatureCache(folder, asdict(sampling))
        self._keys: dict[Path, str] = {}

    def fill(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Compute what is missing, and return a message for each video that cannot be read."""
        keys, problems = fill_cache(
            self.cache, paths, self.sampling.spans, (FIELDS + 1, self.sampling.size), self._entry
        )
        self._keys |= keys
        return problems

    def _entry(self, snippets: Iterator[np.ndarray]) -> dict[str, Tensor]:
        fields: dict[bytes, Tensor] = {}
        inputs = [self._inputs(frames, fields) for frames in snippets]
        entry = {f"{kind}{n}": value for n, one in enumerate(inputs) for kind, value in one.items()}
        return entry | {"count": torch.tensor(len(inputs))}

    def _inputs(self, decoded: np.ndarray, fields: dict[bytes, Tensor]) -> dict[str, Tensor]:
        """`fields` remembers the flow of each pair of frames, since a short clip's snippets overlap."""
        frames = Preprocessing(size=self.sampling.size, fit="squash").resize(as_tensor(decoded))
        if self.sampling.flow is None:
            return {"frames": frames}
        pictures = frames.permute(0, 2, 3, 1).contiguous().numpy()
        pairs = [pictures[start : start + 2] for start in range(FIELDS)]
        for pair in pairs:
            if pair.tobytes() not in fields:
                fields[pair.tobytes()] = visible_flow(pair, self.sampling.flow).half()
        return {"frames": frames, "flow": torch.cat([fields[pair.tobytes()] for pair in pairs])}

    def read(self, path: Path, kind: str, position: float | None = None) -> Tensor:
        """A clip's snippets as floats: all of them, or the one at `position`, from 0 up to 1."""
        key = self._keys[path]
        count = int(self.cache.get(key, ["count"])["count"])
        numbers = range(count) if position is None else [int(position * count)]
        return torch.stack(list(self.cache.get(key, [f"{kind}{n}" for n in numbers]).values())).float()

    def batches(
        self, classes: Sequence[Sequence[Path]], kind: str, size: int, mirror: bool, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless, class-balanced batches of jittered snippets, and their class numbers."""
        random = np.random.default_rng(seed)
        queue: list[int] = []
        while True:
            while len(queue) < size:
                queue += random.permutation(len(classes)).tolist()
            labels, queue = queue[:size], queue[size:]
            paths = [classes[label][int(random.integers(len(classes[label])))] for label in labels]
            crops = [_jittered(self.read(path, kind, random.random())[0], kind, random) for path in paths]
            views = [mirrored(crop, kind) if mirror and random.random() < 0.5 else crop for crop in crops]
            yield torch.stack(views), torch.tensor(labels)


def mirrored(snippets: Tensor, kind: str) -> Tensor:
    return mirror_flow(snippets) if kind == "flow" else snippets.flip(-1)


def _jittered(snippet: Tensor, kind: str, random: np.random.Generator) -> Tensor:
    """Zoomed and shifted. It zooms out too, since cropping alone never shows a smaller person."""
    across, down = MAX_ZOOM ** random.uniform(-1, 1) * MAX_STRETCH ** random.uniform(-1, 1, 2)
    right, lower = 2 * MAX_SHIFT * random.uniform(-1, 1, 2)
    placing = torch.tensor([[[across, 0, right], [0, down, lower]]], dtype=snippet.dtype)
    stack = snippet.flatten(0, 1)[None]
    grid = functional.affine_grid(placing, list(stack.shape), align_corners=False)
    moved = functional.grid_sample(
        stack, grid, padding_mode="reflection" if kind == "frames" else "zeros", align_corners=False
    )
    gain = (
        MAX_FLOW_GAIN ** random.uniform(-1, 1) / placing[0].diagonal()[:, None, None] if kind == "flow" else 1
    )
    return moved.view_as(snippet) * gain
