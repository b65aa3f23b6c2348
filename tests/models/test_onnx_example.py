"""The manual's ONNX example gives feint's vectors for videos as phones and cameras write them."""

import shutil
from dataclasses import replace

import pytest
import torch

from feint.config.export import ExportConfig
from feint.models.io.export import export
from tests.models.snippets import snippet
from tests.tiny import tiny_model

pytest.importorskip("onnxscript")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[{}, {"fit": "squash", "sampling": "ends"}], ids=["crop", "whole"])
def exported(request, tmp_path_factory):
    model, place = tiny_model(), tmp_path_factory.mktemp("outside")
    model.preprocessing = replace(model.preprocessing, **request.param)
    export(model, place / "model", ExportConfig(format="onnx"))
    return model, place


@pytest.mark.parametrize(
    "name", ["nasa_13013_rotated", "nasa_13013_vfr", "nasa_13013_hdr", "sar_2x1", "test_non_zero_start"]
)
def test_the_example_sees_what_feint_sees(exported, shared, name, monkeypatch):
    model, place = exported
    monkeypatch.chdir(place)
    shutil.copyfile(shared / f"data/codecs/{name}.mp4", "clip.mp4")
    exec(snippet("ONNX, without feint"), found := {})
    assert (torch.from_numpy(found["video"]) - model.encode_video(["clip.mp4"])).norm() < 5e-3
