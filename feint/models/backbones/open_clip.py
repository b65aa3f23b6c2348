"""open_clip's image-text models, among them PE-Core, under feint's temporal head."""

import copy
import inspect
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import open_clip
import timm
from open_clip.model import convert_to_custom_text_state_dict
from open_clip.tokenizer import HFTokenizer
from open_clip.transformer import TextTransformer
from tokenizers import Regex, normalizers
from torch import Tensor, nn
from torch.nn import functional
from transformers.initialization import no_init_weights

from feint import hub
from feint.data.transforms import Preprocessing
from feint.errors import InputError, suggestion
from feint.files import read_json, write_json
from feint.models.backbones.from_transformers import transformers_config
from feint.models.backbones.wrapped import PretrainedTokenizer, WrappedImages, WrappedText
from feint.models.initialisation import described_by, seeded
from feint.models.temporal_head import TemporalHead
from feint.models.tokens import ClipTokenizer, Tokens
from feint.models.towers import TwoTowers
from feint.models.weights import read_weights, require_match

FAMILY = "open_clip"
# Where a tower keeps its last linear map, which becomes part of its head.
_IMAGE_PROJECTIONS = ("proj", "head.proj", "trunk.head")
_TEXT_PROJECTIONS = ("text_projection", "proj")


def read_folder(folder: Path) -> TwoTowers:
    """A model as open_clip puts it on the hub."""
    settings = read_json(folder / hub.OPEN_CLIP_CONFIG)
    files = [folder / name for name in hub.OPEN_CLIP_WEIGHTS]
    with described_by(folder / hub.OPEN_CLIP_CONFIG):
        return _read(settings, next(filter(Path.exists, files), files[0]), folder)


def read_named(name: str) -> TwoTowers:
    """`ARCHITECTURE:WEIGHTS`, as for `open_clip.create_model`: the weights are a tag or a checkpoint file."""
    architecture, _, weights = name.partition(":")
    if architecture not in (known := open_clip.list_models()):
        raise InputError(f"open_clip has no model {architecture}. {suggestion(architecture, known)}")
    model_cfg = open_clip.get_model_config(architecture)
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    published = open_clip.get_pretrained_cfg(architecture, weights)
    if not published and not Path(weights).expanduser().is_file():
        raise InputError(
            f"After open_clip:{architecture}: comes a checkpoint file or a tag, and {weights!r} is neither. "
            f"{suggestion(weights, tags) if tags else 'This architecture has no tags.'}"
        )
    if published.get("quick_gelu"):  # open_clip only warns, and runs these weights under the wrong activation
        model_cfg["quick_gelu"] = True
    repository, _, file = published.get("hf_hub", "").rpartition("/")
    if published and not repository:
        raise InputError(f"{name} is not on the hub. Download {published['url']} and name the file instead.")
    path = hub.open_clip_weights(repository, file) if published else Path(weights).expanduser()
    # A checkpoint of one's own holds no preprocessing, so that of the architecture's releases is taken.
    preprocess = published or (open_clip.get_pretrained_cfg(architecture, tags[0]) if tags else {})
    with described_by(name):
        return _read({"model_cfg": model_cfg, "preprocess_cfg": preprocess}, path, None)


def rebuild(architecture: dict[str, Any], folder: Path) -> TwoTowers:
    """The model of a feint folder, with weights still to be loaded."""
    with seeded():
        return _towers(architecture, _blank(architecture, folder), _tokenizer(architecture, folder))


