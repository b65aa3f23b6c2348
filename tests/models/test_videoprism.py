"""VideoPrism gives transformers' own embeddings, and goes back into its layout."""

import pytest
import torch
from torch.testing import assert_close

import feint
from feint.config.export import ExportConfig
from feint.models.encoder import unit
from feint.models.io.export import export
from tests.models.test_export import clips, trained
from tests.models.test_pretrained import CLOSE, TEXTS, by_feint
from tests.tiny import FRAMES, SIZE, tiny_model, tiny_source


def by_transformers(name, frames):
    from transformers import AutoModel, AutoProcessor

    model, found = AutoModel.from_pretrained(name, output_loading_info=True)
    assert not any(found.values())
    tokens = AutoProcessor.from_pretrained(name)(text=TEXTS, return_tensors="pt")
    output = model(frames, **tokens, interpolate_pos_encoding=True)
    return unit(torch.cat([output.video_embeds, output.text_embeds]))


@pytest.mark.parametrize("count", [FRAMES, 1, 3, 7])
def test_any_number_of_frames_equals_transformers(count, monkeypatch):
    monkeypatch.setattr("feint.models.backbones.videoprism.QUERIES_PER_BLOCK", 5)
    frames = torch.randn(2, count, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(count))
    expected = by_transformers(tiny_source("videoprism"), frames)
    assert_close(by_feint(tiny_model("videoprism"), frames), expected, **CLOSE)


def test_frames_are_prepared_as_its_processor_declares():
    from transformers import AutoProcessor

    video = torch.randint(256, (FRAMES, 3, 48, 80), dtype=torch.uint8)
    expected = AutoProcessor.from_pretrained(tiny_source("videoprism"))(
        videos=video,
        size={"height": SIZE, "width": SIZE},
        do_normalize=False,
        do_sample_frames=False,
        return_tensors="pt",
    ).pixel_values_videos[0]
    preprocessing = tiny_model("videoprism").preprocessing
    assert preprocessing.frames == FRAMES
    assert_close(preprocessing.normalise(preprocessing.resize(video)), expected, atol=1 / 255, rtol=0)


def test_a_trained_model_goes_back_to_transformers(tmp_path):
    model = trained(tiny_model("videoprism"), "all", "all")
    export(model, tmp_path / "model", ExportConfig(format="transformers"))
    assert_close(by_transformers(tmp_path / "model", clips(model)), by_feint(model, clips(model)), **CLOSE)
    assert feint.load(tmp_path / "model").family == "videoprism"
