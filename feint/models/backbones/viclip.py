"""ViCLIP: CLIP's layers over all the patches of all frames, with one class token for the clip."""

from typing import Any

from torch import Tensor, nn

from feint.data.transforms import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from feint.models import tensor_names
from feint.models.layers import FrameStem, Layer, Projection, Stack, empty, with_class_token
from feint.models.tensor_names import Rule, Shapes
from feint.models.text import CausalText
from feint.models.tokens import ClipTokenizer
from feint.models.towers import JointTower, TwoTowers

FAMILY = "viclip"


class ClipStem(FrameStem):
    def __init__(self, stack: Stack, size: int, patch: int, frames: int) -> None:
        super().__init__(stack, size, patch)
        self.times = empty(frames, stack.width)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, 3, H, W) to (B, 1 + T·G², W). A single image stands at the mean of the times."""
        times = self.times.mean(0, keepdim=True) if frames.shape[1] == 1 else self.times
        patches = self.patches(frames) + (self.positions[1:] + times[:, None])
        return self.norm(with_class_token(self.class_token + self.positions[0], patches.flatten(1, 2)))


class ClassProjection(Projection):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x[:, 0])


class ViClipTower(JointTower):
    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        stack = Stack.standard(sizes["width"], sizes["layers"])
        self.frame_count = sizes["frames"]
        self.stem = ClipStem(stack, sizes["size"], sizes["patch"], sizes["frames"])
        self.layers = nn.ModuleList(Layer(stack) for _ in range(stack.layers))
        self.head = ClassProjection(stack.width, sizes["embedding"])


def assemble(family: str, sizes: dict[str, int], video: JointTower, text_activation: str) -> TwoTowers:
    """ViCLIP and InternVideo2-CLIP share their text tower's shape, tokenizer and preprocessing."""
    stack = Stack.standard(sizes["text_width"], sizes["text_layers"], text_activation)
    text = CausalText(stack, sizes["vocabulary"], sizes["context"], sizes["embedding"])
    preprocessing = Preprocessing(
        frames=sizes["frames"], size=sizes["size"], fit="squash", mean=IMAGENET_MEAN, std=IMAGENET_STD
    )
    return TwoTowers(family, sizes, video, text, preprocessing, ClipTokenizer(sizes["context"]))


def build(architecture: dict[str, Any]) -> TwoTowers:
    return assemble(FAMILY, architecture, ViClipTower(architecture), "quick_gelu")


def infer(shapes: Shapes) -> dict[str, Any]:
    frames = shapes.of("vision_encoder.temporal_positional_embedding", 3)[1]
    return {**shapes.openai_video("vision_encoder"), **shapes.openai_text("text_encoder"), "frames": frames}


def is_used(name: str) -> bool:
    return True


RULES = [
    tensor_names.temperature("temp"),
    *tensor_names.openai_text("text_encoder"),
    *tensor_names.openai_stem("vision_encoder"),
    tensor_names.with_axes("video.stem.times", "vision_encoder.temporal_positional_embedding", 1),
    *tensor_names.below(
        "video.layers.#", "vision_encoder.transformer.resblocks.#", tensor_names.OPENAI_LAYER
    ),
    Rule("video.head.norm", "vision_encoder.ln_post"),
    tensor_names.bare_matrix("video.head.linear", "vision_encoder.proj"),
]
