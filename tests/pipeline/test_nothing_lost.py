import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import feint
from feint.config.recipe import load_recipe
from feint.errors import InputError
from feint.files import atomic
from feint.pipeline import jobs, stages
from feint.pipeline import run as run_module
from tests.pipeline.tiny_project import contents, cut_short, edit_caption, metrics


def text_vector(model):
    return feint.load(model).encode_text(["a ball rises"])


def test_training_on_from_a_runs_own_model(finished):
    first, before = text_vector("run/model"), contents("run")
    assert (
        "--overwrite" in finished("--model", "run/model").err
        and contents("run/model").items() <= before.items()
    )
    assert finished("--model", "run/model", "--overwrite").status == 0
    torch.testing.assert_close(text_vector("run/checkpoints/start"), first)
    assert not torch.allclose(text_vector("run/model"), first)
    assert "is up to date" in finished("--model", "run/model").err
    assert not list(Path("run").glob(".replacement*"))


@pytest.mark.parametrize("stage", ["prepare_clips", "train_model", "export_run", "_evaluate"])
def test_an_overwrite_that_fails_leaves_the_old_run(finished, monkeypatch, stage):
    def fail(*_):
        raise InputError("the disk is full")

    before = contents("run/model", "run/checkpoints", "run/dataset", "run/metrics.json")
    edit_caption()
    with monkeypatch.context() as patch:
        patch.setattr(stages, stage, fail)
        assert finished("--overwrite").status == 2
    assert contents("run/model", "run/checkpoints", "run/dataset", "run/metrics.json") == before
    # Once it has a checkpoint, the replacement goes on like any run.
    assert finished().status == (0 if stage in ("export_run", "_evaluate") else 2)


def test_jobs_finish_a_replacement_on_nodes_without_the_videos(finished):
    edit_caption()
    recipe, old = load_recipe("r.yaml"), contents("run/model/model.safetensors")
    run_module.Run(recipe, overwrite=True).begin()
    jobs.run_stage(recipe, "prepare")
    shutil.rmtree("clips")
    for stage in ("train", "export", "eval"):
        jobs.run_stage(recipe, stage)
    assert not Path("run/.replacement").exists() and contents(*old) != old


def test_an_overwrite_with_a_mistake_changes_nothing(finished):
    before = contents("run")
    Path("empty").mkdir()
    assert finished("--data.videos", "empty", "--overwrite").status == 2
    assert contents("run") == before


def test_a_kill_while_runs_change_places_is_made_good(finished, monkeypatch):
    def killed(home):
        if (home / ".replacement.whole").exists():
            shutil.rmtree(home / "model")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(run_module, "_finish_replacing", killed)
        assert finished("--train.seed", 1, "--overwrite").status == 130
    assert "model is up to date" in finished("--train.seed", 1).err


def test_a_stale_shared_dataset_is_named_with_its_remedy(fresh, cli):
    assert fresh("--data.dataset", "ds").status == 0
    before = contents("run", "ds")
    edit_caption()
    refused = fresh("--data.dataset", "ds", "--overwrite")
    assert refused.status == 2 and "feint prepare --overwrite" in refused.err
    assert contents("run", "ds") == before


def test_another_dataset_in_the_runs_folder_needs_the_flag(fresh, cli):
    assert cli("prepare", "test.jsonl", "--videos", "clips", "--out", "run/dataset").status == 0
    before = contents("run")
    assert fresh().status == fresh().status == 2 and contents("run") == before


def test_a_model_whose_checkpoints_were_cleared_away_is_not_trained_over(finished):
    shutil.rmtree("run/checkpoints")
    before = contents("run")
    assert "holds a finished model" in finished("--train.seed", 1).err and contents("run") == before


@pytest.mark.parametrize(
    "command",
    [
        "eval run/model test.jsonl --videos clips --json run/model/config.json",
        "eval run/model run/dataset --json run/dataset/manifest.json",
        "eval run/model test.jsonl --videos clips --json run/metrics.json",
        "eval run/model test.jsonl --videos clips --json r.yaml",
        "eval run/model test.jsonl --videos clips --report train.jsonl --overwrite",
        "embed run/model clips --out train.jsonl --overwrite",
        "embed run/model clips --out clips/train-00000.mp4 --overwrite",
        "embed run/model clips --out run/model/model.safetensors --overwrite",
        "export run --out start --overwrite",
        "export run --out run/checkpoints --overwrite",
        "export run/model --out run/model --overwrite",
        "motion train clips --out run/model --overwrite",
        "temporal train clips --out clips --overwrite",
        "negatives train.jsonl --out run/dataset --overwrite",
        "prepare train.jsonl --videos clips --out train.jsonl --overwrite",
        "review test.jsonl --videos clips --out run/report.html --overwrite",
    ],
)
def test_nothing_of_another_kind_is_replaced(finished, cli, command):
    before = contents(".")
    assert cli(*command.split()).status == 2
    assert contents(".") == before


