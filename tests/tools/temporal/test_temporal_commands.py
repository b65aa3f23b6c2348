import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from feint.cli import main
from feint.data.rendered import Scene
from feint.data.video.writer import write_video
from feint.tools.backbone import ImageBackbone


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Class folders of clips, one of them damaged, and a model of them."""
    root = tmp_path_factory.mktemp("temporal")
    for colour, shape, ground in (("red", "ball", "grass"), ("white", "cross", "water")):
        for seed in range(4):
            write_video(
                root / f"videos/{shape}/{seed}.mp4",
                Scene(colour, shape, "grows", ground, seed).frames(12, 64),
            )
    (root / "videos/ball/broken.mp4").write_text("no video")
    arguments = [
        "--out",
        root / "model",
        "--cache",
        root / "cache",
        "--json",
        root / "train.json",
        "--size",
        64,
    ]
    assert (
        main(
            [
                "temporal",
                "train",
                *map(str, [root / "videos", *arguments, "--steps", 5, "--validation", 0.25]),
            ]
        )
        == 0
    )
    return root


def test_training_reports_on_held_out_videos_and_keeps_its_model(cli, work):
    assert json.loads((work / "train.json").read_text())["order"]["videos"] == 2
    assert {path.suffix for path in (work / "model").iterdir()} == {".json", ".safetensors"}
    assert "already exists" in cli("temporal", "train", work / "videos", "--out", work / "model").err


def test_search_reads_the_cache(cli, work, tmp_path, monkeypatch):
    monkeypatch.delattr(ImageBackbone, "vectors")
    videos, outputs = work / "videos", ("--picture", tmp_path / "map.png", "--json", tmp_path / "out.json")
    query = ("--like", videos / "cross/0.mp4", "--top", 3, "--labels", videos)
    outcome = cli("temporal", "search", work / "model", videos, *query, "--cache", work / "cache", *outputs)
    results = json.loads((tmp_path / "out.json").read_text())
    assert {hit["video"] for hit in results["similar"]} == {str(videos / f"cross/{n}.mp4") for n in (1, 2, 3)}
    assert (results["map"]["model"], results["map"]["videos"]) == (100, 8)
    assert "broken.mp4" in outcome.err
    assert Image.open(tmp_path / "map.png").width > 500


def test_order_of_photos(cli, work, tmp_path):
    names = [f"{letter}.png" for letter in "dbfaec"]
    for name, frame in zip(names, Scene("red", "ball", "grows", "grass", 9).frames(6, 64), strict=True):
        Image.fromarray(frame).save(tmp_path / name)
    truth = tmp_path / "truth.txt"
    order = ("temporal", "order", work / "model", tmp_path, "--first", "d.png", "--truth", truth)
    truth.write_text("\n".join(names))
    *listed, verdict = cli(*order).out.splitlines()
    assert listed == [str(tmp_path / name) for name in names] and verdict.startswith("Kendall distance: 0.0")
    truth.write_text("\n".join([names[0], *names[:0:-1]]))
    assert "Kendall distance: 100.0" in cli(*order).out
    truth.write_text("d.png\nz.png")
    assert "truth.txt, line 2: z.png" in cli(*order).err
    truth.write_text("d.png")
    assert "does not list" in cli(*order).err


def test_order_of_videos(cli, work, tmp_path):
    cli(
        "temporal",
        "order",
        work / "model",
        work / "videos",
        "--cache",
        work / "cache",
        "--json",
        tmp_path / "out.json",
    )
    figures = json.loads((tmp_path / "out.json").read_text())["order"]
    assert figures["videos"] == 8 and figures["model"] < 25


def test_ready_features(cli, work, tmp_path):
    for n, length in enumerate([9, 9, 9, 3]):
        np.save(tmp_path / f"{n}.npy", np.random.default_rng(n).normal(size=(length, 6)))
    outcome = cli("temporal", "train", tmp_path, "--out", tmp_path / "model", "--steps", 3)
    assert "Left out 1 videos with fewer than 5 frames" in outcome.err
    assert (
        len(
            cli(
                "temporal", "search", tmp_path / "model", tmp_path, "--like", tmp_path / "0.npy"
            ).out.splitlines()
        )
        == 3
    )
    assert "takes .npy" in cli("temporal", "order", tmp_path / "model", work / "videos").err
    np.save(tmp_path / "4.npy", np.full((9, 6), np.nan))
    assert "4.npy hold NaN" in cli("temporal", "order", tmp_path / "model", tmp_path).err


@pytest.mark.parametrize("name", ["local-dir:elsewhere", "resnet18.nonsense", "nonsense"])
def test_a_model_folder_names_only_timms_own_models(cli, work, tmp_path, name):
    description = json.loads((work / "model/temporal.json").read_text())
    description["encoder"]["timm"] = name
    (tmp_path / "temporal.json").write_text(json.dumps(description))
    (tmp_path / "head.safetensors").symlink_to(work / "model/head.safetensors")
    assert "is not a timm model" in cli("temporal", "order", tmp_path, work / "videos").err


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_mambaout"])
def test_tokens_of_each_layout_have_the_models_width(name):
    backbone = ImageBackbone(name, 64, pretrained=False)
    tokens = backbone.tokens(np.zeros((2, 48, 80, 3), np.uint8))
    assert (len(tokens), tokens.shape[2]) == (2, timm.create_model(name).num_features)
    assert torch.isfinite(tokens).all()
