"""What a run will need of memory and disk, from one small pass through its model."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.config.train import TrainConfig
from feint.models.encoder import VideoTextEncoder
from feint.models.towers import TwoTowers


@dataclass(frozen=True)
class Footprint:
    """Sizes in bytes, in fp32."""

    weights: int
    trained: int
    frames: int
    """One clip's input."""
    activations: int
    """What one clip and its texts keep for the backward pass."""
    features: int
    """What one clip's frozen video layers would put in the cache."""

    def device_bytes(self, settings: TrainConfig, bf16: bool) -> float:
        """Leaves out the framework's own memory, and what a frozen layer uses and frees."""
        ranks = settings.devices * settings.nodes
        stage = 0 if settings.strategy == "ddp" else int(settings.strategy[-1])
        moments = 0 if settings.offload_optimizer else 2 * self.trained / (ranks if stage else 1)
        gradients = self.trained / (ranks if stage >= 2 else 1)
        weights = self.weights / (ranks if stage == 3 else 1)
        clips = min(math.ceil(settings.batch_size / ranks), settings.chunk_size or math.inf)
        return weights + gradients + moments + clips * (self.frames + self.activations / (2 if bf16 else 1))

    @property
    def run_bytes(self) -> int:
        """The starting and exported models, and the latest, best and next checkpoints with their moments."""
        return 2 * self.weights + 3 * 3 * self.trained


def footprint(encoder: VideoTextEncoder, caption: str, texts_per_clip: int) -> Footprint:
    """The built-in towers take a single frame, whose cost stands for each of the clip's."""
    count, size = encoder.preprocessing.frames, encoder.preprocessing.size
    frames = torch.zeros(1, 1 if isinstance(encoder, TwoTowers) else count, 3, size, size)
    scale = count // frames.shape[1]
    features = encoder.train().video_trunk(frames)
    video = _kept_bytes(lambda: encoder.video_top(features), encoder.parameters())
    text = _kept_bytes(lambda: encoder.embed_tokens(encoder.tokenize([caption])), encoder.parameters())
    return Footprint(
        weights=sum(parameter.nbytes for parameter in encoder.parameters()),
        trained=sum(parameter.nbytes for parameter in encoder.parameters() if parameter.requires_grad),
        frames=scale * frames.nbytes,
        activations=scale * video + texts_per_clip * text,
        features=scale * features.nbytes if encoder.has_trunk("video") else 0,
    )


def _kept_bytes(forward: Callable[[], Tensor], parameters: Iterable[Tensor]) -> int:
    kept = {}

    def record(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        forward()
    weights = {parameter.untyped_storage().data_ptr() for parameter in parameters}
    return sum(storage.nbytes() for address, storage in kept.items() if address not in weights)
