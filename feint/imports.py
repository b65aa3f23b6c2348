"""Imports decided at run time: optional extras, and classes that users name."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from feint.errors import InputError


def require_extra(module: str, extra: str) -> None:
    """Stop with the install command unless `module`, which comes with `extra`, is installed."""
    if find_spec(module) is None:
        raise InputError(f'{module} is not installed. In the feint checkout, run: pip install ".[{extra}]"')


def import_named(path: str) -> Any:
    """The object at an import path, written `package.module.Name` or `package.module:Name`."""
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {path}: {error}. Install it, or add it to PYTHONPATH.") from error
