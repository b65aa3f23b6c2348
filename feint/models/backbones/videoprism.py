"""VideoPrism's video-text models: transformers' own modules, laid out as towers that can be cut."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.models.videoprism.modeling_videoprism import eager_attention_forward

from feint.files import read_json
from feint.models.backbones.from_transformers import blank_model, transformers_config, transformers_model
from feint.models.backbones.processor import read_processor, to_preprocessing
from feint.models.backbones.wrapped import PretrainedTokenizer, WrappedText
from feint.models.encoder import reorder
from feint.models.initialisation import described_by, seeded
from feint.models.tensor_names import Rule
from feint.models.towers import TwoTowers, VideoTower

FAMILY = "videoprism"
QUERIES_PER_BLOCK = 256
_IN_BLOCKS = "feint_capped_in_blocks"


def _attend_in_blocks(module: nn.Module, queries: Tensor, *rest: Any, **options: Any) -> tuple[Tensor, None]:
    """No fused kernel caps the scores, and one clip's whole matrix of them takes 800 MB."""
    blocks = queries.split(QUERIES_PER_BLOCK, 2)
    return torch.cat(
        [eager_attention_forward(module, block, *rest, **options)[0] for block in blocks], 1
    ), None


AttentionInterface.register(_IN_BLOCKS, _attend_in_blocks)


class _Stem(nn.Module):
    def __init__(self, embeddings: nn.Module) -> None:
        super().__init__()
        self.embeddings = embeddings

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, 3, H, W) to (B, T, patches, W), which every layer takes and gives."""
        return self.embeddings(frames).unflatten(0, frames.shape[:2])


class _Layer(nn.Module):
    """Attends within a frame, along time at one place, or over the whole clip."""

    def __init__(self, block: nn.Module, span: str) -> None:
        super().__init__()
        self.block, self.span = block, span
        self.times: Any = None
        self.norm: nn.Module = nn.Identity()

    def forward(self, x: Tensor, last: bool) -> Tensor:
        if self.times is not None:
            table = self.times.position_embeddings[0]
            x = x + (_resampling(len(table), x.shape[1], x.device).to(table.dtype) @ table)[:, None]
        if self.span == "frame":
            x = self.block(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        elif self.span == "time":
            x = self.block(x.transpose(1, 2).flatten(0, 1)).unflatten(0, (-1, x.shape[2])).transpose(1, 2)
        else:
            x = self.block(x.flatten(1, 2)).unflatten(1, x.shape[1:3])
        return self.norm(x)


def _resampling(source: int, target: int, device: torch.device) -> Tensor:
    """(target, source) weights of antialiased linear interpolation, as a product that ONNX can hold."""
    scale = source / target
    centres = (torch.arange(target, device=device)[:, None] + 0.5) * scale
    distances = (torch.arange(source, device=device) + 0.5 - centres).abs()
    weights = (1 - distances / max(scale, 1)).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)


class _Head(nn.Module):
    def __init__(self, pooling: nn.Module, norm: nn.Module) -> None:
        super().__init__()
        self.pooling, self.norm = pooling, norm

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.pooling(x.flatten(1, 2))[0])[:, 0]


class FactorisedVideo(VideoTower):
    def __init__(self, source: Any) -> None:
        super().__init__()
        encoder = source.vision_model
        spatial = [_Layer(block, "frame") for block in encoder.spatial_layers]
        temporal = [_Layer(block, "time") for block in encoder.temporal_layers]
        spatial[-1].norm, temporal[-1].norm = encoder.layernorm1, encoder.layernorm2
        temporal[0].times = encoder.temporal_embeddings
        self.stem = _Stem(encoder.spatial_embeddings)
        self.layers = nn.ModuleList(
            [*spatial, *temporal, *(_Layer(b, "clip") for b in source.auxiliary_layers)]
        )
        self.head = _Head(source.head, source.head_layernorm)
        self.first_temporal = 1 + len(spatial)
        for block in source.auxiliary_layers:
            block.attention.config._attn_implementation = _IN_BLOCKS

    def train(self, mode: bool = True) -> "FactorisedVideo":
        """No dropout, as in the other models that transformers runs."""
        return super().train(False)

    def adaptable(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, nn.Linear)]

    def below_head(self, frames: Tensor, orders: Tensor) -> Iterator[Tensor]:
        each_alone = self(frames, 0, self.first_temporal)
        return (self(reorder(each_alone, order), self.first_temporal, self.end - 1) for order in orders)


def read(folder: Path) -> TwoTowers:
    with seeded(), described_by(folder):
        architecture = {"config": read_json(folder / "config.json"), "processor": read_processor(folder)}
        config = transformers_config(architecture["config"], folder)
        tokenizer = PretrainedTokenizer.read(folder, config.text_config.max_position_embeddings, siglip=False)
        return _towers(architecture, transformers_model(folder, config, whole=True), tokenizer)


def rebuild(architecture: dict[str, Any], tokenizer: dict[str, Any], folder: Path) -> TwoTowers:
    """The model of a feint folder, with weights still to be loaded."""
    with seeded():
        whole = blank_model(transformers_config(architecture["config"], folder))
        return _towers(architecture, whole, PretrainedTokenizer.read(folder, **tokenizer))


def rules(model: Any) -> list[Rule]:
    """The way back to transformers' names, which have none for the scale."""
    spans = [layer.span for layer in model.video.layers]
    lists = {"frame": "vision_model.spatial", "time": "vision_model.temporal", "clip": "auxiliary"}
    first = spans.index("time")
    video = {
        "stem.embeddings": "vision_model.spatial_embeddings",
        f"layers.{first - 1}.norm": "vision_model.layernorm1",
        f"layers.{first}.times": "vision_model.temporal_embeddings",
        f"layers.{first + spans.count('time') - 1}.norm": "vision_model.layernorm2",
        "head.pooling": "head",
        "head.norm": "head_layernorm",
    } | {f"layers.{i}.block": f"{lists[span]}_layers.{i - spans.index(span)}" for i, span in enumerate(spans)}
    return [
        *(Rule(f"video.{ours}", f"video_model.{theirs}") for ours, theirs in video.items()),
        Rule("text.backbone", "text_model"),
        Rule("text.head", "text_model.layernorm"),
    ]


def _towers(architecture: dict[str, Any], whole: Any, tokenizer: PretrainedTokenizer) -> TwoTowers:
    vision = whole.config.vision_config
    # VideoPrismProcessor declares these; its video processor is another model's, with other defaults.
    size = dict.fromkeys(("height", "width"), vision.image_size)
    settings = architecture["processor"] | {"do_normalize": False, "size": size}
    architecture = architecture | {"processor": settings}
    norm, whole.text_model.layernorm = whole.text_model.layernorm, nn.Identity()
    text = WrappedText(whole.text_model, _class_state, norm, new=False)
    text.tokenize = tokenizer
    video = FactorisedVideo(whole.video_model)
    model = TwoTowers(
        FAMILY, architecture, video, text, to_preprocessing(settings, vision.image_size), tokenizer
    )
    model.set_frames(vision.num_frames)
    return model


def _class_state(model: Any, ids: Tensor, mask: Tensor) -> Tensor:
    return model(input_ids=ids, attention_mask=mask.long()).last_hidden_state[:, -1]
