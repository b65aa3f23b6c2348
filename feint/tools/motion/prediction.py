"""The class of each of some videos."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from more_itertools import chunked

from feint.records import Unreadable
from feint.tools.motion.model import MotionModel
from feint.tools.motion.snippets import Snippets

VIDEOS_AT_ONCE = 64


class Prediction(NamedTuple):
    label: str
    confidence: float


def predict(model: MotionModel, paths: Sequence[Path]) -> Iterator[Prediction | Unreadable]:
    """For each video, in order, its class or the reason it has none."""
    for some in chunked(paths, VIDEOS_AT_ONCE):
        with TemporaryDirectory(prefix="feint-motion-") as folder:
            snippets = Snippets(model.design.sampling, Path(folder))
            problems = snippets.fill(some)
            for path in some:
                if path in problems:
                    yield Unreadable(problems[path])
                else:
                    (probabilities,) = model.fuser(model.logits(snippets, [path]))
                    yield Prediction(model.design.classes[probabilities.argmax()], float(probabilities.max()))
