import re
import shutil
from types import SimpleNamespace

import pytest
import webdataset

from feint.models.io.loading import load
from feint.pipeline.estimates import footprint
from feint.train.checkpoint.folder import Checkpoints
from feint.train.weights import make_trainable
from tests.cluster.small import recipe_for
from tests.cluster.test_memory import module_and_batch, peak_bytes


@pytest.fixture
def check(inputs, tmp_path, cli):
    return lambda *options: cli("check", inputs / "recipe.yaml", "--out", tmp_path / "run", *options)


def test_the_estimated_steps_are_those_taken(inputs, tmp_path, cli, check):
    options = ["--data.dataset", "null", "--train.objective", "contrastive", "--train.max_steps", "null"]
    options += ["--train.epochs", 1.5, "--data.test.verbs", inputs / "test.jsonl"]
    outcome = check(*options)
    assert outcome.status == 0 and not re.search("warning|problem", outcome.out), outcome
    assert not (tmp_path / "run").exists()
    assert cli("train", inputs / "recipe.yaml", "--out", tmp_path / "run", *options).status == 0
    assert f" {Checkpoints(tmp_path / 'run').progress().steps} steps of 7 clips" in outcome.out
    assert "is at step 8 of 8" in check(*options).out
    assert "train.seed: 0 -> 1" in check(*options, "--train.seed", 1).err


def test_the_estimated_memory_is_near_the_measured(inputs, tmp_path):
    settings = recipe_for(inputs, tmp_path, batch_size=64, frames=4).train
    module, batch = module_and_batch(inputs, tmp_path, clips=64, chunks=1, frames=4)
    caption = module.plan.batcher.examples.candidates(3)[0].wordings[0]
    estimate = footprint(make_trainable(load(inputs / "model"), settings), caption, 4).device_bytes(
        settings, False
    )
    print(estimate, peak_bytes(module, batch))
    assert 0.7 < estimate / peak_bytes(module, batch) < 2


def test_one_look_finds_every_problem(tmp_path, check):
    (tmp_path / "empty").mkdir()
    outcome = check(
        "--data.videos", tmp_path / "empty", "--model", "nonesuch", "--data.test.t", tmp_path / "t.csv"
    )
    assert outcome.status == 2
    assert re.findall(r"^problem +(\w+)", outcome.out, re.MULTILINE) == ["clips", "tests", "model"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--train.devices", 36, "--train.batch_size", 64], "cannot be shared by 36"),
        (["--train.text_layers", 9], "has 2 layers"),
        (["--train.objective", "lgtt"], "Did you mean lgt"),
        (
            ["--train.accelerator", "cuda", "--train.devices", 64, "--train.batch_size", 64],
            "GPU",
        ),
        (["--negatives.generator", "absent.Generator"], "Cannot import"),
    ],
)
def test_settings_that_would_fail(check, options, message):
    outcome = check(*options)
    assert outcome.status == 2 and message in outcome.err


def test_overlap_is_reported(inputs, tmp_path, check):
    (tmp_path / "t.jsonl").write_text("".join((inputs / "clips.jsonl").read_text().splitlines(True)[-10:]))
    options = ["--data.test.t", tmp_path / "t.jsonl"]
    assert "10 videos overlap the annotations, and will not be trained on" in check(*options).out
    leaked = check(*options, "--data.train_ids", inputs / "clips.jsonl")
    assert re.search("warning .* 10 videos overlap the training clips", leaked.out)


def test_videos_that_do_not_decode(inputs, tmp_path, check):
    for video in shutil.copytree(inputs / "videos", tmp_path / "videos").iterdir():
        video.write_text("<html>Not found</html>")
    assert (
        "that were tried can be read"
        in check("--data.videos", tmp_path / "videos", "--data.dataset", "null").err
    )


def test_too_little_disk(check, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    assert re.search(r"^problem +disk", check().out, re.MULTILINE)


def test_a_recipe_may_name_a_webdataset(inputs, tmp_path, cli):
    with webdataset.TarWriter(str(tmp_path / "00000.tar")) as writer:
        for video in inputs.glob("videos/clips-0000*"):
            writer.write(
                {"__key__": video.stem, "mp4": video.read_bytes(), "txt": f"a red ring {video.stem}"}
            )
    (tmp_path / "recipe.yaml").write_text(
        f"out: run\nmodel: {inputs}/model\ndata: {{annotations: .}}\n"
        f"train: {{objective: contrastive, max_steps: 1}}"
    )
    assert "clips in 1 tars" in cli("check", tmp_path / "recipe.yaml").out
    assert "Training on 10 clips" in cli("train", tmp_path / "recipe.yaml").err
    assert "10 clips" in cli("prepare", tmp_path, "--out", tmp_path / "dataset").out
