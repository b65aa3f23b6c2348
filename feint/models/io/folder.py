"""The model folder: weights, architecture, tokenizer and preprocessing, with no need of a network."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from feint.config.fields import convert
from feint.errors import InputError, suggestion
from feint.files import atomic, read_json, write_json
from feint.imports import import_named, require_extra
from feint.models.backbones import clip, official
from feint.models.classes import Classes
from feint.models.encoder import VideoTextEncoder
from feint.models.flow_stream import FlowStream
from feint.models.image_tower import restore_change_head
from feint.models.initialisation import blank, described_by, seeded
from feint.models.tokens import ClipTokenizer
from feint.models.towers import TwoTowers
from feint.models.weights import Weights, read_weights, require_match

FORMAT_KEY, FORMAT = "feint_format", 1
CONFIG, WEIGHTS, PREPROCESSING = "config.json", "model.safetensors", "preprocessing.json"
TRAINED_ON, LABELS = "trained_on.json", "labels.json"
OWN = "own"
"""The family of a user's own class."""

_NATIVE = {name: family.build for name, family in official.FAMILIES.items()} | dict.fromkeys(
    clip.FAMILIES, clip.build
)
_WRAPPED = ("transformers", "timm", "videoprism", "open_clip")


def save(model: VideoTextEncoder, folder: Path) -> None:
    """Write the model as `folder`, replacing whatever is there."""
    with atomic(folder) as temporary:
        temporary.mkdir()
        write(model, temporary)


def write(model: VideoTextEncoder, folder: Path) -> None:
    """Write the model's files into an existing folder."""
    config: dict[str, Any] = {FORMAT_KEY: FORMAT}
    write_weights(model.state_dict(), folder / WEIGHTS, compact=model.bf16)
    if model.bf16:
        config["bf16"] = True
    write_companions(model, folder)
    if isinstance(model, FlowStream):
        config["flow_embedding"], model = model.flow.out.out_features, model.base
    if isinstance(model, TwoTowers) and type(model) is TwoTowers:
        tokenizer: Any = model.tokenize
        config |= {
            "family": model.family,
            "architecture": model.architecture,
            "tokenizer": tokenizer.save(folder),
        }
    else:
        config |= {"family": OWN, "class": f"{type(model).__module__}:{type(model).__qualname__}"}
        if isinstance(model.tokenize, ClipTokenizer):
            config["tokenizer"] = model.tokenize.save(folder)
    write_json(folder / CONFIG, config)


def write_companions(model: VideoTextEncoder, folder: Path) -> None:
    """The files that go with the weights in every format."""
    write_json(folder / PREPROCESSING, asdict(model.preprocessing))
    if model.trained_on is not None:
        write_json(folder / TRAINED_ON, list(model.trained_on))
    if model.classes:
        write_json(folder / LABELS, asdict(model.classes))


def write_weights(weights: Weights, path: Path, compact: bool = False) -> None:
    """Tied tensors are written under each of their names, so that no reader can miss one.

    Args:
        compact: Write in bf16 the tensors that lose nothing by it.
    """
    plain, addresses = {}, set()
    for name, tensor in weights.items():
        tensor = (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().contiguous()
        if compact and tensor.is_floating_point() and _fits_bf16(tensor):
            tensor = tensor.bfloat16()
        address = tensor.untyped_storage().data_ptr()
        plain[name] = tensor.clone() if address in addresses else tensor
        addresses.add(address)
    save_file(plain, path, {"format": "pt"})
    # safetensors leaves its file readable by its owner alone, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)


def _fits_bf16(tensor: Tensor) -> bool:
    """A float32 is a bfloat16 and 16 more bits, which come first in memory."""
    return not tensor.flatten().view(torch.int16)[::2].any()


def read(folder: Path, trust: bool = False) -> VideoTextEncoder:
    """The model in `folder`, strictly."""
    config = read_json(folder / CONFIG)
    with described_by(folder / CONFIG):
        if config[FORMAT_KEY] != FORMAT:
            raise InputError(
                f"{folder} has format {config[FORMAT_KEY]}, and this feint reads {FORMAT}. Upgrade it."
            )
        family = config["family"]
        model = _build(config, folder, trust)
        if family not in _WRAPPED and "tokenizer" in config:
            model.tokenize = ClipTokenizer.read(folder, **config["tokenizer"])
        if isinstance(model, TwoTowers):
            restore_change_head(model)
        if "flow_embedding" in config:
            model = FlowStream(model, config["flow_embedding"])
        model.bf16 = config.get("bf16") is True
    read_companions(model, folder)
    weights = read_weights(source := folder / WEIGHTS)
    require_match({name: tensor.shape for name, tensor in model.state_dict().items()}, weights, source)
    if family in _NATIVE:
        model.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    else:  # copying keeps tied weights tied
        model.load_state_dict(weights)
    return model.eval()


def read_companions(model: VideoTextEncoder, folder: Path) -> None:
    if not (path := folder / PREPROCESSING).exists():
        raise InputError(f"{path} is missing. Copy the model again.")
    settings = read_json(path)
    # A default in place of a lost key would silently change what the model sees.
    if missing := [
        key
        for key in model.preprocessing.essentials()
        if not isinstance(settings, dict) or key not in settings
    ]:
        raise InputError(f"{path} lacks {', '.join(missing)}. Copy the model again.")
    model.preprocessing = convert(settings, type(model.preprocessing), str(path))
    if (path := folder / TRAINED_ON).exists():
        model.trained_on = convert(read_json(path), list[str], str(path))
    if (path := folder / LABELS).exists():
        model.classes = convert(read_json(path), Classes, str(path))


def own_encoder(path: str) -> VideoTextEncoder:
    """An instance of the user's class at an import path."""
    kind = import_named(path)
    if not (isinstance(kind, type) and issubclass(kind, VideoTextEncoder)):
        raise InputError(f"{path} is not a subclass of feint.VideoTextEncoder.")
    with seeded():
        return kind()  # type: ignore[call-arg]


def _build(config: dict[str, Any], folder: Path, trust: bool) -> VideoTextEncoder:
    family = config["family"]
    if family in _NATIVE:
        return blank(_NATIVE[family], config["architecture"], folder / CONFIG)
    if family == "videoprism":
        from feint.models.backbones import videoprism

        return videoprism.rebuild(config["architecture"], config["tokenizer"], folder)
    if family == "open_clip":
        require_extra("open_clip", "open-clip")
        from feint.models.backbones import open_clip

        return open_clip.rebuild(config["architecture"], folder)
    if family in _WRAPPED:
        from feint.models.backbones import pretrained

        return pretrained.rebuild(family, config["architecture"], config["tokenizer"], folder)
    if family != OWN:
        raise InputError(
            f"{folder / CONFIG}: unknown family {family}. {suggestion(family, [*_NATIVE, *_WRAPPED])}"
        )
    if not trust:
        raise InputError(
            f"{folder} needs the Python class {config['class']}, and importing it runs its code. "
            "If you trust both, pass --trust-model (in Python, trust=True)."
        )
    return own_encoder(config["class"])
