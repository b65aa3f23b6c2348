"""Tiny random models of every family, for all tests.

`tiny_model()` is an InternVideo1 that takes four 32-pixel frames; `tiny_folder(path)` saves one.
The first three families need no import of transformers, and are the quickest.
"""

import string
import tempfile
from functools import cache
from pathlib import Path

import pytest
import torch
from torch import nn

import feint
from feint.data.transforms import Preprocessing
from feint.files import write_json
from feint.hub import tokenizer_folder
from feint.models.backbones import internvideo2, viclip
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.initialisation import randomise, seeded
from feint.models.io import folder
from feint.models.tokens import CLIP_TOKENIZER_REPOSITORY, CLIP_VOCABULARY

OFFICIAL = ("internvideo1", "viclip", "internvideo2_clip")
FROM_TRANSFORMERS = ("xclip", "clip", "siglip")
FAMILIES = (*OFFICIAL, *FROM_TRANSFORMERS, "timm", "videoprism", "open_clip")
SIZE, FRAMES, EMBEDDING = 32, 4, 16

_SIZES = {"size": SIZE, "patch": 16, "width": 32, "layers": 3, "text_width": 16, "text_layers": 2}
_scratch = tempfile.TemporaryDirectory(prefix="feint-tiny-")


def tiny_model(family="internvideo1", seed=0):
    if family == "internvideo1":
        return random_internvideo(Sizes(**_SIZES, global_blocks=2, embedding=EMBEDDING), FRAMES, seed)
    if family not in OFFICIAL:
        return feint.load(tiny_source(family, seed))
    sizes = _SIZES | {"frames": FRAMES, "vocabulary": CLIP_VOCABULARY, "context": 32, "embedding": EMBEDDING}
    with seeded(seed):
        if family == "viclip":
            model = viclip.build(sizes)
        else:  # its files do not record the frame size, which is therefore always 224
            model = internvideo2.build(sizes | {"size": 224, "patch": 112, "pooled_width": 24})
        randomise(model.video)
        randomise(model.text)
    return model.eval()


def tiny_folder(path, family="internvideo1", seed=0):
    """Save a tiny model as a model folder, and return its path."""
    folder.save(tiny_model(family, seed), Path(path))
    return Path(path)


@cache
def tiny_source(family, seed=0):
    """The MODEL name of a tiny model as its own library saves it. Do not change its files."""
    path = Path(_scratch.name) / f"{family}-{seed}"
    with seeded(seed):
        if family == "open_clip":
            return open_clip_folder(path)
        if family == "videoprism":
            return _videoprism(path)
        return _timm_pair(path) if family == "timm" else _transformers(family, path)


class OwnEncoder(feint.VideoTextEncoder):
    """A user's own class, `tests.tiny:OwnEncoder`, with one matrix tied between its towers."""

    def __init__(self):
        super().__init__(Preprocessing(frames=FRAMES, size=SIZE))
        self.video = nn.Sequential(
            nn.Linear(FRAMES * 3 * 16, EMBEDDING), nn.Tanh(), nn.Linear(EMBEDDING, EMBEDDING)
        )
        self.text = nn.Sequential(nn.Embedding(CLIP_VOCABULARY, EMBEDDING), nn.Linear(EMBEDDING, EMBEDDING))
        self.text[1].weight = self.video[2].weight

    def video_top(self, features):
        return self.video(nn.functional.avg_pool3d(features, (1, 8, 8)).flatten(1))

    def text_top(self, features, tokens):
        return (self.text(tokens.ids) * tokens.mask[..., None]).sum(1)


def _stack(width, **more):
    sizes = {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": 2,
        "num_attention_heads": 1,
    }
    return sizes | more


@cache
def _tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(tokenizer_folder(CLIP_TOKENIZER_REPOSITORY))


def _transformers(family, path):
    import transformers

    vision = _stack(32, image_size=SIZE, patch_size=16)
    text = _stack(16, vocab_size=CLIP_VOCABULARY, max_position_embeddings=32)
    settings = {"projection_dim": EMBEDDING}
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": SIZE}, crop_size=SIZE)
    if family == "xclip":
        vision |= {f"mit_{key}": value for key, value in _stack(EMBEDDING, num_attention_heads=2).items()}
        vision |= {"num_frames": FRAMES, "num_attention_heads": 2}
    elif family.startswith("siglip"):
        text, settings = text | {"projection_size": 32}, {}
        processor = transformers.SiglipImageProcessor(size={"height": SIZE, "width": SIZE})
    if family == "siglip2":
        vision = _stack(32, num_patches=4, patch_size=16)
    config = transformers.AutoConfig.for_model(family, vision_config=vision, text_config=text, **settings)
    model = transformers.AutoModel.from_config(config)
    for part in (_shaken(model), processor, _tokenizer()):
        part.save_pretrained(path)
    return str(path)


@torch.no_grad()
def _shaken(model, spread=0.05):
    """Biases start at zero and norms at one, which would hide their mix-ups."""
    for parameter in model.parameters():
        parameter.add_(spread * torch.randn_like(parameter))
    return model


def _videoprism(path):
    import transformers

    vision = {"image_size": SIZE, "num_frames": FRAMES, "tubelet_size": [1, 16, 16], "num_attention_heads": 2}
    vision |= {"num_spatial_layers": 2, "num_temporal_layers": 2, "num_auxiliary_layers": 1}
    vision |= {"hidden_size": EMBEDDING, "intermediate_size": 4 * EMBEDDING, "attn_logit_softcapping": 2.0}
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters]
    text = _stack(EMBEDDING, vocab_size=len(pieces))
    model = transformers.VideoPrismClipModel(
        transformers.VideoPrismConfig(vision_config=vision, text_config=text)
    )
    tokenizer = transformers.VideoPrismTokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    processor = transformers.VideoPrismProcessor(transformers.LlavaOnevisionVideoProcessor(), tokenizer)
    for part in (_shaken(model), processor):
        part.save_pretrained(path)
    return str(path)


def open_clip_folder(path, preprocess=None, spread=0.05, **changes):
    """A random model as open_clip puts it on the hub; `changes` replace parts of a tiny CLIP's settings."""
    open_clip = pytest.importorskip("open_clip")
    settings = {
        "embed_dim": EMBEDDING,
        "vision_cfg": {"image_size": SIZE, "patch_size": 16, "width": 32, "head_width": 16, "layers": 2},
        "text_cfg": {"context_length": 32, "width": 16, "heads": 2, "layers": 2},
    } | changes
    write_json(path / "open_clip_config.json", {"model_cfg": settings, "preprocess_cfg": preprocess or {}})
    if settings["text_cfg"].get("hf_tokenizer_name"):
        _tokenizer().save_pretrained(path)
    model = _shaken(open_clip.create_model(f"local-dir:{path}", pretrained_text=False), spread)
    folder.write_weights(model.state_dict(), path / "open_clip_model.safetensors")
    return str(path)


def _timm_pair(path):
    import timm
    import transformers

    images = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, SIZE, SIZE)})
    for module in images.modules():  # residual branches start switched off
        if isinstance(module, nn.BatchNorm2d):
            nn.init.ones_(module.weight)
    timm.models.save_for_hf(images, path / "image", safe_serialization=True)
    text = transformers.BertModel(transformers.BertConfig(**_stack(EMBEDDING, vocab_size=CLIP_VOCABULARY)))
    for part in (text, _tokenizer()):
        part.save_pretrained(path / "text")
    return f"{path / 'image'}+{path / 'text'}"
