import numpy as np
import pytest
import torch
import torchvision.models
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from feint.data import flow
from feint.data.video.decoding import decode
from feint.data.video.writer import write_video
from feint.errors import InputError
from feint.records import Clip


def texture(height, width, seed=0):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(height, width, 3)), (2, 2, 0), mode="wrap"
    )
    return np.clip(128 + 50 * noise / noise.std(), 0, 255)


def gliding(picture, dx, dy, count=2):
    shifted = [ndimage.shift(picture, (n * dy, n * dx, 0), mode="grid-wrap") for n in range(count)]
    return np.clip(shifted, 0, 255).round().astype(np.uint8)


@settings(max_examples=12)
@given(
    st.floats(-5, 5),
    st.floats(-5, 5),
    st.sampled_from([(48, 64), (96, 96), (150, 200)]),
    st.sampled_from(["dis", "farneback"]),
)
def test_a_known_shift_is_recovered_within_a_third_of_a_pixel(dx, dy, size, method):
    field = flow.optical_flow(gliding(texture(*size), dx, dy), method)[0, :, 10:-10, 10:-10]
    assert torch.hypot(field[0] - dx, field[1] - dy).mean() < 0.3


def test_a_known_rotation_is_recovered():
    picture, angle = texture(128, 128), np.radians(2)
    turned = ndimage.rotate(picture, 2, reshape=False)  # anticlockwise on screen
    field = flow.optical_flow(np.clip([picture, turned], 0, 255).astype(np.uint8))[0].numpy()
    y, x = np.indices((128, 128)) - 63.5
    truth = [x * np.cos(angle) + y * np.sin(angle) - x, y * np.cos(angle) - x * np.sin(angle) - y]
    assert np.hypot(*(field - truth))[12:-12, 12:-12].mean() < 0.3


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (11, 11), (90, 7), (20, 200)])
def test_tiny_and_thin_frames_work(size):
    field = flow.optical_flow(np.random.default_rng(0).integers(0, 256, (2, *size, 3), np.uint8))
    assert field.shape == (1, 2, *size)
    assert field.isfinite().all()


def test_mirroring_and_resizing_agree_with_the_flow_of_altered_frames():
    frames = gliding(texture(96, 96), 3, 1)
    field = flow.optical_flow(frames)
    assert (flow.mirror_flow(field) - flow.optical_flow(frames[:, :, ::-1].copy())).abs().median() < 0.1
    assert flow.resize_flow(field, (48, 192))[0].flatten(1).median(1).values.tolist() == pytest.approx(
        [6, 0.5], abs=0.1
    )


def test_mean_subtraction_removes_a_pan_but_keeps_an_object_of_the_grounds_own_brightness():
    assert flow.subtract_mean_flow(flow.visible_flow(gliding(texture(96, 96), 3, 0))).abs().median() < 0.1
    frames = np.full((2, 96, 96, 3), (0, 130, 0), np.uint8)
    frames[0, 30:50, 30:50] = frames[1, 30:50, 33:53] = (255, 0, 0)  # both are 76 in grey
    field = flow.subtract_mean_flow(flow.visible_flow(frames))[0]
    assert field[0, 40, 51] == pytest.approx(3, abs=0.5)
    assert field[:, 80, 80].abs().max() < 0.3


def test_raft_gets_the_input_that_torchvision_documents(monkeypatch):
    """Its weights cannot be had everywhere, so these are random; the wiring is what is checked."""
    model = torchvision.models.get_model("raft_small", weights=None).eval()
    monkeypatch.setattr(flow, "_raft_model", lambda method: model)
    frames = gliding(texture(128, 128), 2, 0)
    pair = torch.from_numpy(frames).permute(0, 3, 1, 2)
    with torch.no_grad():
        expected = model(
            *torchvision.models.optical_flow.Raft_Small_Weights.DEFAULT.transforms()(pair[:1], pair[1:])
        )[-1]
    torch.testing.assert_close(flow.optical_flow(frames, "raft-small"), expected, atol=0.01, rtol=0.01)
    assert flow.optical_flow(frames[:, :50, :61], "raft-small").shape == (1, 2, 50, 61)


def test_raft_without_its_weights_says_what_to_do(monkeypatch):
    def offline(name, weights):
        assert name in torchvision.models.list_models()
        raise OSError("no network")

    monkeypatch.setattr(torchvision.models, "get_model", offline)
    with pytest.raises(InputError, match="or use dis"):
        flow.optical_flow(gliding(texture(32, 32), 1, 0), "raft-large")


def test_the_command_saves_every_field_paints_it_and_reuses_its_cache(cli, tmp_path, monkeypatch):
    video, out, array = tmp_path / "pan.mp4", tmp_path / "seen.mp4", tmp_path / "flow.npy"
    picture = texture(64, 80).astype(np.uint8)
    write_video(video, [np.roll(picture, 2 * n, axis=1) for n in range(35)], 25)
    command = ("motion", "flow", video, "--out", out, "--array", array, "--cache", tmp_path / "cache")
    assert cli(*command).out == f"{out}\n"
    fields = np.load(array)
    assert fields.shape == (34, 64, 80, 2)
    assert np.abs(fields[:, 8:-8, 8:-8] - [2, 0]).mean((1, 2, 3)).max() < 0.3
    red, green, blue = decode(out, Clip("x"), 1)[0, 32, 120].tolist()
    assert red > 200 and green < 60 and blue < 60

    assert "--overwrite" in cli(*command).err
    monkeypatch.setattr("feint.tools.motion.viewing.optical_flow", None)
    assert cli(*command, "--overwrite").status == 0
    assert cli("motion", "flow", video, "--out", video, "--overwrite").status == 2


@pytest.mark.parametrize(
    "name",
    [
        "nasa_13013_rotated.mp4",
        "nasa_13013_vfr.mp4",
        "testsrc2_odd_height_and_width_444.mp4",
        "discard_first_keyframe.mp4",
        "circle.gif",
    ],
)
def test_awkward_videos_play_frame_by_frame(shared, name):
    import json

    from feint.tools.motion.playback import frame_edges, play

    path = shared / "data/codecs" / name
    expected = json.loads(path.with_name("expected.json").read_text())[name]["frames"]
    edges = frame_edges(path)
    assert sum(1 for _ in play(path, edges, range(len(edges) - 1), 16)) == expected
