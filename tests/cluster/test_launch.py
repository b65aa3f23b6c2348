"""The ways in which ranks are started, as users start them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from safetensors.torch import load_file

from feint.errors import InputError
from feint.train import requirements
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.fit import train
from tests.cluster.slurm import free_port, wait_until
from tests.cluster.small import exported, largest_difference, recipe_for

ROOT = Path(__file__).parents[2]
QUICK_EVAL = ["--eval.sensitivity_captions", "0", "--eval.frame_controls", "false"]


def start(*command, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo", **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", *map(str, command)], env=environment, **pipes)


def test_two_devices_from_python_without_a_launcher(inputs, tmp_path):
    train(recipe_for(inputs, tmp_path / "one"))
    assert train(recipe_for(inputs, tmp_path / "two", devices=2)).world_size == 2
    assert largest_difference(exported(tmp_path / "one"), exported(tmp_path / "two")) < 1e-4


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}, [], "started 2 processes, but"),
        ({"WORLD_SIZE": "3", "RANK": "0"}, ["--train.devices", 2], "started 3 processes, but"),
        ({}, ["--train.nodes", 2], "srun or torchrun"),
        ({}, ["--train.devices", 8], "cannot be shared by 8 devices"),
        ({"PATH": "", "CXX": ""}, ["--train.compile"], "needs a C++ compiler"),
    ],
)
def test_what_cannot_work_fails_before_anything_is_written(
    inputs, tmp_path, cli, monkeypatch, variables, options, message
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = cli("train", inputs / "recipe.yaml", "--out", tmp_path / "run", *options)
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "run").exists()


def test_no_epochs_train_no_step(inputs, tmp_path):
    with pytest.raises(InputError, match="epochs is 0"):
        train(recipe_for(inputs, tmp_path, max_steps=None, epochs=0))
    assert not Checkpoints(tmp_path).all()


@pytest.mark.parametrize("captions", [["A ring moves.", "a ring  moves"], [["a", "b"], ["b", "a"]]])
def test_clips_that_all_say_the_same_are_refused(inputs, tmp_path, cli, captions):
    rows = [json.loads(line) for line in (inputs / "clips.jsonl").read_text().splitlines()[5:11]]
    same = [json.dumps({"video": row["video"], "caption": captions[n % 2]}) for n, row in enumerate(rows)]
    (tmp_path / "same.jsonl").write_text("\n".join(same))
    data = ["--data.annotations", tmp_path / "same.jsonl", "--data.dataset", tmp_path / "dataset"]
    outcome = cli(
        "run", inputs / "recipe.yaml", *data, "--out", tmp_path / "run", "--train.objective", "contrastive"
    )
    assert outcome.status == 2 and "have the same captions" in outcome.err
    assert not (tmp_path / "run/model").exists()


def test_a_missing_extra_names_the_install_command(inputs, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deepspeed", None)
    with pytest.raises(InputError, match=r"pip install .*\[deepspeed\]"):
        requirements.require_installed(recipe_for(inputs, tmp_path, strategy="zero2").train)


def test_one_process_in_a_larger_allocation_needs_no_peers_extras_or_compiler(inputs, tmp_path, monkeypatch):
    variables = {
        "SLURM_NTASKS": "4",
        "SLURM_JOB_NAME": "job",
        "SLURM_PROCID": "0",
        "SLURM_JOB_ID": "7",
        "PATH": "",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(sys.modules, "deepspeed", None)
    assert train(recipe_for(inputs, tmp_path)).finished


@pytest.mark.slow
def test_a_mistake_in_the_ranks_is_one_message(inputs, tmp_path):
    options = ["--out", tmp_path, "--train.devices", 2]
    command = start("feint", "train", inputs / "recipe.yaml", *options, AT_STEP="2 nan")
    errors = command.communicate(timeout=600)[1]
    assert command.returncode == 2
    assert errors.count("Training stopped at step 2") == 1 and "Traceback" not in errors


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 75), (signal.SIGKILL, -signal.SIGKILL)])
def test_ranks_end_with_their_parent(inputs, tmp_path, number, status):
    options = ["--out", tmp_path, "--train.devices", 2, "--train.max_steps", 100_000]
    command = start("feint", "train", inputs / "recipe.yaml", *options, "--train.checkpoint_every", 100_000)
    try:
        wait_until((tmp_path / "logs/metrics.csv").exists, 600)
        ranks = psutil.Process(command.pid).children()
        command.send_signal(number)
        errors = command.communicate(timeout=60)[1]  # the ranks hold these pipes too
    finally:
        command.kill()
    assert len(ranks) == 2 and command.returncode == status, errors
    assert bool(Checkpoints(tmp_path).all()) == (number == signal.SIGTERM)


@pytest.mark.slow
def test_two_nodes_as_two_launchers_on_loopback(inputs, tmp_path, cli):
    pytest.importorskip("deepspeed")
    run = ["run", inputs / "recipe.yaml", "--data.test.verbs", inputs / "test.jsonl", *QUICK_EVAL]
    meeting = [
        "--nnodes",
        2,
        "--nproc-per-node",
        1,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    feint = ["-m", "feint", *run, "--out", tmp_path / "two", "--train.nodes", 2, "--train.strategy", "zero2"]
    launchers = [start("torch.distributed.run", *meeting, "--node-rank", node, *feint) for node in (0, 1)]
    try:
        outputs = [launcher.communicate(timeout=900) for launcher in launchers]
    finally:
        for launcher in launchers:
            launcher.terminate()
    assert [launcher.returncode for launcher in launchers] == [0, 0], outputs
    assert "Report:" in outputs[0][0] and outputs[1][0] == ""

    assert cli(*run, "--out", tmp_path / "one").status == 0
    one, two = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("one", "two"))
    assert two["train"]["world_size"] == 2
    assert two["verbs"]["rcad"]["mean_rank"] == one["verbs"]["rcad"]["mean_rank"]
    assert (
        largest_difference(
            *(load_file(tmp_path / name / "model/model.safetensors") for name in ("one", "two"))
        )
        < 1e-4
    )
