"""Official checkpoint files: equal to upstream when whole, refused by name when not."""

import argparse
import math
import os

import pytest
import torch
from safetensors.torch import save_file

import feint
from feint import InputError
from feint.models.backbones import official
from tests.models.goldens import Golden

TINY = ["internvideo1_tiny", "viclip_tiny", "internvideo2_clip_tiny"]


@pytest.fixture(scope="module")
def goldens(shared):
    return {name: Golden(shared, name) for name in TINY}


@pytest.mark.parametrize("name", TINY)
def test_embeddings_and_token_ids_match_upstream(goldens, name, tmp_path):
    golden = goldens[name]
    model = feint.load(golden.write(tmp_path / "model.pth"))
    assert golden.error(model) < 1e-5
    ids = model.tokenize(golden.facts["captions"]).ids
    assert torch.equal(ids, torch.tensor(golden.facts["token_ids"])[:, : ids.shape[1]])
    assert not model.training
    assert model.preprocessing.fit == ("crop" if name == TINY[0] else "squash")


@pytest.mark.slow
def test_b16_matches_upstream(shared, tmp_path):
    golden = Golden(shared, "internvideo1_b16")
    assert golden.error(feint.load(golden.write(tmp_path / "model.ckpt"))) < 1e-5


@pytest.mark.parametrize(("temperature", "scale"), [(0.05, 20), (0.001, 100)])
def test_the_temperature_is_inverted_and_clamped(goldens, tmp_path, temperature, scale):
    golden = goldens["viclip_tiny"]
    path = golden.write(tmp_path / "model.pth", golden.weights | {"temp": torch.tensor(temperature)})
    assert feint.load(path).log_scale.item() == pytest.approx(math.log(scale))


def test_flat_half_precision_and_safetensors_files_load_as_float32(goldens, tmp_path):
    golden = goldens["internvideo1_tiny"]
    weights = {name: tensor.half() for name, tensor in golden.weights.items()} | {
        "decoder.bias": torch.ones(3)
    }
    torch.save(weights, tmp_path / "pytorch_model.bin")
    save_file(weights, tmp_path / "weights.safetensors")
    for path in tmp_path.iterdir():
        model = feint.load(path)
        assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
        assert golden.error(model) < 1e-2


class Settings(dict):
    pass


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_other_pickled_objects_are_skipped_and_never_run(goldens, tmp_path, zipped):
    golden, marker = goldens["internvideo1_tiny"], tmp_path / "ran"
    extras = {
        "hyper_parameters": Settings(a=argparse.Namespace(b={1, 2})),
        "callbacks": {Settings: MakesFolder(marker)},
    }
    torch.save(
        {"state_dict": golden.weights, **extras}, tmp_path / "m.ckpt", _use_new_zipfile_serialization=zipped
    )
    assert golden.error(feint.load(tmp_path / "m.ckpt")) < 1e-5
    assert not marker.exists()
    torch.load(tmp_path / "m.ckpt", weights_only=False)
    assert marker.exists()


def three_files(golden, folder):
    head = ("vision_encoder.clip_projector.", "vision_align.", "temp")
    vision = {
        name.removeprefix("vision_encoder."): value
        for name, value in golden.weights.items()
        if "vision_encoder." in name
    }
    # The trunk's own pooling head is stale: the third file must win.
    trunk = {name: -value if name.startswith("clip_projector") else value for name, value in vision.items()}
    text = {name: value for name, value in golden.weights.items() if name.startswith("text_encoder.")}
    contents = {
        "stage1/S14/S14_dist_1B_stage2/pytorch_model.bin": {
            "model": trunk | {"clip_decoder.0.w": torch.ones(1)}
        },
        "mobileclip_blt.pt": text | {"image_encoder.stem": torch.ones(1), "logit_scale": torch.ones(())},
        "clip/S14/pytorch_model.bin": {
            "module": {n: v for n, v in golden.weights.items() if n.startswith(head)}
        },
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        torch.save(content, folder / name)


def test_internvideo2_loads_from_its_three_files_and_names_an_absent_one(goldens, tmp_path):
    three_files(goldens[TINY[2]], tmp_path)
    assert goldens[TINY[2]].error(feint.load(tmp_path)) < 1e-5
    (tmp_path / "mobileclip_blt.pt").unlink()
    with pytest.raises(InputError, match="mobileclip_blt"):
        feint.load(tmp_path)


def test_a_short_name_fetches_its_files_and_shows_the_licence(goldens, tmp_path, monkeypatch, capsys):
    three_files(goldens[TINY[2]], tmp_path)
    monkeypatch.setattr(official, "hub_file", lambda repository, name: tmp_path / name)
    assert goldens[TINY[2]].error(feint.load("internvideo2-clip-s14")) < 1e-5
    assert "non-commercial" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        (TINY[0], "clip.visual.transformer.temporal_cls_token"),
        (TINY[0], "clip.visual.conv1.weight"),
        (TINY[0], "clip.visual.transformer.dec.0.attn.in_proj_bias"),
        (TINY[1], "vision_encoder.temporal_positional_embedding"),
        (TINY[1], "temp"),
        (TINY[2], "vision_encoder.blocks.1.ls2.gamma"),
        (TINY[2], "vision_align.0.weight"),
    ],
)
def test_a_missing_tensor_is_named(goldens, tmp_path, name, lost):
    weights = {key: value for key, value in goldens[name].weights.items() if key != lost}
    with pytest.raises(InputError, match=lost):
        feint.load(goldens[name].write(tmp_path / "model.pth", weights))


@pytest.mark.parametrize("name", ["clip.visual.adapter.weight", "clip.ln_final.bias"])
def test_an_unexpected_or_misshapen_tensor_is_named(goldens, tmp_path, name):
    golden = goldens[TINY[0]]
    with pytest.raises(InputError, match=name):
        feint.load(golden.write(tmp_path / "model.ckpt", golden.weights | {name: torch.ones(3)}))


def test_cut_off_and_foreign_files_are_refused(goldens, tmp_path):
    path = goldens[TINY[0]].write(tmp_path / "model.ckpt")
    for content in (path.read_bytes()[:100_000], b"", b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.ckpt is cut off or is not a checkpoint"):
            feint.load(path)
    torch.save({"fc.weight": torch.ones(2)}, path)
    with pytest.raises(InputError, match=r"lacks clip\.visual.*fc\.weight"):
        feint.load(path)


@pytest.mark.parametrize(
    ("name", "message"), [("internvideo-l-14", "Did you mean internvideo-l14"), ("runs/a.ckpt", "not a file")]
)
def test_a_name_that_is_no_model_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        feint.load(name)
