"""Translation between feint's tensor names and those of a published file, in both directions."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from feint.errors import InputError
from feint.models.weights import Weights, require_match


def _same(tensor: Tensor) -> Tensor:
    return tensor


@dataclass(frozen=True)
class Rule:
    """Names that start with `ours` start with `theirs` in the file; `#` stands for a layer's index.

    Tensors that get the same name are the query, key and value of a packed projection.
    """

    ours: str
    theirs: str
    write: Callable[[Tensor], Tensor] = _same
    read: Callable[[Tensor], Tensor] = _same
    """Undoes `write`, apart from axes of length one."""


def bare_matrix(ours: str, theirs: str) -> Rule:
    """A linear layer that the file stores as (in, out)."""
    return Rule(f"{ours}.weight", theirs, torch.t, torch.t)


def with_axes(ours: str, theirs: str, count: int) -> Rule:
    """A tensor that the file stores behind `count` leading axes of length one."""
    return Rule(ours, theirs, lambda tensor: tensor[(None,) * count])


def video_kernel(ours: str, theirs: str) -> Rule:
    """A patch kernel that the file stores as a 3-D convolution one frame deep."""
    return Rule(f"{ours}.weight", f"{theirs}.weight", lambda kernel: kernel[:, :, None])


def temperature(theirs: str) -> Rule:
    """The scale, which the file stores as its inverse and upstream clamps before use."""
    return Rule("log_scale", theirs, lambda scale: (-scale).exp(), lambda value: -value.clamp(min=0.01).log())


def below(ours: str, theirs: str, names: Mapping[str, str]) -> list[Rule]:
    return [Rule(f"{ours}.{inner}", f"{theirs}.{outer}") for inner, outer in names.items()]


def packed(attention: str, theirs: str, joint: str = ".") -> dict[str, str]:
    """Names for an attention whose query, key and value layers the file stacks in one."""
    roles = [(role, kind) for role in ("query", "key", "value") for kind in ("weight", "bias")]
    return {f"{attention}.{role}.{kind}": f"{theirs}{joint}{kind}" for role, kind in roles}


OPENAI_LAYER = {
    "norm1": "ln_1",
    **packed("attention", "attn.in_proj", "_"),
    "attention.out": "attn.out_proj",
    "norm2": "ln_2",
    "mlp.up": "mlp.c_fc",
    "mlp.down": "mlp.c_proj",
}


def openai_text(prefix: str) -> list[Rule]:
    return [
        Rule("text.stem.tokens", f"{prefix}.token_embedding.weight"),
        Rule("text.stem.positions", f"{prefix}.positional_embedding"),
        *below("text.layers.#", f"{prefix}.transformer.resblocks.#", OPENAI_LAYER),
        Rule("text.head.norm", f"{prefix}.ln_final"),
        bare_matrix("text.head.linear", f"{prefix}.text_projection"),
    ]


def openai_stem(prefix: str) -> list[Rule]:
    names = {"class_token": "class_embedding", "positions": "positional_embedding", "norm": "ln_pre"}
    return [video_kernel("video.stem.patches", f"{prefix}.conv1"), *below("video.stem", prefix, names)]


def published(model: nn.Module, rules: Sequence[Rule]) -> Weights:
    """The model's tensors as the file holds them. Those without a rule are left out."""
    state = model.state_dict()
    return {
        theirs: rule.write(torch.cat([state[name] for name in ours]) if len(ours) > 1 else state[ours[0]])
        for theirs, (rule, ours) in _groups(state, rules).items()
    }


def adopt(model: nn.Module, rules: Sequence[Rule], weights: Weights, source: object) -> None:
    """Give the model the file's tensors, as float32. All that have a rule must be there, and no others."""
    state = model.state_dict()
    groups = _groups(state, rules)
    expected = {}
    for theirs, (rule, ours) in groups.items():
        shape = state[ours[0]].shape
        stacked = (len(ours) * shape[0], *shape[1:]) if len(ours) > 1 else shape
        expected[theirs] = rule.write(torch.zeros(()).expand(stacked)).shape
    require_match(expected, weights, source)
    for theirs, (rule, ours) in groups.items():
        tensor = rule.read(weights[theirs].float())
        for name, part in zip(ours, tensor.chunk(len(ours)) if len(ours) > 1 else [tensor], strict=True):
            state[name] = part.reshape(state[name].shape).contiguous()
    model.load_state_dict(state, assign=True)


def _groups(state: Weights, rules: Sequence[Rule]) -> dict[str, tuple[Rule, list[str]]]:
    patterns = [
        (re.compile(re.escape(rule.ours).replace(r"\#", r"(\d+)") + r"(?=\.|$)"), rule) for rule in rules
    ]
    members, chosen = defaultdict(list), {}
    for name in state:
        for pattern, rule in patterns:
            if match := pattern.match(name):
                theirs = rule.theirs.replace("#", "".join(match.groups())) + name[match.end() :]
                members[theirs].append(name)
                chosen[theirs] = rule
                break
    return {theirs: (chosen[theirs], sorted(ours, key=_packing_rank)) for theirs, ours in members.items()}


def _packing_rank(name: str) -> int:
    return 2 if ".value" in name else 1 if ".key" in name else 0


@dataclass(frozen=True)
class Shapes:
    """Reads a model's sizes off its file's tensors."""

    weights: Weights
    source: object

    def of(self, name: str, axes: int) -> torch.Size:
        if name not in self.weights:
            raise InputError(
                f"{self.source} is incomplete: it lacks the tensor {name}. Fetch the whole file."
            )
        if (shape := self.weights[name].shape).numel() == 0 or len(shape) != axes:
            raise InputError(f"{self.source}: {name} has shape {tuple(shape)}, but must have {axes} axes.")
        return shape

    def layers(self, prefix: str) -> int:
        indices = {
            name[len(prefix) + 1 :].partition(".")[0]
            for name in self.weights
            if name.startswith(prefix + ".")
        }
        if not indices:
            raise InputError(
                f"{self.source} is incomplete: it lacks all of {prefix}.*. Fetch the whole file."
            )
        return len(indices)

    def openai_text(self, prefix: str) -> dict[str, int]:
        vocabulary, width = self.of(f"{prefix}.token_embedding.weight", 2)
        return {
            "vocabulary": vocabulary,
            "text_width": width,
            "text_layers": self.layers(f"{prefix}.transformer.resblocks"),
            "context": self.of(f"{prefix}.positional_embedding", 2)[0],
            "embedding": self.of(f"{prefix}.text_projection", 2)[1],
        }

    def openai_video(self, prefix: str) -> dict[str, int]:
        width, *_, patch = self.of(f"{prefix}.conv1.weight", 5)
        grid = round((self.of(f"{prefix}.positional_embedding", 2)[0] - 1) ** 0.5)
        layers = self.layers(f"{prefix}.transformer.resblocks")
        return {"width": width, "patch": patch, "size": grid * patch, "layers": layers}
