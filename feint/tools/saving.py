"""A tool's model folder: TOOL.json beside safetensors files, with everything that prediction needs."""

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
# Known by their weights, so that one whose description is damaged can still be replaced.
_FILES = {
    "segment": ("pooling", rb'"head\.attention\.', r"trees\.json|encoder(\.safetensors)?"),
    "temporal": ("head", rb'"whitening"', r"encoder\.safetensors"),
    "motion": ("model", rb'"(rgb|single-frame|early|late|slow)\.body\.', r"(config|metrics)\.json"),
}
MODELS = {
    tool: Kind(f"a model of `feint {tool}`", tensor, marker=file, members=f"{tool}.json|{file}|{others}")
    for tool, (weights, tensor, others) in _FILES.items()
    for file in [f"{weights}.safetensors"]
}


@contextmanager
def writing(folder: Path, tool: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield a folder to fill and its description, which appear as `folder` only when whole."""
    with replacing(folder, MODELS[tool]) as temporary:
        description: dict[str, Any] = {"format": FORMAT}
        yield temporary, description
        write_json(temporary / f"{tool}.json", description)


@contextmanager
def reading(folder: Path, tool: str) -> Iterator[dict[str, Any]]:
    """Yield the description. Whatever it lacks or gets wrong is blamed on its file."""
    path = folder / f"{tool}.json"
    if tool == "motion" and not path.exists() and MODELS[tool].recognises(folder):
        path = folder / "config.json"  # as feint 0.1 named it, with the format's number under `version`
    if not path.is_file():
        raise InputError(f"{folder} has no {tool}.json. Name a folder that `feint {tool} train` wrote.")
    with described_by(path):
        description = read_json(path)
        if (found := description.get("version", description["format"])) != FORMAT:
            raise InputError(f"{folder} has format {found}, and this feint reads {FORMAT}. Upgrade it.")
        yield description


def load_weights(module: nn.Module, path: Path) -> None:
    weights = read_weights(path)
    require_match({name: tensor.shape for name, tensor in module.state_dict().items()}, weights, path)
    module.load_state_dict(weights)
    module.eval()
