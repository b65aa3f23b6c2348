import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.motion_classes import write_directions
from feint.cli import main
from feint.errors import InputError
from feint.tools.motion.clip_lists import read_clips, split_clips
from feint.tools.motion.fusion import Fuser
from feint.tools.motion.model import load
from feint.tools.motion.networks import STREAMS
from feint.tools.motion.snippets import Sampling, Snippets


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_groups_come_from_ucf_names_people_and_mirror_twins(tmp_path):
    together = [
        ["a/v_A_g01_c01.avi", "a/v_A_g01_c02.avi"],
        ["a/v_A_g02_c01.avi"],
        ["a/person01_a.mp4", "b/Person1_b_mirror.mp4"],
        ["a/7.mp4", "a/7_flipped.mp4"],
        ["b/7.mp4"],
    ]
    touch(tmp_path, *(name for names in together for name in names))
    groups = {}
    for clip in read_clips(tmp_path, None, None):
        groups.setdefault(clip.group, []).append(clip.path.relative_to(tmp_path).as_posix())
    assert sorted(map(sorted, groups.values())) == sorted(map(sorted, together))
    with pytest.raises(InputError, match="finds nothing"):
        read_clips(tmp_path, None, r"g\d+")


def test_ucf_lists_take_the_class_from_the_folder(tmp_path):
    touch(tmp_path / "UCF", "Hammering/v_Hammering_g08_c01.avi", "HammerThrow/v_HammerThrow_g08_c01.avi")
    listing = tmp_path / "trainlist01.txt"
    listing.write_bytes(
        b"Hammering/v_Hammering_g08_c01.avi 35\r\n\r\nHammerThrow/v_HammerThrow_g08_c01.avi\r\n"
    )
    clips = read_clips(listing, tmp_path / "UCF", None)
    assert [clip.label for clip in clips] == ["Hammering", "HammerThrow"]
    with pytest.raises(InputError, match="both a train and a test clip"):
        split_clips(clips, clips[:1], 0.2, 0)
    listing.write_text("Hammering/missing.avi 35")
    with pytest.raises(InputError, match="line 1"):
        read_clips(listing, tmp_path / "UCF", None)


@pytest.mark.parametrize("fusion", ["mean", "svm"])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_confident_stream_at_chance_does_not_outvote_a_modest_one_that_is_right(fusion, classes):
    random = np.random.default_rng(0)
    labels = np.arange(224) % classes
    logits = np.stack([10 * random.normal(size=(224, classes)), np.eye(classes)[labels]], axis=1)
    assert np.mean(Fuser([1, 1])(logits).argmax(1) == labels) < 0.8
    probabilities = Fuser.fit(logits[:24], labels[:24], fusion)(logits[24:])
    assert np.mean(probabilities.argmax(1) == labels[24:]) > 0.97
    assert probabilities.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("architecture", "seen"),
    [("single-frame", [5]), ("late", [0, 10]), ("early", range(10)), ("slow", range(10))],
)
def test_each_fusion_reads_its_frames_and_only_those_of_its_own_clip(architecture, seen):
    torch.manual_seed(0)
    network = STREAMS[architecture][architecture]("test_resnet", 3, pretrained=False).eval()
    snippets = (255 * torch.rand(2, 11, 3, 32, 32)).requires_grad_()
    network(snippets)[1].sum().backward()
    assert snippets.grad.flatten(2).any(2).nonzero().tolist() == [[1, frame] for frame in seen]


@pytest.fixture(scope="module")
def directions(tmp_path_factory):
    root = tmp_path_factory.mktemp("directions")
    write_directions(root / "train", 10, seed=0, size=48)
    write_directions(root / "test", 2, seed=1, size=48)
    for unused in [*root.glob("*/up"), *root.glob("*/down")]:
        shutil.rmtree(unused)
    return root


@pytest.fixture(scope="module")
def model(directions):
    quick = ["--snippets", "2"]
    assert (
        main(["motion", "train", str(directions / "train"), "--out", str(directions / "model"), *quick]) == 0
    )
    return directions / "model"


