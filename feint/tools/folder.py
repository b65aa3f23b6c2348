"""A tool's model folder: safetensors and JSON, with everything that prediction needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from feint.errors import InputError
from feint.files import atomic, read_json, refuse_replacing, write_json
from feint.models.initialisation import described_by
from feint.models.weights import read_weights, require_match

FORMAT = 1


def check_destination(folder: Path, tool: str, overwrite: bool) -> None:
    """Before training, so that its result has somewhere to go."""
    refuse_replacing(folder, overwrite, f"{tool}.json", f"a model of `feint {tool}`")
    folder.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def writing(folder: Path, tool: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield a folder and a description to fill, which appear as `folder` only when whole."""
    with atomic(folder.resolve()) as temporary:
        temporary.mkdir()
        description: dict[str, Any] = {"format": FORMAT}
        yield temporary, description
        write_json(temporary / f"{tool}.json", description)


@contextmanager
def reading(folder: Path, tool: str) -> Iterator[dict[str, Any]]:
    """Yield the description. Whatever it lacks or gets wrong is blamed on its file."""
    if not (path := folder / f"{tool}.json").is_file():
        raise InputError(f"{folder} has no {path.name}. Name a folder that `feint {tool} train` wrote.")
    with described_by(path):
        description = read_json(path)
        if description["format"] != FORMAT:
            raise InputError(
                f"{folder} has format {description['format']}, and this feint reads {FORMAT}. Upgrade it."
            )
        yield description


def load_weights(module: nn.Module, path: Path) -> None:
    weights = read_weights(path)
    require_match({name: tensor.shape for name, tensor in module.state_dict().items()}, weights, path)
    module.load_state_dict(weights)
    module.eval()
