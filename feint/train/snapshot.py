"""A run's tensors, written whole and by name, so that any strategy and count of ranks can take them up."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pytorch_lightning as lightning
import torch
from safetensors.torch import save
from torch import Tensor

from feint.distributed import in_step
from feint.errors import InputError
from feint.files import atomic
from feint.models.encoder import VideoTextEncoder
from feint.train.checkpoint.checkpoints import MOMENTS, WEIGHTS, Progress
from feint.train.optimizer import start_adamw
from feint.train.trainable import read_tensors, trained_tensors
from feint.train.zero import ZeroStrategy


@torch.no_grad()
def write_snapshot(
    trainer: lightning.Trainer, encoder: VideoTextEncoder, progress: Progress, checkpoint: Path
) -> None:
    """All ranks call this, and the first writes."""
    files = {file: _collected(trainer, encoder, moment) for moment, file in MOMENTS.items()}
    files[WEIGHTS] = _collected(trainer, encoder, None)
    with in_step():
        if not trainer.is_global_zero:
            return
        try:
            with atomic(checkpoint) as folder:
                folder.mkdir()
                checksums = {}
                for file, tensors in files.items():
                    (folder / file).write_bytes(content := save(tensors))
                    checksums[file] = hashlib.sha256(content).hexdigest()
                replace(progress, checksums=checksums).write(folder)
        except InputError as error:
            raise InputError(
                f"{error} Earlier checkpoints are intact: make room, and run the same command again."
            ) from error


@torch.no_grad()
def restore_moments(
    trainer: lightning.Trainer, encoder: VideoTextEncoder, checkpoint: Path, step: int
) -> None:
    """Before the first step there is nothing to read, and they start at zero."""
    strategy, optimizer, parameters = trainer.strategy, trainer.optimizers[0], trained_tensors(encoder)
    if isinstance(strategy, ZeroStrategy):
        strategy.start_moments(step)
    else:
        start_adamw(optimizer, parameters.values(), step)
    for moment, file in MOMENTS.items() if step else ():
        for name, value in read_tensors(checkpoint / file, parameters).items():
            if isinstance(strategy, ZeroStrategy):
                strategy.set_moment(parameters[name], moment, value)
            else:
                optimizer.state[parameters[name]][moment].copy_(value)


def _collected(
    trainer: lightning.Trainer, encoder: VideoTextEncoder, moment: str | None
) -> dict[str, Tensor]:
    """On the first rank's host; empty on the others."""
    tensors = {}
    for name, parameter in trained_tensors(encoder).items():
        if isinstance(trainer.strategy, ZeroStrategy):
            value = trainer.strategy.whole(parameter, moment)
        else:
            value = trainer.optimizers[0].state[parameter][moment] if moment else parameter
        if trainer.is_global_zero:
            tensors[name] = value.cpu().contiguous()
    return tensors
