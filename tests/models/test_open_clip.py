"""open_clip's models give that library's own embeddings."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

import feint
from feint import InputError
from feint.config.export import ExportConfig
from feint.files import write_json
from feint.models.encoder import unit
from feint.models.initialisation import seeded
from feint.models.io.export import export
from feint.models.io.loading import is_import_path
from tests.tiny import EMBEDDING, SIZE, open_clip_folder, tiny_source

open_clip = pytest.importorskip("open_clip")

TEXTS = ["A man opens a door!", "a man_closes a door, and  leaves", "word " * 80]
TEXT = {"context_length": 16, "width": 16, "heads": 2, "layers": 2}
VIT = {"image_size": SIZE, "patch_size": 16, "width": 32, "head_width": 16, "layers": 2}
SQUASHED = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bilinear", "resize_mode": "squash"}


def timm_tower(name, projection, **sizes):
    sizes |= {"img_size": SIZE, "depth": 2, "num_heads": 2}
    named = {"timm_model_name": name, "timm_pool": "map", "timm_proj": projection}
    return {"image_size": SIZE, "timm_model_kwargs": sizes, **named}


KINDS = {
    "clip": {"quick_gelu": True},
    "resnet": {"vision_cfg": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8}},
    "pe-core": {
        "vision_cfg": timm_tower("vit_pe_core_base_patch16_224", None, embed_dim=32),
        "custom_text": True,
        "preprocess": SQUASHED,
    },
    "siglip": {
        "vision_cfg": timm_tower("vit_base_patch16_siglip_224", "none", embed_dim=EMBEDDING),
        "text_cfg": TEXT
        | {"hf_tokenizer_name": "unused/name", "tokenizer_kwargs": {"clean": "canonicalize"}}
        | {"no_causal_mask": True, "proj_bias": True, "pool_type": "last"},
        "custom_text": True,
        "init_logit_bias": -10,
        "preprocess": SQUASHED,
    },
    "mobileclip": {"text_cfg": TEXT | {"no_causal_mask": True}, "custom_text": True},
    "coca": {
        "vision_cfg": VIT | {"attentional_pool": True, "attn_pooler_heads": 2, "output_tokens": True},
        "text_cfg": TEXT | {"embed_cls": True, "output_tokens": True},
        "multimodal_cfg": TEXT | {"attn_pooler_heads": 2},
        "custom_text": True,
    },
}

QUICK = ("clip", "pe-core")


@torch.no_grad()
def assert_same(model, name, **options):
    """From pixels and strings on, so that the preprocessing and the tokenizer are compared too."""
    reference, _, transform = open_clip.create_model_and_transforms(name, **options)
    side = model.preprocessing.size
    ramp = np.add.outer(np.arange(2 * side), np.arange(4 * side))[..., None] * (40 / side) * [1, 0.5, 0.2]
    pictures = np.stack([ramp, ramp[::-1]]).astype(np.uint8)
    frames = torch.stack([transform(Image.fromarray(picture)) for picture in pictures])
    assert_close(model.preprocessing.prepare([pictures], "cpu")[0], frames, atol=0.02, rtol=0)
    video = reference.eval().encode_image(frames, normalize=False).mean(0, keepdim=True)
    assert_close(model.encode_frames(frames[None]), unit(video), atol=2e-5, rtol=0)
    for texts in (TEXTS, TEXTS[:2]):
        expected = reference.encode_text(open_clip.get_tokenizer(name)(texts), normalize=True)
        assert_close(model.encode_text(texts), expected, atol=2e-5, rtol=0)
    assert model.log_scale.item() == reference.logit_scale.item()


@pytest.mark.parametrize(
    "kind", [*QUICK, *(pytest.param(k, marks=pytest.mark.slow) for k in KINDS if k not in QUICK)]
)
def test_each_kind_equals_open_clip_before_and_after_an_export(kind, tmp_path):
    with seeded():
        source = open_clip_folder(tmp_path / "source", **KINDS[kind])
    export(feint.load(source), tmp_path / "model", ExportConfig())
    assert_same(feint.load(tmp_path / "model"), f"local-dir:{source}")


@pytest.mark.slow
def test_a_transformers_text_tower_is_stored_with_the_model(tmp_path):
    text_model = shutil.copytree(tiny_source("timm").partition("+")[2], tmp_path / "text")
    names = dict.fromkeys(("hf_model_name", "hf_tokenizer_name"), str(text_model))
    text = names | {"hf_pooler_type": "mean_pooler", "hf_proj_type": "mlp", "context_length": 16}
    with seeded():
        source = open_clip_folder(tmp_path / "source", text_cfg=text)
    assert_same(model := feint.load(source), f"local-dir:{source}")
    shutil.rmtree(text_model)
    export(model, tmp_path / "model", ExportConfig())  # which reloads it


def test_a_checkpoint_of_ones_own_is_named_with_its_architecture(tmp_path):
    source = Path(tiny_source("open_clip"))
    write_json(
        tmp_path / "Tiny.json", json.loads((source / "open_clip_config.json").read_text())["model_cfg"]
    )
    open_clip.add_model_config(tmp_path / "Tiny.json")
    weights = {
        f"module.{name}": value for name, value in load_file(source / "open_clip_model.safetensors").items()
    }
    torch.save({"epoch": 3, "state_dict": weights}, file := tmp_path / "epoch_3.pt")
    assert_same(feint.load(f"open_clip:Tiny:{file}"), "Tiny", pretrained=str(file))
    del weights["module.ln_final.bias"]
    torch.save(weights, file)
    with pytest.raises(InputError, match=r"Missing.*ln_final\.bias"):
        feint.load(f"open_clip:Tiny:{file}")
    with pytest.raises(InputError, match="Did you mean PE-Core-B-16"):
        feint.load("open_clip:PE-Core-B16:meta")
    with pytest.raises(InputError, match="Choose from: openai"):
        feint.load("open_clip:RN50")
    assert not is_import_path("open_clip:RN50")


def test_a_cached_hub_model_loads_by_name_without_a_request(tmp_path, monkeypatch):
    repository = tmp_path / "models--owner--tiny"
    shutil.copytree(tiny_source("open_clip"), repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    assert {feint.load(name).family for name in ("owner/tiny", "hf-hub:owner/tiny")} == {"open_clip"}


@pytest.mark.parametrize(
    "vision", [{"timm_model_name": "hf-hub:owner/name"}, timm_tower("test_vit", None, checkpoint_path="x.pt")]
)
def test_a_config_cannot_make_timm_load_anything(vision, tmp_path):
    settings = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": TEXT}
    write_json(tmp_path / "open_clip_config.json", {"model_cfg": settings})
    with pytest.raises(InputError, match="asks timm for more"):
        feint.load(tmp_path)


@pytest.mark.slow
def test_pe_cores_published_architecture_equals_open_clip(tmp_path):
    """With random weights, and two of the text tower's 24 layers."""
    settings = open_clip.get_model_config("PE-Core-B-16")
    settings["text_cfg"]["layers"] = 2
    with seeded():
        source = open_clip_folder(tmp_path, SQUASHED, 0.005, **settings)
    assert_same(feint.load(source), f"local-dir:{source}")


@pytest.mark.slow
def test_onnx_gets_a_tokenizer_that_cleans_as_open_clip_does(tmp_path):
    pytest.importorskip("onnxscript")
    from tokenizers import Tokenizer

    source = open_clip_folder(tmp_path / "source", **KINDS["siglip"])
    export(feint.load(source), tmp_path / "model", ExportConfig(format="onnx"))
    rows = Tokenizer.from_file(str(tmp_path / "model/tokenizer.json")).encode_batch(TEXTS)
    assert [row.ids for row in rows] == open_clip.get_tokenizer(f"local-dir:{source}")(TEXTS).tolist()
