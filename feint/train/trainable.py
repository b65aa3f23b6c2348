"""The weights that training changes: choosing them, and putting saved ones back in the model."""

import math
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from feint.config.fields import build
from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.files import file_digest
from feint.models.copies import sharing_copy
from feint.models.encoder import VideoTextEncoder
from feint.models.image_tower import use_change_head
from feint.models.io.loading import load
from feint.train.adapters import add_adapters, merge_adapters
from feint.train.checkpoint.checkpoints import WEIGHTS, Checkpoints, Progress
from feint.train.optimizer import whole_shape

MAX_LOG_SCALE = math.log(100)


def as_configured(encoder: VideoTextEncoder, settings: TrainConfig) -> VideoTextEncoder:
    """Give a loaded model the head, frames and precision that it is to be trained with, in place."""
    if settings.temporal_head == "change":
        use_change_head(encoder)
    if settings.frames:
        encoder.set_frames(settings.frames)
    own = encoder.preprocessing
    encoder.preprocessing = replace(
        own, sampling=settings.sampling or own.sampling, fit=settings.fit or own.fit
    )
    if settings.bf16_weights and not encoder.bf16:
        encoder.round_to_bf16()
    return encoder


def make_trainable(encoder: VideoTextEncoder, settings: TrainConfig) -> VideoTextEncoder:
    """Turn the starting model into the one that takes the first step."""
    as_configured(encoder, settings).freeze(settings.video_layers, settings.text_layers)
    encoder.checkpoint_activations(settings.checkpoint_activations is True)
    if settings.patch_dropout and not encoder.drops_patches:
        raise InputError(
            "train.patch_dropout needs a model that attends across frames: ViCLIP or InternVideo2."
        )
    encoder.patch_dropout = settings.patch_dropout
    if settings.lora_rank:
        add_adapters(encoder, settings.lora_rank, settings.seed)
    for parameter in trained_tensors(encoder).values():
        parameter.data = parameter.data.clone()  # they may be those of a `sharing_copy`
    if settings.logit_scale:
        encoder.log_scale.data.fill_(math.log(settings.logit_scale))
    return encoder


def trained_tensors(encoder: VideoTextEncoder) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in encoder.named_parameters() if parameter.requires_grad}


def read_tensors(path: Path, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    """Strictly: the file holds one tensor for each of the parameters, and no others."""
    try:
        saved = load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is missing or damaged: {error}.") from error
    found = {name: value.shape for name, value in saved.items()}
    wanted = {name: whole_shape(parameter) for name, parameter in parameters.items()}
    if wrong := [name for name in wanted | found if wanted.get(name) != found.get(name)]:
        names = ", ".join(wrong[:10])
        raise InputError(f"{path} does not fit the model. Missing, unexpected or misshapen: {names}.")
    if (checksum := Progress.read(path.parent).checksums.get(path.name)) and checksum != file_digest(path):
        raise InputError(f"{path} has changed since it was written: its checksum differs. Copy it again.")
    return saved


@torch.no_grad()
def load_trained(encoder: VideoTextEncoder, checkpoint: Path) -> None:
    parameters = trained_tensors(encoder)
    for name, value in read_tensors(checkpoint / WEIGHTS, parameters).items():
        parameters[name].copy_(value)


def starting_model(checkpoint: Path, trust: bool = False) -> VideoTextEncoder:
    """The model that a checkpoint's run started from."""
    start = Checkpoints.around(checkpoint).start
    if not start.is_dir():
        raise InputError(
            f"{checkpoint} holds only the trained weights. The rest belong in {start}, which is missing."
        )
    return load(start, trust=trust)


@torch.no_grad()
def trained_model(checkpoint: Path, start: VideoTextEncoder | None = None) -> VideoTextEncoder:
    """The model as it was at a checkpoint, on the CPU, in eval mode. It shares `start`'s frozen weights."""
    settings = build(TrainConfig, Progress.read(checkpoint).recipe["train"])
    encoder = make_trainable(sharing_copy(start) if start else starting_model(checkpoint), settings)
    load_trained(encoder, checkpoint)
    if settings.lora_rank:
        merge_adapters(encoder)
    encoder.log_scale.clamp_(max=MAX_LOG_SCALE)
    return encoder.eval()
