"""Finding each stage in a video, and the frames on which a statement is judged."""

from collections.abc import Sequence

import numpy as np
import torch
from more_itertools import chunked

from feint.device import inference
from feint.models.encoder import VideoTextEncoder
from feint.tools.diff.footage import Footage
from feint.tools.diff.planning import Stage
from feint.tools.viterbi import best_path

MIN_PROBABILITY = 1e-5
MOTION_FRAMES = 3
MOTION_SPACING_SECONDS = 0.35


@inference("Finding stages", "never")  # neighbouring frames differ by little
def stage_scores(
    model: VideoTextEncoder, footage: Footage, numbers: list[int], stages: Sequence[Stage]
) -> np.ndarray:
    """(stages, frames): the mean cosine of each frame with a stage's captions."""
    texts = torch.stack([model.encode_text(stage.captions).mean(0) for stage in stages])
    stills = (frame[None] for frame in footage.frames(numbers, model.preprocessing.size))
    batches = (model.preprocessing.prepare(batch, model.device) for batch in chunked(stills, 8))
    return (texts @ torch.cat([model.encode_frames(batch) for batch in batches]).T).cpu().numpy()


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """Each stage's scores scaled over time to between 0 and 1, as logarithms."""
    spread = np.maximum(np.ptp(scores, axis=1, keepdims=True), 1e-12)
    return np.log(np.maximum((scores - scores.min(1, keepdims=True)) / spread, MIN_PROBABILITY))


def ordered_viterbi(logs: np.ndarray) -> np.ndarray:
    """Each frame's stage on the likeliest path that visits every stage in order. Needs stages <= frames."""
    count, evidence = len(logs), logs[::-1].T.copy()  # last stage first, so that it wins ties
    evidence[0, :-1] = evidence[-1, 1:] = -np.inf
    return count - 1 - best_path(evidence, np.where(np.eye(count) + np.eye(count, k=-1), 0, -np.inf))


def stage_spans(scores: np.ndarray, ordered: bool = True) -> list[tuple[int, int]]:
    """Each stage's first and last frame; without order, its one best frame."""
    if not ordered:
        return [(int(best), int(best)) for best in scores.argmax(1)]
    repeats = -(-len(scores) // scores.shape[1])  # stages share frames where there are too few
    path = ordered_viterbi(log_probabilities(scores).repeat(repeats, axis=1))
    members = [np.flatnonzero(path == stage) // repeats for stage in range(len(scores))]
    return [(int(frames[0]), int(frames[-1])) for frames in members]


def pick_frames(spans: Sequence[tuple[int, int]], of_motion: bool, total: int, fps: float) -> list[int]:
    """The middle of the first span or, for motion, three distinct frames centred on all of them."""
    if not of_motion:
        return [sum(spans[0]) // 2]
    count = min(MOTION_FRAMES, total)
    spacing = max(1, min(round(MOTION_SPACING_SECONDS * fps), (total - 1) // 2))
    centre = (min(first for first, _ in spans) + max(last for _, last in spans)) // 2
    first = max(0, min(centre - spacing, total - 1 - spacing * (count - 1)))
    return [first + spacing * step for step in range(count)]
