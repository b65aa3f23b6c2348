"""What a step needs of a device, found on tensors that have shapes but no numbers."""

import copy
import math
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from feint.config.train import TrainConfig
from feint.models.encoder import VideoTextEncoder
from feint.models.towers import Tower
from feint.train.logging.throughput import FlopCounter

USABLE_SHARE = 0.85
"""Of a card's free memory. The rest is for fragmentation, longer captions, cuBLAS and NCCL."""


class TracedStep(NamedTuple):
    encode: Callable[[VideoTextEncoder, Any], Any]
    """From an encoder and the inputs to embeddings."""
    inputs: Any


class Trace(NamedTuple):
    peak: int
    """The most bytes that inputs, activations and gradients hold at once."""
    flops: float
    operations: int
    stored: int
    """The bytes that the forward pass leaves for the backward pass."""


class _Tracer(FlopCounter):
    def __init__(self) -> None:
        super().__init__()
        self.peak = self.operations = 0
        self._held: dict[int, int] = {}

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = super().__torch_dispatch__(operation, types, arguments, options)
        if operation.namespace == "aten" and not (operation.is_view or operation._schema.is_mutable):
            self.operations += 1
            for storage in [leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf)]:
                self._held[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._held.pop, id(storage), 0)
            self.peak = max(self.peak, self.held)
        return result

    @property
    def held(self) -> int:
        return sum(self._held.values())


def trace(encoder: VideoTextEncoder, step: TracedStep, recomputed: float, real: bool = False) -> Trace | None:
    """A forward and backward pass with this share of the layers recomputed. The encoder is left as it is.

    Args:
        real: Do the arithmetic. Otherwise a model whose code reads its tensors' values gives None.
    """
    stand_in = (lambda tensor: tensor) if real else _blank
    mode = nullcontext() if real else FakeTensorMode(allow_non_fake_inputs=True)
    try:
        with _disable_current_modes():  # a profiler must not take this for work
            with mode:
                weights = {
                    id(held): stand_in(held) for held in chain(encoder.parameters(), encoder.buffers())
                }
                inputs = tree_map_only(Tensor, stand_in, step.inputs)
            model = copy.deepcopy(encoder, weights).train()
            recompute(model, recomputed)
            trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
            with mode, _Tracer() as tracer:
                sums = [embeddings.float().sum() for embeddings in tree_leaves(step.encode(model, inputs))]
                stored = tracer.held
                if losses := [value for value in sums if value.requires_grad]:
                    torch.autograd.grad(losses, trained, allow_unused=True)
    except Exception:  # a user's model may fail in any way on fake tensors
        if real:
            raise
        return None
    return Trace(tracer.peak, tracer.flops, tracer.operations, stored)


def _blank(tensor: Tensor) -> Tensor:
    """On the CPU, whose autocast keeps the same tensors as a GPU's."""
    blank = torch.empty(tensor.shape, dtype=tensor.dtype)
    return nn.Parameter(blank, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else blank


def can_recompute(encoder: VideoTextEncoder) -> bool:
    return type(encoder).checkpoint_activations is not VideoTextEncoder.checkpoint_activations


def recompute(encoder: VideoTextEncoder, share: float) -> None:
    """Recompute the lowest layers that learn: the others' activations are the first to be freed."""
    encoder.checkpoint_activations(share > 0)
    for tower in encoder.modules():
        if isinstance(tower, Tower):
            learning = list(getattr(tower, "layers", ()))[max(0, tower.cut - 1) :]
            tower.kept = frozenset(learning[math.ceil(share * len(learning)) :])


def state_bytes(encoder: VideoTextEncoder, settings: TrainConfig) -> float:
    """What a device holds between steps: weights, AdamW's moments, and buffers that exchange gradients."""
    weights = sum(tensor.nbytes for tensor in chain(encoder.parameters(), encoder.buffers()))
    trained = sum(parameter.nbytes for parameter in encoder.parameters() if parameter.requires_grad)
    ranks = settings.devices * settings.nodes
    if settings.strategy == "ddp":
        return weights + 2 * trained + trained * (ranks > 1)
    # ZeRO keeps a master copy of its share beside the moments, and that share of the gradients.
    own = trained / ranks * (1 if settings.offload_optimizer else 4)
    return own + weights / (ranks if settings.strategy == "zero3" else 1)


def share_that_fits(encoder: VideoTextEncoder, step: TracedStep, settings: TrainConfig, free: float) -> float:
    """The least share of the layers to recompute on a card with `free` bytes; all, where that is unknown."""
    if not can_recompute(encoder):
        return 0
    # Under zero3, a layer that is kept holds on to its whole weights too.
    if settings.strategy == "zero3" or (kept := trace(encoder, step, 0)) is None:
        return 1
    if kept.peak <= (room := USABLE_SHARE * free - state_bytes(encoder, settings)):
        return 0
    if (recomputed := trace(encoder, step, 1)) is None or recomputed.peak >= room:
        return 1
    return (kept.peak - room) / (kept.peak - recomputed.peak)


def clips_at_once(settings: TrainConfig) -> int:
    own = math.ceil(settings.batch_size / (settings.devices * settings.nodes))
    return min(own, settings.chunk_size or own)


def memory_remedy(settings: TrainConfig) -> str:
    clips = clips_at_once(settings)
    remedies = [
        f"set train.chunk_size to {clips // 2} or less, which does not change what is learnt" * (clips > 1),
        "set train.checkpoint_activations to true" * (settings.checkpoint_activations is not True),
        "lower train.video_layers or set train.lora_rank",
    ]
    return f"To fit, {'; or '.join(filter(None, remedies))}."