def test_left_is_told_from_right_by_a_model_that_was_moved(cli, model, directions, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    outcome = cli("motion", "predict", copy, tmp_path / "broken.mp4", directions / "test")
    rows = [line.split("\t") for line in outcome.out.splitlines()]
    assert (
        [label for _, label, _ in rows]
        == [Path(path).parent.name for path, _, _ in rows]
        == ["left"] * 2 + ["right"] * 2
    )
    assert all(0.5 <= float(confidence) <= 1 for *_, confidence in rows)
    assert outcome.status == 2 and "broken.mp4" in outcome.err


def test_batches_are_mirrored_only_on_request_and_then_flow_turns_round(directions, tmp_path):
    snippets = Snippets(Sampling(size=32, fps=12, snippets=1, flow="dis"), tmp_path)
    snippets.fill([path := directions / "train/right/0.mp4"])
    ways = [
        next(snippets.batches([[path]], "flow", 24, mirror, 0))[0][:, :, 0].sum((1, 2, 3)).sign()
        for mirror in (False, True)
    ]
    assert [set(way.tolist()) for way in ways] == [{1}, {-1, 1}]


@pytest.mark.parametrize(
    "change", [{"format": 2}, {"backbone": "hf-hub:someone/thing"}, {"classes": ["one"]}, {"sampling": None}]
)
def test_a_damaged_model_folder_is_refused(cli, model, directions, tmp_path, change):
    (tmp_path / "model.safetensors").symlink_to(model / "model.safetensors")
    (tmp_path / "motion.json").write_text(
        json.dumps(json.loads((model / "motion.json").read_text()) | change)
    )
    assert cli("motion", "predict", tmp_path, directions / "test/left/0.mp4")[:2] == (2, "")


def test_a_released_folder_is_read_and_replaced(cli, model, directions, tmp_path):
    released = shutil.copytree(model, tmp_path / "released", ignore=shutil.ignore_patterns("motion.json"))
    described = json.loads((model / "motion.json").read_text()) | {"format": "feint-motion", "version": 1}
    (released / "config.json").write_text(json.dumps(described))
    clip = directions / "test/left/0.mp4"
    assert cli("motion", "predict", released, clip)[:2] == cli("motion", "predict", model, clip)[:2]
    load(released).save(released, {})
    assert {path.name for path in released.iterdir()} == {"motion.json", "metrics.json", "model.safetensors"}


def test_mistakes_stop_before_training_and_write_nothing(cli, model, directions, tmp_path):
    out = tmp_path / "model"
    for arguments, message in [
        ((directions / "train", "--out", model), "--overwrite"),
        ((directions / "train", "--out", directions / "test", "--overwrite"), "not a model of"),
        ((directions / "train", "--out", out, "--backbone", "nothing"), "not a timm model"),
        ((directions / "train", "--out", out, "--group", "mp4"), "No split by group"),
    ]:
        outcome = cli("motion", "train", *arguments)
        assert outcome.status == 2 and message in outcome.err
    assert not out.exists()


@pytest.mark.slow
def test_compare_shows_that_only_motion_tells_directions_apart(cli, tmp_path):
    write_directions(tmp_path / "train", 16, seed=2, size=48)
    write_directions(tmp_path / "test", 15, seed=3, size=48)
    options = (
        "--size",
        32,
        "--snippets",
        3,
        "--compare",
        "--fusion",
        "svm",
        "--json",
        tmp_path / "scores.json",
    )
    outcome = cli(
        "motion",
        "train",
        tmp_path / "train",
        "--test",
        tmp_path / "test",
        "--out",
        tmp_path / "model",
        *options,
    )
    accuracy = json.loads((tmp_path / "scores.json").read_text())["accuracy"]
    assert all(name in outcome.out for name in STREAMS)
    assert accuracy["two-stream"]["test"] >= 95
    assert accuracy["single-frame"]["test"] < 45


def test_lists_and_tables_in_any_letter_case(tmp_path):
    (tmp_path / "Wave").mkdir()
    for name in "abc":
        (tmp_path / f"Wave/{name}.avi").touch()
    (tmp_path / "LIST.TXT").write_text("Wave/a.avi 1\nWave/b.avi 1\nWave/c.avi 1\n")
    (tmp_path / "table.csv").write_text("video,label\na,wave\nb,Wave\nc,Wave\n")
    assert read_clips(tmp_path / "LIST.TXT", None, None) == read_clips(tmp_path / "table.csv", None, None)
