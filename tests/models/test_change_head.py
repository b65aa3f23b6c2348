"""The change head: what it reads of a clip, where it starts, and that it survives every export."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import feint
from feint import InputError
from feint.config.export import ExportConfig
from feint.data.rendered import random_scenes
from feint.data.video.writer import write_video
from feint.models.change_head import WAVES, describe
from feint.models.flow_stream import FlowStream
from feint.models.image_tower import use_change_head
from feint.models.io import folder, onnx
from feint.models.io.export import export
from feint.models.views import VIEWS, seen_as
from tests.models.test_export import CLOSE, clips
from tests.tiny import tiny_model

IMAGE_MODELS = ("clip", "siglip", "timm")
SIDE, WIDTH = 6, 48


def scene(places, seed=0):
    """(1, T, G, G, W) patches of a fixed background, with one thing at each frame's (row, column)."""
    random = torch.Generator().manual_seed(seed)
    patches = torch.randn(SIDE, SIDE, WIDTH, generator=random).repeat(len(places), 1, 1, 1)
    things = torch.randn(WIDTH, generator=random) + 0.3 * torch.randn(len(places), WIDTH, generator=random)
    for frame, place, thing in zip(patches, places, things, strict=True):
        frame[place] = thing
    return patches[None]


def parts(patches):
    """What changed, what moves, and its path as (WAVES, 2) for down and right."""
    described = describe(torch.zeros(1, patches.shape[1], 0), patches)[0]
    change, subject, path = described.split([WIDTH, WIDTH, 2 * WAVES])
    return change, subject, path.view(WAVES, 2)


def with_trained_head(family):
    model = tiny_model(family)
    use_change_head(model)
    with torch.no_grad():
        model.video.head.change.weight.normal_(0, 0.02, generator=torch.Generator().manual_seed(0))
    return model


def steady_clips(model):
    """Frames of which most stays in place, as the head needs."""
    frames = clips(model)
    frames[..., 12:, :] = frames[:, :1, :, 12:, :]
    return 0.8 * frames[:, :1] + 0.2 * frames


@pytest.mark.parametrize("count", [2, 4, 7])
def test_reversal_flips_the_change_and_keeps_the_subject(count):
    patches = scene([(n % SIDE, (2 * n) % SIDE) for n in range(count)])
    (change, subject, path), (back, same, back_path) = parts(patches), parts(patches.flip(1))
    assert change.norm() > 0.5 < subject.norm()
    assert_close(back, -change, atol=1e-5, rtol=0)
    assert_close(same, subject, atol=1e-5, rtol=0)
    assert_close(back_path, path * torch.tensor([[-1], [1], [-1]]), atol=1e-5, rtol=0)


def test_the_path_says_which_way_things_moved_and_a_mirror_swaps_only_left_and_right():
    right, down = scene([(2, n) for n in range(1, 5)]), scene([(n, 2) for n in range(1, 5)])
    (across, along), (along_too, across_too) = (parts(way)[2][0].abs() for way in (right, down))
    assert min(along, along_too) > 0.2 > 0.1 > max(across, across_too)
    (change, _, path), (mirrored_change, _, mirrored_path) = parts(right), parts(right.flip(3))
    assert_close(mirrored_change, change, atol=1e-5, rtol=0)
    assert_close(mirrored_path, path * torch.tensor([1, -1]), atol=1e-5, rtol=0)


def test_a_still_says_nothing_and_a_cut_next_to_nothing():
    still, other = scene([(1, 1)]), scene([(1, 1)], seed=1)
    for patches in (still, still.repeat(1, 4, 1, 1, 1)):
        assert not any(part.any() for part in parts(patches))
    assert parts(torch.cat([still, still, other, other], 1))[0].norm() < 0.05


@pytest.mark.parametrize("family", IMAGE_MODELS)
def test_it_starts_as_the_untouched_model(family):
    model = tiny_model(family)
    before = model.encode_frames(frames := steady_clips(model))
    use_change_head(model)
    assert_close(model.encode_frames(frames), before, **CLOSE)