def _read(settings: dict[str, Any], path: Path, folder: Path | None) -> TwoTowers:
    preprocess = settings.get("preprocess_cfg") or {}
    architecture = {
        "model_cfg": settings["model_cfg"],
        "preprocess_cfg": {k: preprocess.get(k) for k in ("mean", "std", "interpolation", "resize_mode")},
    }
    text = _checked(architecture["model_cfg"], folder or path)["text_cfg"]
    if name := text.get("hf_model_name"):
        architecture["text_model"] = read_json(hub.tokenizer_folder(name) / "config.json")
    if (name := text.get("hf_tokenizer_name")) and not (
        folder and (folder / "tokenizer_config.json").exists()
    ):
        folder = hub.tokenizer_folder(name)
    weights = convert_to_custom_text_state_dict(read_weights(path))
    scale = weights["logit_scale"].float().reshape(())
    # CoCa's caption decoder and SigLIP's bias play no part in an embedding.
    weights = {
        name: tensor
        for name, tensor in weights.items()
        if name.startswith(("visual.", "text.")) and not name.endswith(".position_ids")
    }
    with seeded():
        whole = _blank(architecture, path)
        require_match({name: tensor.shape for name, tensor in whole.state_dict().items()}, weights, path)
        whole.load_state_dict(weights)
        model = _towers(architecture, whole, _tokenizer(architecture, folder if name else None))
    model.log_scale = nn.Parameter(scale.clone())
    return model


def _checked(model_cfg: dict[str, Any], source: Path) -> dict[str, Any]:
    """A copy of settings that describe two separate towers, and make no library load or fetch anything."""
    model_cfg = copy.deepcopy(model_cfg)
    vision, text = model_cfg.get("vision_cfg"), model_cfg.get("text_cfg")
    if (
        not vision
        or not text
        or "genlip_cfg" in model_cfg
        or ("multimodal_cfg" in model_cfg and "timm_model_name" in vision)
    ):
        raise InputError(f"{source} has no image tower and text tower that give embeddings by themselves.")
    if text.get("tokenizer_type") == "tiktoken":
        raise InputError(f"{source} tokenises with tiktoken, which feint cannot store with a model.")
    if name := vision.get("timm_model_name"):
        reserved = inspect.signature(timm.create_model).parameters.keys() & (
            vision.get("timm_model_kwargs") or {}
        )
        if ":" in name or not timm.is_model(name) or reserved:
            raise InputError(f"{source} asks timm for more than an architecture that it has: {name}.")
    return model_cfg


def _blank(architecture: dict[str, Any], source: Path) -> nn.ModuleDict:
    model_cfg = _checked(architecture["model_cfg"], source)
    with tempfile.TemporaryDirectory() as scratch, _quiet(), no_init_weights():
        if "text_model" in architecture:
            transformers_config(architecture["text_model"], source).save_pretrained(scratch)
            model_cfg["text_cfg"] |= {"hf_model_name": scratch, "hf_model_config": None}
        elif "hf_model_name" in model_cfg["text_cfg"]:
            raise KeyError("text_model")
        settings = {"model_cfg": model_cfg, "preprocess_cfg": architecture["preprocess_cfg"]}
        write_json(Path(scratch, hub.OPEN_CLIP_CONFIG), settings)
        whole = open_clip.create_model(
            f"local-dir:{scratch}", load_weights=False, pretrained_text=False, force_custom_text=True
        )
    return nn.ModuleDict({"visual": whole.visual, "text": whole.text})


@contextmanager
def _quiet() -> Iterator[None]:
    """open_clip warns that it loaded no weights, which feint then does."""
    logger = logging.getLogger("open_clip")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _towers(architecture: dict[str, Any], whole: Any, tokenizer: Any) -> TwoTowers:
    settings = whole.visual.preprocess_cfg
    height, width = open_clip.utils.to_2tuple(settings["size"])
    if height != width or settings["resize_mode"] not in ("shortest", "squash"):
        raise ValueError("its pictures are not cropped or squashed to a square")
    preprocessing = Preprocessing(
        size=height,
        fit="squash" if settings["resize_mode"] == "squash" else "crop",
        interpolation="bilinear" if settings["interpolation"] == "bilinear" else "bicubic",
        mean=tuple(settings["mean"]),
        std=tuple(settings["std"]),
    )
    # A causal tower that reads the end token gives the same vector without the padding, and much sooner.
    tower = whole.text
    tower.skips_padding = (
        isinstance(tokenizer, ClipTokenizer)
        and isinstance(tower, TextTransformer)
        and (tower.attn_mask is not None and tower.cls_emb is None and tower.pool_type == "argmax")
    )
    tower.padded_length = tokenizer.context
    text = WrappedText(tower, _text_features, _take_projection(tower, _TEXT_PROJECTIONS), new=False)
    text.tokenize = tokenizer
    projection = _take_projection(whole.visual, _IMAGE_PROJECTIONS)
    head = nn.Sequential(projection, TemporalHead(architecture["model_cfg"]["embed_dim"]))
    video = WrappedImages(whole.visual, _image_features, head, new=False)
    video.size = preprocessing.size
    return TwoTowers(FAMILY, architecture, video, text, preprocessing, tokenizer)


