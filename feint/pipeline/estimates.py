"""What a run will need of memory, disk and time, from a trace of its step that does no arithmetic."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from feint.config.train import TrainConfig
from feint.device import autocast
from feint.models.encoder import Tokens, VideoTextEncoder
from feint.train.data.loader import BATCHES_PER_WORKER, MAX_DEFAULT_WORKERS
from feint.train.memory import (
    USABLE_SHARE,
    Trace,
    TracedStep,
    can_recompute,
    clips_at_once,
    state_bytes,
    trace,
)

PROCESS_BYTES, CUDA_PROCESS_BYTES, WORKER_BYTES = 1e9, 3e9, 0.3e9
"""Of host memory, before any model is loaded."""
RECOMPUTING, CACHING = 0.22, 0.3
"""What recomputing every layer, and gradient caching's second forward pass, add to a step."""
LAUNCH_SECONDS = 20e-6
"""The host's time for an operation, which bounds a small model's step on any card."""
STAND_IN_WORDS = ("opens", "drops", "lifts", "turns", "pulls", "holds", "cuts", "moves", "takes", "puts")


class Card(NamedTuple):
    name: str
    memory: float
    flops: float
    """The useful FLOP/s of a step that recomputes nothing, as benchmarks/gpu_step.py prices the paper's."""


CARDS = (Card("A100 with 40 GB", 41.8e9, 155e12), Card("H100 with 80 GB", 84.5e9, 385e12))


