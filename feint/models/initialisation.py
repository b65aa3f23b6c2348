"""How weights start: blank, for a file to fill, or random."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from feint.errors import InputError
from feint.models.towers import TwoTowers


def blank(
    build: Callable[[dict[str, Any]], TwoTowers], architecture: dict[str, Any], source: object
) -> TwoTowers:
    """A model whose tensors have shapes but no memory, so that loading neither draws nor copies."""
    with described_by(source), torch.device("meta"):
        return build(architecture)


@contextmanager
def described_by(source: object) -> Iterator[None]:
    """Blame the file for settings from which no model can be built."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{source} does not describe a whole model: it lacks {error}.") from error
    except (TypeError, ValueError, AttributeError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"{source} does not describe a model that feint can build: {error}.") from error


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """New weights must be the same on every rank and at every load, whatever the caller's generator holds."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@torch.no_grad()
def randomise(module: nn.Module) -> None:
    """Draw weights that keep activations near unit size, with residual branches starting small."""
    for name, parameter in module.named_parameters():
        owner, _, kind = name.rpartition(".")
        if kind.endswith("bias") or kind == "balance":
            parameter.zero_()
        elif parameter.ndim == 1 and (kind == "weight" or kind.startswith("gain")):
            parameter.fill_(1)
        elif kind.endswith("weight"):
            gain = 0.5 if owner.endswith((".out", ".down")) else 1
            parameter.normal_(std=gain * parameter[0].numel() ** -0.5)
        else:  # tables and learned tokens
            parameter.normal_(std=0.3)