@pytest.mark.parametrize("family", ["clip", "siglip"])
@pytest.mark.parametrize("layers", ["all", 1, "head", "frozen"])
def test_any_cut_gives_the_same_embedding_and_finite_gradients(family, layers):
    model = with_trained_head(family)
    whole = model.encode_frames(frames := steady_clips(model))
    model.freeze(layers, "head")
    frames[0] = frames[0, 0]  # a still, whose differences have no direction
    found = model.train().video_top(model.video_trunk(frames))
    assert_close(torch.nn.functional.normalize(found)[1:], whole[1:], **CLOSE)
    if layers != "frozen":
        found.sum().backward()
        assert all(p.grad.isfinite().all() for p in model.video.parameters() if p.requires_grad)


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_all_views_come_from_one_pass_and_equal_those_of_reordered_frames(family):
    model, passes = with_trained_head(family), []
    model.freeze("head", "head")
    frames, views = steady_clips(model), [view for view in VIEWS if view != "mirrored"]
    expected = [model.video_trunk(seen_as(view, frames)) for view in views]
    whole = model.video.frames_and_patches
    model.video.frames_and_patches = lambda *inputs: passes.append(1) or whole(*inputs)
    assert_close(model.trunk_views(frames, views), expected, atol=1e-4, rtol=0)
    assert len(passes) == 1
    assert (model.video_top(expected[0]) - model.video_top(expected[1])).norm(dim=1).min() > 0.1


@pytest.mark.parametrize("family", ["xclip", "internvideo1", "viclip", "siglip"])
def test_other_heads_get_their_views_too(family):
    model = tiny_model(family)
    model.freeze("head", "head")
    expected = [model.video_trunk(seen_as(view, clips(model))) for view in VIEWS]
    assert_close(model.trunk_views(clips(model), VIEWS), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "form"),
    [("timm", "feint"), *((f, k) for f in ("clip", "siglip") for k in ("feint", "transformers"))],
)
def test_it_is_exported_and_read_back(tmp_path, family, form):
    model = with_trained_head(family)
    export(model, tmp_path / "out", ExportConfig(format=form))
    frames = steady_clips(model)
    assert_close(feint.load(tmp_path / "out").encode_frames(frames), model.encode_frames(frames), **CLOSE)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_it_runs_in_onnx(tmp_path, family):
    model = with_trained_head(family)
    export(model, tmp_path / "out", ExportConfig(format="onnx"))
    frames = steady_clips(model)
    frames[0] = frames[0, 0]
    found = onnx.embeddings(tmp_path / "out", frames, model.tokenize(["a cat"]))[: len(frames)]
    assert_close(found, model.encode_frames(frames), atol=1e-4, rtol=0)


def test_it_goes_under_a_flow_stream(tmp_path):
    use_change_head(model := FlowStream(tiny_model("siglip")))
    folder.save(model, tmp_path / "model")
    assert feint.load(tmp_path / "model").video.sees_change


def test_a_head_that_has_learned_is_never_replaced():
    tuned = tiny_model("siglip")
    torch.nn.init.ones_(tuned.video.head[1].widen.weight)
    for model in (tuned, tiny_model("xclip"), tiny_model("internvideo1")):
        with pytest.raises(InputError, match=r"set train\.temporal_head to own"):
            use_change_head(model)


def test_rounded_weights_take_half_the_disk_and_lose_nothing_more(tmp_path):
    model = with_trained_head("siglip")
    folder.save(model, tmp_path / "whole")
    model.round_to_bf16()
    folder.save(model, tmp_path / "half")
    whole, half = ((tmp_path / name / folder.WEIGHTS).stat().st_size for name in ("whole", "half"))
    again = feint.load(tmp_path / "half")
    assert half < 0.52 * whole and again.bf16
    assert_close(again.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_python_and_the_command_give_a_rounded_model_the_same_vectors(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    model = with_trained_head("siglip")
    model.round_to_bf16()
    folder.save(model, tmp_path / "model")
    write_video(path := tmp_path / "clip.mp4", random_scenes(1, seed=0)[0].frames(8, 32))
    assert cli("embed", tmp_path / "model", path, "--out", tmp_path / "e.npy").status == 0
    vectors = feint.load(tmp_path / "model").encode_video(path)
    assert_close(vectors, torch.from_numpy(np.load(tmp_path / "e.npy")))
    exact = next(model.encode_decoded(model.decode_files([path])))
    assert not torch.equal(vectors[0], exact) and vectors[0] @ exact > 0.99
