"""The class of each of some videos."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from more_itertools import chunked

from feint.errors import InputError
from feint.tools.inputs import list_inputs
from feint.tools.motion.model import load
from feint.tools.motion.snippets import Snippets

VIDEOS_AT_ONCE = 64


def predict(folder: Path, sources: Sequence[Path]) -> Iterator[tuple[Path, str, float]]:
    """Each readable video with its class and confidence. Any others are named in an error at the end."""
    paths = [
        path for source in sources for path in (list_inputs(source, False) if source.is_dir() else [source])
    ]
    model, problems = load(folder), dict[Path, str]()
    for some in chunked(paths, VIDEOS_AT_ONCE):
        with TemporaryDirectory(prefix="feint-motion-") as scratch:
            snippets = Snippets(model.design.sampling, Path(scratch))
            problems |= snippets.fill(some)
            for path in (path for path in some if path not in problems):
                (probabilities,) = model.fuser(model.logits(snippets, [path]))
                yield path, model.design.classes[probabilities.argmax()], float(probabilities.max())
    if problems:
        raise InputError(
            "\n".join([f"{len(problems)} of {len(paths)} videos have no class.", *problems.values()])
        )