def stand_in_negatives(caption: str, count: int) -> list[str]:
    """Texts that cost what real negatives do: one word differs, a third of the way in."""
    words = caption.split()
    at = len(words) // 3
    others = [STAND_IN_WORDS[n % 10] + "s" * (n // 10) for n in range(count)]
    return [" ".join([*words[:at], other, *words[at + 1 :]]) for other in others]


@dataclass(eq=False)
class Estimates:
    """For one device's share of a step. Sizes are in bytes.

    Args:
        negatives: How many each caption has.
        clips: How many the run trains on.
    """

    encoder: VideoTextEncoder
    settings: TrainConfig
    caption: str
    negatives: int
    clips: int

    def __post_init__(self) -> None:
        settings, parameters = self.settings, list(self.encoder.parameters())
        self.weights = sum(parameter.nbytes for parameter in parameters)
        self.trained = sum(parameter.nbytes for parameter in parameters if parameter.requires_grad)
        self.ranks = settings.devices * settings.nodes
        self.own_clips = math.ceil(min(settings.batch_size, self.clips) / self.ranks)
        self.at_once = min(self.own_clips, clips_at_once(settings))
        self._trace = cache(self._trace)  # type: ignore[method-assign]
        self.gpu_dtype = torch.float32 if settings.precision == "fp32" else torch.bfloat16
        self.cpu_dtype = torch.float32 if settings.precision in ("auto", "fp32") else torch.bfloat16
        self.features, self._trunk_flops = self._trunk()
        self.is_cached = 0 < self.features * self.clips <= 1e9 * settings.feature_cache_gb

    @property
    def run_bytes(self) -> int:
        """The starting and exported models, and the latest, best and next checkpoints with their moments."""
        return 2 * self.weights + 3 * 3 * self.trained

    def device_bytes(self, recomputed: float, dtype: torch.dtype) -> float:
        """With this share of the layers recomputed. It leaves out the framework's own memory."""
        ends = [(share, weight) for share, weight in ((False, 1 - recomputed), (True, recomputed)) if weight]
        step = sum(weight * self._trace(share, dtype).peak for share, weight in ends)
        earlier_chunks = self.trained * (self.at_once < self.own_clips)
        return state_bytes(self.encoder, self.settings) + step + earlier_chunks

    def recomputed_on(self, memory: float) -> float:
        """The share of the layers that training would recompute on a card of this size."""
        chosen = self.settings.checkpoint_activations
        if chosen != "auto" or not can_recompute(self.encoder):
            return float(chosen is True)
        if self.settings.strategy == "zero3":
            return 1
        if (excess := self.device_bytes(0, self.gpu_dtype) - USABLE_SHARE * memory) <= 0:
            return 0
        saved = self.device_bytes(0, self.gpu_dtype) - self.device_bytes(1, self.gpu_dtype)
        return excess / max(saved, excess)

    def host_bytes(self, on_gpu: bool) -> float:
        """On each node, while a checkpoint is being saved."""
        settings = self.settings
        if on_gpu:
            workers = MAX_DEFAULT_WORKERS if settings.workers is None else settings.workers
            offloaded = settings.offload_optimizer * 4 * self.trained / self.ranks
            process = CUDA_PROCESS_BYTES + self.weights + offloaded
        else:
            workers = settings.workers or 0
            process = PROCESS_BYTES + self.device_bytes(
                settings.checkpoint_activations is True, self.cpu_dtype
            )
        batch = self.own_clips * (self.features if self.is_cached else math.prod(self._shape(1)))
        loading = workers * (WORKER_BYTES + BATCHES_PER_WORKER * batch)
        return settings.devices * (process + loading) + self.trained * (5 if on_gpu else 2)

    @property
    def flops_per_clip(self) -> float:
        """In a step, which cached layers are no part of."""
        whole = self._trace(self.settings.checkpoint_activations is True, self.gpu_dtype).flops
        return whole / self.at_once - self.is_cached * self._trunk_flops

    def seconds_on(self, card: Card, steps: int) -> float:
        """For all the steps and the feature cache, on as many such cards as the recipe names."""
        recomputed, chunks = self.recomputed_on(card.memory), math.ceil(self.own_clips / self.at_once)
        rate = card.flops / (8 if self.gpu_dtype == torch.float32 else 1)
        operations = self._trace(self.settings.checkpoint_activations is True, self.gpu_dtype).operations
        step = max(self.own_clips * self.flops_per_clip / rate, chunks * operations * LAUNCH_SECONDS)
        step *= 1 + RECOMPUTING * recomputed + CACHING * (chunks > 1)
        return steps * step + self.is_cached * self.clips * self._trunk_flops / rate / self.ranks

    def _trace(self, recomputed: bool, dtype: torch.dtype) -> Trace:
        if found := trace(self.encoder, self._step(self.at_once, dtype), recomputed):
            return found
        # This model needs real numbers, so one clip stands for the others. Its gradients are not multiplied.
        one = trace(self.encoder, self._step(1, dtype), recomputed, real=True)
        assert one is not None
        return Trace(one.peak + (self.at_once - 1) * one.stored, self.at_once * one.flops, one.operations, 0)

    def _step(self, clips: int, dtype: torch.dtype) -> TracedStep:
        def encode(encoder: VideoTextEncoder, tokens: Tokens) -> tuple[Tensor, Tensor]:
            frames = torch.zeros(self._shape(clips), dtype=torch.uint8)
            with autocast(frames.device, dtype, keep_casts=False):
                video = encoder.video_top(encoder.video_trunk(encoder.preprocessing.normalise(frames)))
                return video, encoder.embed_tokens(tokens)

        # Other clips' captions share no more than their first word.
        first, _, rest = self.caption.partition(" ")
        captions = [f"{first} {n} {rest}" for n in range(clips * self.settings.captions_per_clip)]
        texts = [text for own in captions for text in (own, *stand_in_negatives(own, self.negatives))]
        return TracedStep(encode, self.encoder.tokenize(texts))

    def _trunk(self) -> tuple[int, float]:
        """What one clip's frozen video layers put in the cache, and their arithmetic."""
        if not self.encoder.has_trunk("video"):
            return 0, 0
        sizes = []

        def encode(encoder: VideoTextEncoder, _: None) -> list[Tensor]:
            sizes.append(encoder.video_trunk(torch.zeros(self._shape(1))).nbytes)
            return []

        step = TracedStep(encode, None)
        found = trace(self.encoder, step, 0) or trace(self.encoder, step, 0, real=True)
        assert found is not None
        return sizes[-1], found.flops

    def _shape(self, clips: int) -> tuple[int, ...]:
        preprocessing = self.encoder.preprocessing
        return clips, preprocessing.frames, 3, preprocessing.size, preprocessing.size
