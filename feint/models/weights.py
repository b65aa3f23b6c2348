"""Tensors from files that anyone may have written, and the check that they are the ones expected."""

import pickle
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from feint.errors import InputError
from feint.files import read_json

Weights = dict[str, Tensor]

NAMES_SHOWN = 6
_NESTING_KEYS = ("state_dict", "module", "model")


def read_weights(path: Path) -> Weights:
    """The tensors of a safetensors or `torch.save` file, without running any pickled code."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy or download the model again.")
    try:
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except Exception as error:  # damaged bytes can raise anything
        cause = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise InputError(
            f"{path} is cut off or is not a checkpoint: its {path.stat().st_size:,} bytes hold no complete "
            f"list of tensors ({cause}). Copy or download it again."
        ) from error
    for key in _NESTING_KEYS:
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    items = content.items() if isinstance(content, dict) else ()
    # DistributedDataParallel puts `module.` before every name.
    weights = {str(name).removeprefix("module."): value for name, value in items if isinstance(value, Tensor)}
    if not weights:
        raise InputError(f"{path} holds no tensors, at its top or under {', '.join(_NESTING_KEYS)}.")
    return weights


def read_folder_weights(folder: Path) -> Weights:
    """The tensors of a transformers folder, whole or in shards."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).exists():
            return read_weights(folder / name)
        if (index := folder / f"{name}.index.json").exists():
            shards = sorted({Path(shard).name for shard in read_json(index)["weight_map"].values()})
            return {key: value for shard in shards for key, value in read_weights(folder / shard).items()}
    raise InputError(f"{folder} lacks model.safetensors. Copy or download the model again.")


def require_match(expected: Mapping[str, Sequence[int]], weights: Weights, source: object) -> None:
    """Stop unless `weights` has exactly the expected names and shapes."""
    misshapen = [
        f"{name} is {tuple(weights[name].shape)} and not {tuple(shape)}"
        for name, shape in expected.items()
        if name in weights and tuple(weights[name].shape) != tuple(shape)
    ]
    missing = [name for name in expected if name not in weights]
    refuse_mismatch(source, missing, [name for name in weights if name not in expected], misshapen)


def refuse_mismatch(
    source: object, missing: Sequence[str], unexpected: Sequence[str], misshapen: Sequence[str]
) -> None:
    kinds = {"Missing": missing, "Unexpected": unexpected, "Misshapen": misshapen}
    problems = [
        f"{kind} tensors ({len(names)}): {', '.join(names[:NAMES_SHOWN])}"
        + (", and more." if len(names) > NAMES_SHOWN else ".")
        for kind, names in kinds.items()
        if names
    ]
    if problems:
        raise InputError(
            f"{source} does not hold a whole model. {' '.join(problems)} "
            "Check that it is the right file, and fetch it again."
        )


class _Inert(dict):
    """Stands in for every class and function that a pickle names: accepts anything, does nothing."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def _ignore(self, *arguments: Any, **keywords: Any) -> None:
        pass

    __setstate__ = __call__ = append = extend = add = _ignore


class _TensorsOnly(pickle.Unpickler):
    """Imports nothing. Each answer is a new object, since a pickle can set attributes on it."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *_: torch._utils._rebuild_tensor(
                storage, offset, size, stride
            )
        if module == "torch._utils" and name in ("_rebuild_parameter", "_rebuild_parameter_with_state"):
            return lambda tensor, *_: tensor
        return type("Inert", (_Inert,), {})


def _unpickle(path: Path) -> Any:
    """torch's own `weights_only` refuses a whole file for one foreign object; this skips the object."""
    with path.open("rb") as file:
        zipped = file.read(4) == b"PK\x03\x04"
    # torch.load would hand these two formats to code that bypasses the unpickler.
    if zipped:
        with zipfile.ZipFile(path) as archive:
            if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("it is a TorchScript program")
    elif tarfile.is_tarfile(path):
        raise ValueError("it is a tar archive")
    restricted = SimpleNamespace(
        __name__=__name__,
        Unpickler=_TensorsOnly,
        load=lambda file, **options: _TensorsOnly(file, **options).load(),
    )
    return torch.load(path, "cpu", restricted, weights_only=False, mmap=zipped)
