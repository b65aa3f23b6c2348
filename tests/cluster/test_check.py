import re
import shutil
from types import SimpleNamespace

import pytest
import torch
import webdataset

from feint.models.io.loading import load
from feint.pipeline.estimates import Estimates
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.memory import state_bytes
from feint.train.module import Finetuning
from feint.train.trainable import make_trainable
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
    sizes = Estimates(make_trainable(load(inputs / "model"), settings), settings, caption, 3, 64)
    step = sizes.device_bytes(0, torch.float32) - state_bytes(sizes.encoder, settings)
    assert step == pytest.approx(peak_bytes(module, batch), rel=0.3)


def test_a_model_that_reads_its_numbers_is_estimated_from_one_real_clip(inputs, tmp_path):
    settings = recipe_for(inputs, tmp_path, batch_size=32, frames=4).train
    plain, reading = (make_trainable(load(inputs / "model"), settings) for _ in range(2))
    reading.video.register_forward_hook(lambda module, inputs, output: output if output.any() else None)
    exact, scaled = (Estimates(model, settings, "a red ring", 0, 32) for model in (plain, reading))
    assert scaled.device_bytes(0, torch.float32) == pytest.approx(
        exact.device_bytes(0, torch.float32), rel=0.2
    )
    assert scaled.flops_per_clip == pytest.approx(exact.flops_per_clip, rel=0.1)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_card_under_an_old_driver_is_one_problem_and_the_estimates_go_on(check, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    outcome = check("--train.accelerator", "auto")
    assert outcome.status == 2 and outcome.err.count("cu126") == 1 and "GPU hours" in outcome.out


def test_every_missing_file_is_named_at_once(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    outcome = cli("check", "msrvtt", "--model", tmp_path / "weights.ckpt")
    names = [
        "MSRVTT_data.json",
        "msrvtt/videos",
        "train.9k.csv",
        "JSFUSION",
        "feint6k_msrvtt",
        "model_parse",
        "weights.ckpt",
    ]
    assert outcome.status == 2 and [name for name in names if outcome.err.count(name) != 1] == []


@pytest.mark.parametrize(
    "options", [[], ["--data.dataset", "null", "--train.video_layers", "head", "--train.max_steps", 600]]
)
def test_a_trial_takes_real_steps_and_leaves_nothing(inputs, tmp_path, check, options):
    before = sorted(inputs.rglob("*"))
    outcome = check("--try", "--train.objective", "lgt", "--negatives.selection", "false", *options)
    assert outcome.status == 0, outcome
    each = float(re.search(r"12 steps of 7 clips each, on 1 × the CPU in fp32: (\S+) s", outcome.out)[1])
    count, unit = re.search(r"projected: (\S+) (\w+)", outcome.out).groups()
    seconds = float(count) * {"seconds": 1, "minutes": 60}[unit]
    assert seconds > 0.9 * each * (600 if options else 3) > 0 and "measured memory" in outcome.out
    assert not (tmp_path / "run").exists() and sorted(inputs.rglob("*")) == before


def test_a_trial_finds_what_only_a_step_can(check, monkeypatch):
    monkeypatch.setattr(Finetuning, "backward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert check().status == 0
    outcome = check("--try", "--train.objective", "contrastive")
    assert outcome.status == 2 and re.search("ran out of memory .* train.chunk_size to 3", outcome.err)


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