def _take_projection(tower: nn.Module, candidates: tuple[str, ...]) -> nn.Module:
    modules, parameters = dict(tower.named_modules()), dict(tower.named_parameters())
    for name in candidates:
        if name in parameters:  # a bare (in, out) matrix
            width, embedding = parameters[name].shape
            linear = nn.Linear(width, embedding, bias=False)
            linear.weight = nn.Parameter(parameters[name].detach().T.contiguous())
            setattr(tower, name, None)
            return linear
        if isinstance(modules.get(name), nn.Linear) or (name == "proj" and name in modules):
            tower.set_submodule(name, nn.Identity())
            if name == "text_projection":
                setattr(tower, name, None)
            return modules[name]
    return nn.Identity()


def _pooled(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    """CoCa's towers give their tokens too."""
    return output[0] if isinstance(output, tuple) else output


def _image_features(tower: nn.Module, images: Tensor) -> Tensor:
    return _pooled(tower(images))


def _text_features(tower: Any, ids: Tensor, mask: Tensor) -> Tensor:
    return _pooled(
        tower(ids if tower.skips_padding else functional.pad(ids, (0, tower.padded_length - ids.shape[1])))
    )


def _tokenizer(architecture: dict[str, Any], folder: Path | None) -> Any:
    text = architecture["model_cfg"]["text_cfg"]
    context, options = text.get("context_length", 77), text.get("tokenizer_kwargs") or {}
    if not text.get("hf_tokenizer_name"):
        if unknown := options.keys() - {"reduction_mask"}:  # which only drops tokens of long texts at random
            raise ValueError(f"its tokenizer has the settings {', '.join(sorted(unknown))}")
        return ClipTokenizer.read(folder, context, clean=True) if folder else ClipTokenizer(context)
    assert folder is not None
    PretrainedTokenizer.read(folder, context, siglip=False)  # says what is missing, if anything
    clean = options.get("clean", "whitespace")
    backend = HFTokenizer(
        str(folder),
        context,
        clean,
        strip_sep_token=options.get("strip_sep_token", False),
        language=options.get("language"),
        tokenizer_mode=text.get("tokenizer_mode"),
        trust_remote_code=False,
    )
    return PaddedTokenizer(backend, context, clean)


@dataclass(frozen=True)
class PaddedTokenizer:
    """open_clip's use of a transformers tokenizer. Towers may read the padding, so it counts as text."""

    backend: Any = field(repr=False)
    context: int
    clean: str

    def __call__(self, texts: Sequence[str]) -> Tokens:
        return Tokens.from_rows(self.backend(list(texts)).tolist())

    def save(self, folder: Path) -> dict[str, Any]:
        self.backend.save_pretrained(folder)
        return {"context": self.context}

    def normalizers(self) -> list[Any]:
        """The cleaning, for a tokenizer.json that is used without open_clip."""
        steps: dict[str, list[Any]] = {
            "canonicalize": [
                normalizers.Replace("_", " "),
                normalizers.Replace(Regex(r"[!-/:-@\[-`{-~]"), ""),
                normalizers.Lowercase(),
            ],
            "lower": [normalizers.Lowercase()],
            "whitespace_underscore": [normalizers.Replace("_", " ")],
        }
        return [*steps.get(self.clean, []), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
