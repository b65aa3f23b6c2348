import numpy as np
import pytest
import torch

import feint
from feint.config.export import ExportConfig
from feint.data.rendered import Scene
from feint.data.transforms import as_tensor
from feint.errors import InputError
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.flow_stream import FlowStream, clip_fields
from feint.models.io.export import export
from feint.models.io.folder import save
from feint.models.io.loading import is_import_path

SIZES = Sizes(
    size=32,
    patch=8,
    width=64,
    layers=2,
    global_blocks=1,
    text_width=64,
    text_layers=1,
    context=16,
    embedding=16,
)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    save(random_internvideo(SIZES, 8, 0), folder := tmp_path_factory.mktemp("start") / "model")
    return folder


def clips(model):
    scenes = np.stack(
        [Scene("red", "ball", action, "road", 0).frames(8, 32) for action in ("rises", "falls")]
    )
    return model.preprocessing.normalise(torch.stack([as_tensor(scene) for scene in scenes]))


def awake(start):
    model = feint.load(f"flow:{start}")
    torch.nn.init.normal_(model.flow.out.weight, generator=torch.Generator().manual_seed(0))
    return model


def test_untrained_it_embeds_as_its_base_and_its_fields_point_the_right_way(start):
    base, model = feint.load(start), feint.load(f"flow:{start}")
    torch.testing.assert_close(model.encode_frames(clips(base)), base.encode_frames(clips(base)))
    rises, falls = clip_fields(clips(base), base.preprocessing)[:, :, 1].mean((1, 2, 3))
    assert rises < -0.1 and falls > 0.1


@pytest.mark.parametrize("trained", ["all", 1, "head", "frozen"])
def test_any_cut_gives_the_same_embedding_and_a_gradient_to_all_that_learns(start, trained):
    model = awake(start)
    expected = model.encode_frames(clips(model))
    assert (expected - feint.load(start).encode_frames(clips(model))).abs().max() > 0.01
    model.freeze(trained, "frozen")
    embeddings = model.video_top(model.video_trunk(clips(model)))
    torch.testing.assert_close(torch.nn.functional.normalize(embeddings), expected)
    (model.log_scale * embeddings.square().sum()).backward()
    assert all((parameter.grad is not None) == parameter.requires_grad for parameter in model.parameters())
    assert all(parameter.grad.any() for parameter in model.flow.parameters())


def test_reordered_frames_get_their_own_flow(start):
    model = awake(start)
    backwards = model.encode_orders(clips(model), [list(range(8))[::-1]])[0]
    torch.testing.assert_close(backwards, model.encode_frames(clips(model).flip(1)))


def test_a_saved_model_loads_without_trust(start, tmp_path):
    model = awake(start)
    export(model, tmp_path / "model", ExportConfig())
    loaded = feint.load(tmp_path / "model")
    assert isinstance(loaded, FlowStream)
    torch.testing.assert_close(loaded.encode_frames(clips(model)), model.encode_frames(clips(model)))
    with pytest.raises(InputError, match="OpenCV"):
        export(model, tmp_path / "graph", ExportConfig(format="onnx"))
    with pytest.raises(InputError, match="already"):
        feint.load(f"flow:{tmp_path / 'model'}")


def test_the_prefix_hides_no_import_path():
    assert is_import_path("flow:package.module:Class")
    assert not is_import_path("flow:viclip")
