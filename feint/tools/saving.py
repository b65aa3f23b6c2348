"""A tool's model folder: safetensors and JSON, with everything that prediction needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from feint.errors import InputError
from feint.files import read_json, write_json
from feint.models.initialisation import described_by
from feint.models.weights import read_weights, require_match
from feint.outputs import Kind, replacing

FORMAT = 1


def model_kind(tool: str) -> Kind:
    members = rf"({tool}|trees)\.json|(pooling|head|backbone|encoder)\.safetensors|encoder"
    return Kind(f"a model of `feint {tool}`", rb'"format": ', marker=f"{tool}.json", members=members)


@contextmanager
def writing(folder: Path, tool: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield a folder and a description to fill, which appear as `folder` only when whole."""
    with replacing(folder, model_kind(tool)) as temporary:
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
