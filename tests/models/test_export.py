"""Exports reproduce the trained model, in feint and without it."""

import copy
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import feint
from feint import InputError
from feint.config.export import ExportConfig
from feint.data.video.writer import write_video
from feint.models.io import folder, onnx
from feint.models.io.export import export
from tests.models.goldens import Golden
from tests.models.snippets import snippet
from tests.models.test_pretrained import TEXTS, by_feint, by_transformers
from tests.tiny import FAMILIES, FRAMES, FROM_TRANSFORMERS, OwnEncoder, tiny_folder, tiny_model

CLOSE = {"atol": 1e-5, "rtol": 0}


def clips(model, count=3):
    size = model.preprocessing.size
    return torch.randn(
        count, model.preprocessing.frames, 3, size, size, generator=torch.Generator().manual_seed(1)
    )


def trained(model, video=1, text=1):
    """After three steps on three pairs, with the lower layers frozen."""
    model.freeze(video, text)
    optimizer, losses = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-3), []
    for _ in range(3):
        optimizer.zero_grad()
        scores = model.train().embed_frames(clips(model)) @ model.embed_tokens(model.tokenize(TEXTS)).T
        losses.append(torch.nn.functional.cross_entropy(scores, torch.arange(3)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    return model.eval()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_backbone_trains_exports_and_reloads(family, tmp_path):
    model = trained(tiny_model(family))
    model.trained_on = ["12", "34"]
    if model.video.frame_count is None:
        model.set_frames(FRAMES + 1)
    export(model, tmp_path / "model", ExportConfig())
    loaded = feint.load(tmp_path / "model")
    assert_close(by_feint(loaded, clips(model)), by_feint(model, clips(model)), **CLOSE)
    assert (loaded.preprocessing, loaded.trained_on) == (model.preprocessing, ["12", "34"])
    assert loaded.log_scale == model.log_scale
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".md", ".safetensors"}


def test_a_fresh_process_without_the_hub_gives_the_same_embeddings(tmp_path):
    model = trained(tiny_model())
    export(model, tmp_path / "model", ExportConfig())
    script = (
        "import feint, sys, torch; m = feint.load('model'); assert 'transformers' not in sys.modules; "
        "print(torch.cat([m.encode_text(['a dog']), m.encode_frames(torch.ones(1, 4, 3, 32, 32))]).tolist())"
    )
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    expected = torch.cat([model.encode_text(["a dog"]), model.encode_frames(torch.ones(1, 4, 3, 32, 32))])
    assert_close(torch.tensor(json.loads(printed)), expected, **CLOSE)


def test_tied_and_frozen_weights_survive_and_blend_once(tmp_path):
    base = OwnEncoder()
    model = trained(copy.deepcopy(base), "all", "all")
    model.text[0].requires_grad_(False)
    tuned = copy.deepcopy(model.state_dict())
    export(model, tmp_path / "model", ExportConfig(blend=0.25), base)
    loaded = feint.load(tmp_path / "model", trust=True)
    assert loaded.text[1].weight is loaded.video[2].weight
    assert_close(
        loaded.state_dict(),
        {name: 0.25 * tuned[name] + 0.75 * value for name, value in base.state_dict().items()},
    )
    assert_close(model.state_dict(), tuned, atol=0, rtol=0)


def test_the_documented_encoder_trains_and_its_export_needs_trust(tmp_path, monkeypatch):
    (tmp_path / "my_module.py").write_text(snippet("An encoder of your own"))
    monkeypatch.syspath_prepend(tmp_path)
    model = trained(feint.load("my_module:MyEncoder"), "all", "frozen")
    export(model, tmp_path / "model", ExportConfig())
    del sys.modules["my_module"]
    with pytest.raises(InputError, match="--trust-model"):
        feint.load(tmp_path / "model")
    assert "my_module" not in sys.modules
    loaded = feint.load(tmp_path / "model", trust=True)
    assert_close(by_feint(loaded, clips(model)), by_feint(model, clips(model)), **CLOSE)


def test_an_export_that_would_differ_or_hold_nan_is_not_written(tmp_path):
    model = OwnEncoder()
    model.video[1] = torch.nn.ReLU()  # no state dict records this
    with pytest.raises(InputError, match="Nothing was written"):
        export(model, tmp_path / "model", ExportConfig())
    model.video[0].bias.data[0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        export(model, tmp_path / "model", ExportConfig())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "transformers"}, "came from there"),
        ({"blend": 0.5}, "starting weights"),
        ({"push": "a b"}, "OWNER/NAME"),
    ],
)
def test_impossible_exports_are_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        export(tiny_model(), tmp_path / "model", ExportConfig(**settings))


