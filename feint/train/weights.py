"""The weights that training changes: choosing them, and putting saved ones back in the model."""

import math
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from feint.config.fields import build
from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.models.loading import load
from feint.train.checkpoints import WEIGHTS, Checkpoints, Progress

MAX_LOG_SCALE = math.log(100)


def make_trainable(encoder: VideoTextEncoder, settings: TrainConfig) -> VideoTextEncoder:
    """Turn the starting model into the one that takes the first step."""
    if settings.frames:
        encoder.set_frames(settings.frames)
    encoder.freeze(settings.video_layers, settings.text_layers)
    encoder.checkpoint_activations(settings.checkpoint_activations)
    if settings.patch_dropout and not encoder.drops_patches:
        raise InputError(
            "train.patch_dropout needs a model that attends across frames: ViCLIP or InternVideo2."
        )
    encoder.patch_dropout = settings.patch_dropout
    if settings.logit_scale:
        encoder.log_scale.data.fill_(math.log(settings.logit_scale))
    return encoder


def trained_tensors(encoder: VideoTextEncoder) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in encoder.named_parameters() if parameter.requires_grad}


@torch.no_grad()
def load_trained(encoder: VideoTextEncoder, checkpoint: Path) -> None:
    """Strictly: the file holds exactly the tensors that the model trains."""
    path, wanted = checkpoint / WEIGHTS, trained_tensors(encoder)
    try:
        saved = load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is missing or damaged: {error}.") from error
    wrong = [
        name
        for name in wanted | saved
        if name not in saved or name not in wanted or saved[name].shape != wanted[name].shape
    ]
    if wrong:
        raise InputError(
            f"{path} does not fit the model. Missing, unexpected or misshapen: {', '.join(wrong[:10])}."
        )
    for name, parameter in wanted.items():
        parameter.copy_(saved[name])


@torch.no_grad()
def trained_model(checkpoint: Path, trust: bool = False) -> VideoTextEncoder:
    """The model as it was at a checkpoint, on the CPU, in eval mode."""
    start = Checkpoints.around(checkpoint).start
    if not start.is_dir():
        raise InputError(
            f"{checkpoint} holds only the trained weights. The rest belong in {start}, which is missing."
        )
    settings = build(TrainConfig, Progress.read(checkpoint).recipe["train"])
    encoder = make_trainable(load(start, trust=trust), settings)
    load_trained(encoder, checkpoint)
    encoder.log_scale.clamp_(max=MAX_LOG_SCALE)
    return encoder.eval()
