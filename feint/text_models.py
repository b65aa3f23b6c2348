"""Loading the transformers models that write, judge and read captions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feint.device import announce, local_device, precision_name
from feint.errors import InputError
from feint.hub import model_folder

_HUB_KERNELS = "USE_HUB_KERNELS"


@contextmanager
def loading(name: str, what: str) -> Iterator[None]:
    """Turn a failure to load a model into a message that names it."""
    try:
        with plain_transformers():
            yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot load {name} as a {what}: {cause} Check the name or folder.") from error


@contextmanager
def plain_transformers() -> Iterator[None]:
    """Load with no progress bar, no warning about what feint checks itself, and no code from the hub.

    Left alone, transformers downloads kernels for a GPU's layers and runs them.
    """
    from transformers.utils import logging

    had_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    is_unset = _HUB_KERNELS not in os.environ
    os.environ.setdefault(_HUB_KERNELS, "0")
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
        if is_unset:
            del os.environ[_HUB_KERNELS]


def teacher_folder(name: str) -> Path:
    """A sentence-transformers model, whose own docs leave the owner out of their models' names."""
    is_short = "/" not in name and not Path(name).is_dir()
    return model_folder(f"sentence-transformers/{name}" if is_short else name, needs="modules.json")


def load_text_model(
    auto_class: str, name: str, what: str, half_on_gpu: bool = False, half_on_cpu: bool = False
) -> tuple[Any, Any]:
    """The tokenizer, and the model on this process's device. No layer is left random.

    Args:
        auto_class: The name of transformers' class for the task.
        half_on_gpu: Keep the precision of the weights' file there, as large chat models need.
        half_on_cpu: The same, for a model that memory might not hold in 32 bits.
    """
    folder = model_folder(name)
    import transformers

    dtype = "auto" if (half_on_gpu if local_device().type == "cuda" else half_on_cpu) else "float32"
    with loading(name, what):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model, report = getattr(transformers, auto_class).from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"it was not trained as one, and lacks {min(report['missing_keys'])}.")
    if half_on_gpu:  # it runs in its weights' own precision, and not under `inference`
        announce(f"Running {name}", precision_name(model.dtype))
    return tokenizer, model.to(local_device())
