"""Building transformers' models strictly, and without running code that comes with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import CONFIG_MAPPING, AutoConfig, AutoModel
from transformers.initialization import no_init_weights

from feint.errors import InputError
from feint.models.weights import read_folder_weights, refuse_mismatch
from feint.text_models import plain_transformers


def blank_model(config: Any) -> Any:
    """A model whose weights are still to be loaded."""
    with no_init_weights():
        model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
    model.tie_weights()
    return model


def transformers_config(settings: dict[str, Any], source: Path) -> Any:
    if settings["model_type"] not in CONFIG_MAPPING:
        raise InputError(
            f"{source} is a {settings['model_type']} model, which transformers lacks, and feint runs no "
            "code that comes with a model. Wrap it in an encoder of your own: see docs/models.md."
        )
    return AutoConfig.for_model(**_without_code(settings))


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """These keys can name classes, or kernels on the hub, for transformers to import."""
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in ("auto_map", "quantization_config") and "_implementation" not in key
    }


def transformers_model(folder: Path, config: Any, whole: bool) -> Any:
    """Strictly, except that a text model may lack its pooler and carry task heads unless `whole`."""
    with _readable(folder), plain_transformers():
        model, found = AutoModel.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    refuse_mismatch(
        folder,
        sorted(name for name in found["missing_keys"] if whole or not name.startswith("pooler.")),
        sorted(found["unexpected_keys"]) if whole else [],
        sorted(f"{name} is {tuple(got)} and not {tuple(due)}" for name, got, due in found["mismatched_keys"]),
    )
    return model


@contextmanager
def _readable(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        read_folder_weights(folder)  # names the file, if one is missing or cut off
        raise InputError(f"transformers cannot load {folder}: {error}") from error
