"""A Lightning trainer that prints and writes nothing of its own."""

import logging
import warnings
from typing import Any

import pytorch_lightning as lightning


def quiet_trainer(**options: Any) -> lightning.Trainer:
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=library)
    silent = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(**{"logger": False, "use_distributed_sampler": False, **silent, **options})