def test_a_users_additions_to_the_model_folder_stay(finished):
    with Path("run/model/README.md").open("a") as card:
        card.write("\n## Licence\n\nCC BY 4.0\n")
    Path("run/model/LICENSE").write_text("mine")
    cut_short("run/model/model.safetensors")
    for options in [["--data.test.more", "test.jsonl"], ["--train.seed", 1, "--overwrite"]]:
        assert finished(*options).status == 0
        assert "CC BY 4.0" in Path("run/model/README.md").read_text()
        assert Path("run/model/LICENSE").read_text() == "mine"


def test_an_overwrite_keeps_inputs_and_other_files_in_the_runs_folders(finished):
    videos = shutil.move("clips", "run/dataset/videos")
    mine = ["run/logs/job.out", "run/checkpoints/notes.txt", shutil.copytree("start", "run/model/earlier")]
    for name in mine[:2]:
        Path(name).write_text("mine")
    before = contents(videos, *mine)
    edit_caption()
    assert finished("--data.videos", videos, "--train.max_steps", 1, "--overwrite").status == 0
    assert contents(videos, *mine) == before
    assert [path.name for path in Path("run/checkpoints").glob("step-*")] == ["step-000001"]
    assert finished("--data.videos", videos, "--train.max_steps", 1).err.count("is up to date") == 2


def test_only_what_decides_the_model_reaches_its_card(fresh, tmp_path):
    secret = shutil.copytree("start", tmp_path / "c++/private/start")
    options = ["--cluster.setup", "export KEY=hunter2", "--cluster.account", "acme", "--model", secret]
    assert fresh(*options).status == 0
    shared = Path("run/model/README.md").read_text() + Path("run/model/provenance.json").read_text()
    assert "learning_rate" in shared and not any(word in shared for word in ("hunter2", "acme", "private"))
    assert "hunter2" not in Path("run/checkpoints/step-000002/progress.json").read_text()


def test_a_failed_write_names_its_file(finished):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    before = contents("run")
    command = [sys.executable, "-m", "feint", "export", "run", "--out", "run/model", "--overwrite"]
    done = subprocess.run(command, preexec_fn=little_room, capture_output=True, text=True)
    assert done.returncode == 2 and "Cannot write" in done.stderr and "run/model" in done.stderr
    assert contents("run") == before


def test_what_a_kill_leaves_is_cleared_away_or_put_back(finished, cli):
    Path("run/.model.1234abcd.partial").mkdir()
    assert finished().status == 0 and not list(Path("run").glob(".*.partial"))
    before = contents("run/model")
    Path("run/model").rename("run/.model.previous")
    with pytest.raises(KeyboardInterrupt), atomic(Path("run/model")):
        raise KeyboardInterrupt
    assert contents("run/model") == before


def test_only_a_closed_stdout_exits_0_on_a_broken_pipe(fresh, monkeypatch):
    def broken(_):
        raise BrokenPipeError

    monkeypatch.setattr(stages, "train_model", broken)
    assert fresh().status == 2
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([sys.executable, "-m", "feint", "--help"], stdout=writer).returncode == 0


def test_exporting_an_unfinished_run_says_so(finished, cli):
    (progress,) = Path("run/checkpoints").glob("*/progress.json")
    progress.write_text(progress.read_text().replace('"steps": 2', '"steps": 9'))
    assert "it has taken 2 of 9 steps" in cli("export", "run", "--out", "early").err
    assert metrics()["train"]["steps"] == 2


def test_a_run_that_has_exported_nothing_is_named_as_such(fresh, cli):
    assert cli("train", "r.yaml", "--out", "begun").status == 0
    outcome = cli("classify", "begun", "clips", "--labels", "a,b")
    assert outcome.status == 2 and "begun has no model yet" in outcome.err
