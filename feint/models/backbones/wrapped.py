"""Towers around models that transformers or timm run."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feint.errors import InputError
from feint.models.image_tower import ImageTower
from feint.models.tokens import Tokens
from feint.models.towers import Tower
from feint.text_models import plain_transformers

# Checkpointing a library's model in slices of the batch needs no knowledge of its layers.
IMAGES_PER_CHECKPOINT = 16
TEXTS_PER_CHECKPOINT = 64


class Wrapped(Tower):
    """A library's model as stem and layers, under a head of feint's.

    Such a model cannot be entered halfway, so there is a trunk only when all of it is frozen.
    """

    def __init__(
        self, backbone: nn.Module, features: Callable[..., Tensor], head: nn.Module, new: bool
    ) -> None:
        """`features(backbone, *inputs)` gives pooled vectors; a `new` head was never pretrained."""
        super().__init__()
        self.backbone, self.features, self.head, self.new = backbone.eval(), features, head, new
        self.blocks = _repeated_blocks(backbone)

    def example(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    @property
    def depth(self) -> int:
        return len(self.blocks)

    @property
    def split(self) -> int:
        return self.cut if self.cut > self.depth else 0

    def train(self, mode: bool = True) -> "Wrapped":
        """No dropout and no batch statistics: a clip's embedding must not depend on its batch."""
        super().train(mode)
        self.backbone.eval()
        return self

    def freeze_below_cut(self) -> None:
        learning = self._parameters_above_cut() if self.cut <= self.depth else set()
        for parameter in self.backbone.parameters():
            parameter.requires_grad_(parameter in learning)
        self.head.requires_grad_(self.cut < self.end)

    def trunk_tensors(self) -> list[tuple[str, Tensor]]:
        frozen = self if self.cut == self.end else self.backbone
        return list(frozen.state_dict().items()) if self.split else []

    def adaptable(self) -> list[nn.Module]:
        called: set[nn.Module] = set()
        linear = [
            module for block in self.blocks for module in block.modules() if isinstance(module, nn.Linear)
        ]
        hooks = [module.register_forward_hook(lambda module, *_: called.add(module)) for module in linear]
        self._probe(hooks)
        return list(called)

    def pooled(self, inputs: Sequence[Tensor], per_checkpoint: int) -> Tensor:
        if not self.checkpointing:
            return self.features(self.backbone, *inputs)
        slices = zip(*(x.split(per_checkpoint) for x in inputs), strict=True)
        return torch.cat([self.run(self.features, self.backbone, *inputs) for inputs in slices])

    def _parameters_above_cut(self) -> set[Tensor]:
        """Follow the autograd graph down to the cut. That also leaves out parts which never run."""

        def detach(_: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            def cut(value: Any) -> Any:
                return value.detach() if isinstance(value, Tensor) else value

            return tuple(map(cut, arguments)), {key: cut(value) for key, value in keywords.items()}

        self.backbone.requires_grad_(True)
        hooks = (
            [self.blocks[self.cut - 1].register_forward_pre_hook(detach, with_kwargs=True)]
            if self.cut
            else []
        )
        pending, seen = [self._probe(hooks).grad_fn], set()
        while pending:
            if (node := pending.pop()) is not None and node not in seen:
                seen.add(node)
                pending += [parent for parent, _ in node.next_functions]
        return {node.variable for node in seen if hasattr(node, "variable")}

    @torch.enable_grad()
    def _probe(self, hooks: list[Any]) -> Tensor:
        device = next(self.backbone.parameters()).device
        try:
            return self.features(self.backbone, *(x.to(device) for x in self.example()))
        finally:
            for hook in hooks:
                hook.remove()


class WrappedImages(Wrapped, ImageTower):
    """An image model on each frame, under a temporal head."""

    size: int

    def example(self) -> tuple[Tensor, ...]:
        return (torch.zeros(1, 3, self.size, self.size),)

    def new_modules(self) -> list[nn.Module]:
        return [self.projection] * self.new + super().new_modules()

    def frames_alone(self, x: Tensor, start: int, stop: int) -> Tensor:
        if start == 0:
            images = self.pooled([x.flatten(0, 1)], IMAGES_PER_CHECKPOINT)
            x = images.unflatten(0, x.shape[:2])
        return self.head(x) if stop == self.end else x

    def frames_and_patches(self, x: Tensor, start: int) -> tuple[Tensor, Tensor]:
        images = x.flatten(0, 1)
        slices = images.split(IMAGES_PER_CHECKPOINT) if self.checkpointing else [images]
        outputs: list[Any] = [self.run(self._with_patches, part) for part in slices]
        pooled, patches = (torch.cat(parts).unflatten(0, x.shape[:2]) for parts in zip(*outputs, strict=True))
        return pooled, patches

    def _with_patches(self, images: Tensor) -> Any:
        """The pooled vectors, and the last layer's output as an (N, G, G, W) grid."""
        if not self.blocks:
            raise InputError("This image model has no layers whose patches the change head could read.")
        outputs = []
        with self.blocks[-1].register_forward_hook(lambda _, __, output: outputs.append(output)):
            pooled = self.features(self.backbone, images)
        states = outputs[0] if isinstance(outputs[0], Tensor) else outputs[0][0]
        if states.ndim == 3:  # class and register tokens come first
            side = math.isqrt(states.shape[1])
            return pooled, states[:, -(side**2) :].unflatten(1, (side, side))
        return pooled, states.permute(0, 2, 3, 1) if states.shape[2] == states.shape[3] else states


class WrappedText(Wrapped):
    tokenize: "PretrainedTokenizer"

    def example(self) -> tuple[Tensor, ...]:
        tokens = self.tokenize(["a"])
        return tokens.ids, tokens.mask

    def new_modules(self) -> list[nn.Module]:
        return [self.head] if self.new else []

    def forward(self, features: Tensor, start: int, stop: int, tokens: Tokens) -> Tensor:
        x = self.pooled([tokens.ids, tokens.mask], TEXTS_PER_CHECKPOINT) if start == 0 else features[:, 0]
        return (self.head(x) if stop == self.end else x)[:, None]


def _repeated_blocks(backbone: nn.Module) -> list[nn.Module]:
    """The model's layers: of the composite modules that it lists, those of the commonest class."""
    by_class = defaultdict(list)
    for container in backbone.modules():
        if isinstance(container, nn.ModuleList | nn.Sequential):
            for module in container:
                if not isinstance(module, nn.Sequential) and any(module.children()):
                    by_class[type(module)].append(module)
    return max(by_class.values(), key=len, default=[])


@dataclass(frozen=True)
class PretrainedTokenizer:
    """A transformers tokenizer."""

    backend: Any = field(repr=False)
    context: int
    siglip: bool
    """SigLIP was trained on lower-case text, and reads the last position of a row padded in full."""

    def __call__(self, texts: Sequence[str]) -> Tokens:
        rows = self.backend(
            [text.lower() for text in texts] if self.siglip else list(texts),
            truncation=True,
            max_length=self.context,
            padding="max_length" if self.siglip else False,
            split_special_tokens=True,
        )["input_ids"]
        pad_id = self.backend.pad_token_id or 0
        return Tokens.from_rows([row or [pad_id] for row in rows], pad_id)

    def save(self, folder: Path) -> dict[str, Any]:
        self.backend.save_pretrained(folder)
        return {"context": self.context, "siglip": self.siglip}

    @classmethod
    def read(cls, folder: Path, context: int, siglip: bool) -> "PretrainedTokenizer":
        from transformers import AutoTokenizer

        try:
            with plain_transformers():
                # Unless told, transformers takes a large vocabulary in a feint folder for Mistral's.
                backend = AutoTokenizer.from_pretrained(
                    folder, trust_remote_code=False, fix_mistral_regex=False
                )
        except Exception as error:  # each tokenizer library raises its own
            raise InputError(f"{folder} has no usable tokenizer ({error}). Copy the model again.") from error
        # Without its files, transformers makes a tokenizer that knows only the special tokens.
        if len(backend) <= len(backend.added_tokens_decoder) + 1:
            raise InputError(
                f"{folder} lacks its tokenizer's vocabulary (tokenizer.json). Copy the model again."
            )
        return cls(backend, min(context, backend.model_max_length), siglip)
