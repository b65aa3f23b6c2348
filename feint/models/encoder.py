"""The one interface between feint and a backbone."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch
from more_itertools import chunked
from torch import Tensor, nn
from torch.nn import functional

from feint.config.fields import TrainedLayers
from feint.data.transforms import Preprocessing
from feint.data.video.decoding import decode_clips, readable
from feint.device import Half, autocast, compute_dtype
from feint.errors import InputError
from feint.files import digest
from feint.models.classes import Classes
from feint.models.tokens import ClipTokenizer, Tokens
from feint.models.views import View, seen_as
from feint.records import Clip, Unreadable

__all__ = ["Order", "Tokens", "TowerName", "VideoTextEncoder", "reorder", "unit", "weights_digest"]

TowerName = Literal["video", "text"]
Order = Tensor | Sequence[int] | Sequence[Sequence[int]]
"""Frame indices: (T,) for all clips alike, or (B, T)."""

TEXTS_PER_BATCH = 256
# A CPU is fastest on one clip of eight 224-pixel frames, whose activations stay near its caches.
CPU_PIXELS_PER_BATCH = 8 * 224 * 224
GPU_PIXELS_PER_BATCH = 32 * CPU_PIXELS_PER_BATCH


class VideoTextEncoder(nn.Module, ABC):
    """A dual encoder: clips and captions become vectors whose cosine is their match.

    Each tower is a frozen trunk followed by a trained top; `freeze` places the cut. Training
    computes a trunk's output once and caches it.

    A backbone of one's own keeps its parameters in the modules `video` and `text`, and defines
    `video_top` and `text_top`. Everything else has a default, in which the trunks do nothing.
    """

    video: Any
    text: Any
    preprocessing: Preprocessing
    tokenize: Callable[[Sequence[str]], Tokens]
    """Picklable without the model, so that loader workers can run it."""
    log_scale: nn.Parameter
    """The logarithm of the factor that turns cosines into logits; a scalar."""
    patch_dropout: float = 0.0
    """The share of patch tokens left out in training mode, where `drops_patches`."""
    drops_patches: bool = False
    bf16: bool = False
    """Whether it was trained on frozen layers in bf16, which may then run so on CPUs too."""
    trained_on: list[str] | None = None
    """Keys of the videos that feint trained it on, with which evaluation counts overlap; None if unknown."""
    classes: Classes | None = None
    """What it was trained to tell apart, if it was trained on labels."""

    def __init__(
        self, preprocessing: Preprocessing, tokenize: Callable[[Sequence[str]], Tokens] | None = None
    ) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self.tokenize = tokenize or ClipTokenizer()
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    @abstractmethod
    def video_top(self, features: Tensor) -> Tensor:
        """The trunk's features to (B, D) embeddings of any length."""

    @abstractmethod
    def text_top(self, features: Tensor, tokens: Tokens) -> Tensor:
        """The trunk's features to (N, D) embeddings of any length."""

    def video_trunk(self, frames: Tensor) -> Tensor:
        """Normalised (B, T, 3, H, W) frames to (B, ...) features; the frames unless `has_trunk`."""
        return frames

    def text_trunk(self, tokens: Tokens) -> Tensor:
        """Tokens to (N, L, W) features, of which only `features[i, :lengths[i]]` matter.

        L is 1 where all the text layers are frozen, since one row is then all that is read.
        """
        return tokens.ids[..., None]

    def trunk_views(self, frames: Tensor, views: Sequence[View]) -> list[Tensor]:
        """`video_trunk` of the same clips under each view."""
        return [self.video_trunk(seen_as(view, frames)) for view in views]

    @property
    def views_are_free(self) -> bool:
        """Whether `trunk_views` gives all views for little more than the cost of one."""
        return False

    @property
    def half_precision(self) -> Half:
        """Where its frozen layers may run in 16 bits."""
        return "anywhere" if self.bf16 else "gpu"

    def in_trained_precision(self) -> AbstractContextManager[object]:
        """For a model that learned on frozen layers in bf16, 16 bits wherever its device is faster so."""
        if not self.bf16 or self.device.type not in ("cpu", "cuda"):
            return nullcontext()
        return autocast(self.device, compute_dtype(self.half_precision, self.device))

    def embed_frames(self, frames: Tensor) -> Tensor:
        """Trunk and top in one differentiable pass: (B, D) embeddings of any length."""
        return self.video_top(self.video_trunk(frames))

    def embed_tokens(self, tokens: Tokens) -> Tensor:
        """Trunk and top in one differentiable pass: (N, D) embeddings of any length."""
        return self.text_top(self.text_trunk(tokens), tokens)

    def embed_orders(self, frames: Tensor, orders: Tensor) -> Tensor:
        """(V, B, D) embeddings of any length for (V, B, T) frame indices that lie on the CPU."""
        return torch.stack([self.embed_frames(reorder(frames, order)) for order in orders])

    def freeze(self, video: TrainedLayers, text: TrainedLayers) -> None:
        """Set `requires_grad`, so that exactly the parameters that get a gradient have it."""
        for name, trained in (("video", video), ("text", text)):
            if trained not in ("all", "frozen"):
                raise InputError(
                    f"{type(self).__name__} cannot train {trained!r} of its {name} tower. "
                    "Choose all or frozen, or give the class a `freeze` method."
                )
            getattr(self, name).requires_grad_(trained == "all")

    def has_trunk(self, tower: TowerName) -> bool:
        """Whether the tower's trunk does any work, and so is worth caching."""
        return False

    def trunk_digest(self, tower: TowerName) -> str:
        """A name for what the tower's trunk computes, to key cached features with."""
        frozen = [(name, p) for name, p in getattr(self, tower).named_parameters() if not p.requires_grad]
        return digest([tower, weights_digest(frozen), asdict(self.preprocessing)])

    def adapter_targets(self) -> list[str]:
        """Names of the linear layers that LoRA can adapt, among those that `freeze` left trained."""
        linear = [(name, module) for name, module in self.named_modules() if isinstance(module, nn.Linear)]
        # nn.MultiheadAttention reads its output layer's weight without calling it.
        return [name for name, module in linear if type(module) is nn.Linear and module.weight.requires_grad]

    def new_modules(self) -> list[str]:
        """Names of trained modules that were never pretrained: beside adapters they learn in full."""
        return []

    def checkpoint_activations(self, enabled: bool) -> None:
        """Recompute each layer in the backward pass instead of storing its activations."""
        if enabled:
            raise InputError(f"{type(self).__name__} has no `checkpoint_activations` method. Switch it off.")

    @torch.no_grad()
    def round_to_bf16(self) -> None:
        """Round the weights below the heads. They stay float32 in memory, and take half the disk."""
        self.bf16 = True
        for tower in (self.video, self.text):
            for name, parameter in tower.named_parameters():
                if not name.startswith("head."):
                    for rows in torch.atleast_1d(parameter).split(4096):  # a vocabulary can take a gigabyte
                        rows.copy_(rows.bfloat16())

    def set_frames(self, count: int) -> None:
        """Sample `count` frames of each clip from now on."""
        if count < 1:
            raise InputError(f"A clip needs at least one frame, not {count}.")
        self.preprocessing = replace(self.preprocessing, frames=count)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def clips_per_batch(self) -> int:
        """How many clips the `encode_` methods take at once."""
        pixels = CPU_PIXELS_PER_BATCH if self.device.type == "cpu" else GPU_PIXELS_PER_BATCH
        return max(1, pixels // (self.preprocessing.frames * self.preprocessing.size**2))

    @torch.no_grad()
    def encode_text(self, texts: Sequence[str]) -> Tensor:
        """(N, D) unit-length embeddings of captions."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        if not texts:
            return self.encode_text([""])[:0]
        # Sorting brings shared prefixes together, and equal texts get exactly equal vectors.
        distinct = sorted(set(texts))
        batches = chunked(distinct, TEXTS_PER_BATCH)
        vectors = torch.cat([self.embed_tokens(self.tokenize(batch).to(self.device)) for batch in batches])
        row = {text: index for index, text in enumerate(distinct)}
        return unit(vectors)[[row[text] for text in texts]]

    @torch.no_grad()
    def encode_video(self, paths: Sequence[str | PathLike[str]]) -> Tensor:
        """(N, D) unit-length embeddings of video files."""
        paths = [paths] if isinstance(paths, str | PathLike) else list(paths)
        with self.in_trained_precision():
            vectors = list(self.encode_decoded(self.decode_files(paths)))
        return torch.stack(vectors) if vectors else self.encode_text([])

    def decode_files(self, paths: Sequence[str | PathLike[str]]) -> Iterator[Any]:
        """The uint8 (T, H, W, 3) frames that this model takes from each file."""
        for path in paths:
            if not Path(path).is_file():
                raise InputError(f"{path} is not a file.")
        clips = ((Path(path), Clip(str(path))) for path in paths)
        decoded = decode_clips(clips, self.preprocessing.moments, self.preprocessing.size)
        return map(readable, decoded, map(Path, paths))

    @torch.no_grad()
    def encode_decoded(self, clips: Iterable[Any]) -> Iterator[Any]:
        """The (D,) unit-length embedding of each uint8 (T, H, W, 3) array. An `Unreadable` passes through."""
        for batch in chunked(clips, self.clips_per_batch):
            if arrays := [clip for clip in batch if not isinstance(clip, Unreadable)]:
                vectors = iter(self.encode_frames(self.preprocessing.prepare(arrays, self.device)))
            yield from (clip if isinstance(clip, Unreadable) else next(vectors) for clip in batch)

    def encode_frames(self, frames: Tensor) -> Tensor:
        """(B, D) unit-length embeddings of normalised float (B, T, 3, H, W) frames.

        Gradients flow only in training mode, or if the frames ask for them.
        """
        self._check_frames(frames)
        if len(frames) == 0:
            return self.encode_text([])
        with torch.set_grad_enabled(torch.is_grad_enabled() and (self.training or frames.requires_grad)):
            batches = frames.split(self.clips_per_batch)
            return unit(torch.cat([self.embed_frames(batch.to(self.device)) for batch in batches]))

    @torch.no_grad()
    def encode_orders(self, frames: Tensor, orders: Tensor | Sequence[Order]) -> Tensor:
        """(V, B, D) unit-length embeddings of the same clips, with frames re-indexed by each order."""
        self._check_frames(frames)
        indices = torch.stack([torch.as_tensor(order).cpu().expand(len(frames), -1) for order in orders])
        batches = zip(frames.split(self.clips_per_batch), indices.split(self.clips_per_batch, 1), strict=True)
        return unit(
            torch.cat([self.embed_orders(batch.to(self.device), order) for batch, order in batches], 1)
        )

    def _check_frames(self, frames: Tensor) -> None:
        size = self.preprocessing.size
        if frames.ndim != 5 or frames.shape[2:] != (3, size, size) or not frames.is_floating_point():
            raise InputError(
                f"Frames are {frames.dtype} {tuple(frames.shape)}, but must be float (B, T, 3, {size}, "
                f"{size}). Pass them through `model.preprocessing.resize` and `.normalise`."
            )


def unit(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors.float(), dim=-1)


def reorder(clips: Tensor, order: Tensor) -> Tensor:
    """`clips[b, order[b, t]]` for (B, T, ...) clips and (B, T) indices."""
    return clips[torch.arange(len(clips))[:, None], order]


def weights_digest(tensors: Iterable[tuple[str, Tensor]]) -> str:
    """A short hash of named tensors' exact values."""
    hashed = hashlib.sha256()
    for name, tensor in tensors:
        hashed.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        hashed.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:16]
