"""Real processes over gloo on loopback give the figures of one process."""

import json
import os
import socket
import subprocess
import sys

from feint.distributed import joined
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.io import folder
from feint.records import WHOLE

SIZES = Sizes(
    size=32, patch=16, width=64, layers=2, global_blocks=1, text_width=64, text_layers=1, embedding=32
)


def mixed_rows(world):
    """An odd number of clips, one of them missing, so that no split among ranks is even."""
    return [*world.questions[:22], {"video": "gone", "caption": "it is missing"}, *world.captions[22:]]


def test_two_ranks_under_torchrun_give_the_same_figures_with_no_hub(world, jsonl, cli, tmp_path):
    folder.save(random_internvideo(SIZES, frames=4), tmp_path / "model")
    command = ["eval", tmp_path / "model", jsonl(mixed_rows(world)), "--videos", world.videos, "--json"]
    alone = cli(*command, tmp_path / "one.json")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    no_hub = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    shared = subprocess.run(
        [
            sys.executable,
            *torchrun,
            "-m",
            "feint",
            *command,
            tmp_path / "two.json",
            "--report",
            tmp_path / "r.html",
        ],
        env=os.environ | no_hub,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert shared.returncode == 0, shared.stderr
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json"))
    # Means of cosines depend on the last digit, and so on the number of threads; ranks are compared exactly.
    assert one.pop("sensitivity").keys() == two.pop("sensitivity").keys()
    assert one == two and one["protocol"]["clips_found"] == 48
    assert shared.stdout == alone.out


def test_tasks_with_sruns_variables_each_encode_a_share(world, jsonl, cli, tmp_path):
    command = [
        "eval",
        "tests.eval.oracle:Counting",
        jsonl(mixed_rows(world)),
        "--videos",
        world.videos,
        "--json",
    ]
    cli(*command, tmp_path / "one.json")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.1", "MASTER_PORT": port}
    tasks = [
        subprocess.Popen(
            [sys.executable, "-m", "feint", *command, tmp_path / "two.json"],
            env=os.environ | step | {"SLURM_PROCID": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        encoded = [task.communicate(timeout=300)[1].split().count("clip") for task in tasks]
    finally:
        for task in tasks:
            task.kill()
    assert sum(encoded) == 48 and min(encoded) >= 16
    assert (tmp_path / "one.json").read_text() == (tmp_path / "two.json").read_text()


def test_a_batch_scripts_single_process_waits_for_no_other(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "0")
    with joined() as part:
        assert part == WHOLE