@pytest.mark.parametrize("name", ["internvideo1_tiny", "viclip_tiny", "internvideo2_clip_tiny"])
def test_the_internvideo_format_gives_upstreams_file_back(shared, name, tmp_path):
    golden = Golden(shared, name)
    export(
        feint.load(golden.write(tmp_path / "in.pth")), tmp_path / "out", ExportConfig(format="internvideo")
    )
    written, key = (
        torch.load(next((tmp_path / "out").glob("model.*")), weights_only=True),
        golden.facts["checkpoint_key"],
    )
    written = written[key] if key else written
    assert {name: t.shape for name, t in written.items()} == {
        name: t.shape for name, t in golden.weights.items()
    }
    for name in written.keys() - {"clip.text_mask_embedding"}:
        assert_close(written[name], golden.weights[name], msg=name)


@pytest.mark.parametrize("family", FROM_TRANSFORMERS)
def test_the_transformers_format_loads_in_automodel(family, tmp_path):
    from transformers import AutoImageProcessor

    model, out = trained(tiny_model(family)), tmp_path / "model"
    export(model, out, ExportConfig(format="transformers"))
    frames = clips(model)
    reference, found = by_transformers(out, frames)
    if family != "xclip":
        exec(snippet("transformers, without feint"), defined := {})
        images = reference.get_image_features(frames.flatten(0, 1)).pooler_output.unflatten(
            0, frames.shape[:2]
        )
        found = torch.cat([defined["pool"](images, out / "temporal_head.safetensors"), found[len(frames) :]])
    assert_close(found, by_feint(model, frames), **CLOSE)
    assert tuple(AutoImageProcessor.from_pretrained(out).image_mean) == model.preprocessing.mean


@pytest.mark.parametrize(
    "family", [FAMILIES[0], *(pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES[1:])]
)
def test_onnx_takes_any_batch_and_runs_without_feint(family, tmp_path):
    pytest.importorskip("onnxscript")
    model, out = trained(tiny_model(family)), tmp_path / "model"
    export(model, out, ExportConfig(format="onnx"))
    found = onnx.embeddings(out, clips(model), model.tokenize(TEXTS[:1]))
    assert_close(found, by_feint(model, clips(model))[:4], atol=1e-4, rtol=0)
    assert b"feint/models" not in (out / onnx.VIDEO).read_bytes()

    ramp = np.add.outer(np.arange(64), np.arange(128))[..., None] * [1.0, 0.5, 0.2]
    write_video(tmp_path / "clip.mp4", [(ramp + 5 * step).astype(np.uint8) for step in range(12)])
    script = "import sys; sys.modules.update(feint=None, torch=None)\n" + snippet("ONNX, without feint")
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    expected = (
        model.encode_video([tmp_path / "clip.mp4"])
        @ model.encode_text(["a dog sits", "a dog jumps over a log"]).T
    )
    assert_close(torch.tensor(json.loads(printed)), expected, atol=5e-3, rtol=0)


def test_a_damaged_model_folder_names_what_is_missing(tmp_path):
    whole = tiny_folder(tmp_path / "whole")
    for name in (folder.CONFIG, folder.WEIGHTS, folder.PREPROCESSING, "tokenizer.json"):
        broken = shutil.copytree(whole, tmp_path / "broken", dirs_exist_ok=True)
        for damage in (lambda path: path.write_text("{}"), lambda path: path.write_text("{"), os.remove):
            damage(broken / name)
            with pytest.raises(InputError, match=name):
                feint.load(broken)
    weights = load_file(whole / folder.WEIGHTS)
    del weights["text.head.norm.bias"]
    save_file(weights, broken / folder.WEIGHTS)
    shutil.copy(whole / "tokenizer.json", broken)
    with pytest.raises(InputError, match=r"Missing tensors \(1\): text\.head\.norm\.bias"):
        feint.load(broken)
