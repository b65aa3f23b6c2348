import csv
import errno
import os
import random
import resource
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from feint.errors import InputError
from feint.pipeline import workflow
from feint.pipeline.run import Run
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.fit import train
from feint.train.logging.history import csv_path
from tests.cluster.served import served
from tests.cluster.small import (
    exported,
    largest_difference,
    on_ranks,
    recipe_for,
    skip_extras,
    train_until,
    warm_processes,
)

# Three epochs, with dropout, cached features and gradient caching.
SETTINGS = {
    **{"max_steps": 14, "checkpoint_every": 4, "keep": "best", "chunk_size": 4},
    **{"patch_dropout": 0.25, "text_layers": 1, "captions_per_clip": 1},
}


@pytest.fixture(scope="module")
def unbroken(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(recipe_for(inputs, out, **SETTINGS))
    return out


def logged(out, column):
    with csv_path(out).open() as file:
        return {int(row["step"]): row[column] for row in csv.DictReader(file) if row[column]}


def assert_identical(out, reference):
    assert largest_difference(exported(out), exported(reference)) == 0
    for file in Checkpoints(reference).kept("last").glob("*.safetensors"):
        assert file.read_bytes() == (Checkpoints(out).kept("last") / file.name).read_bytes()
    assert logged(out, "loss") == logged(reference, "loss")
    assert logged(out, "learning_rate").items() >= logged(reference, "learning_rate").items()
    assert Checkpoints(out).progress().validation == Checkpoints(reference).progress().validation
    assert {path.name for path in (out / "checkpoints").iterdir()} == {
        path.name for path in (reference / "checkpoints").iterdir()
    }


def test_stops_in_mid_epoch_with_workers_change_nothing(inputs, unbroken, tmp_path):
    recipe = recipe_for(inputs, tmp_path, **SETTINGS, workers=2)
    before = signal.getsignal(signal.SIGUSR1)
    for event, step in [("3 SIGUSR1", 3), ("4 SIGTERM", 7)]:
        train_until(recipe, event)
        assert Checkpoints(tmp_path).progress().step == step
    assert train(recipe).resumed_from_step == 7
    assert_identical(tmp_path, unbroken)
    assert len(Checkpoints(tmp_path).all()) <= 2
    assert list(logged(tmp_path, "loss")) == list(range(1, 15))
    assert signal.getsignal(signal.SIGUSR1) == before


def test_a_finished_run_says_so_and_a_changed_one_is_refused(inputs, tmp_path, cli):
    command = ["train", inputs / "recipe.yaml", "--out", tmp_path]
    assert cli(*command).status == 0
    written = Checkpoints(tmp_path).kept().stat().st_mtime_ns
    again = cli(*command, "--train.devices", 2)
    assert again.status == 0 and "has finished" in again.err
    changed = cli(*command, "--train.learning_rate", 0.5)
    assert changed.status == 2 and "train.learning_rate: 0.001 -> 0.5" in changed.err
    assert Checkpoints(tmp_path).kept().stat().st_mtime_ns == written


def test_a_nan_names_its_step_and_clips_and_spares_the_checkpoint(inputs, unbroken, tmp_path, monkeypatch):
    recipe = recipe_for(inputs, tmp_path, **SETTINGS)
    monkeypatch.setenv("AT_STEP", "6 nan")
    with pytest.raises(InputError, match=r"at step 6: the loss is nan.*step-000004 is intact") as stopped:
        train(recipe)
    assert str(stopped.value).count(".mp4") == 7
    assert all(value.isfinite().all() for value in exported(tmp_path).values())
    train_until(recipe)
    assert_identical(tmp_path, unbroken)


def expect_nan(recipe):
    os.environ["AT_STEP"] = "2 nan"
    with pytest.raises(InputError, match="at step 2: the loss is nan"):
        train(recipe)


def train_without_room(recipe, limit):
    """The kernel refuses to let any file grow past the limit."""
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, previous[1]))
    with pytest.raises(InputError, match=rf"{os.strerror(errno.EFBIG)}. Earlier checkpoints are intact"):
        train(recipe)
    resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def fail_together(recipe):
    train_until(recipe, "1 SIGUSR1")
    train_without_room(recipe, 100_000)
    expect_nan(replace(recipe, out=recipe.out / "other"))


def test_all_ranks_stop_on_a_failed_save_or_a_nan(inputs, tmp_path):
    recipe = recipe_for(inputs, tmp_path / "run", devices=2)
    on_ranks(2, recipe.train, tmp_path / "meeting", fail_together, recipe)
    assert sorted(path.name for path in (recipe.out / "checkpoints").glob("*step*")) == ["step-000001"]


@pytest.mark.parametrize("failing", ["trained.safetensors", "second_moment.safetensors"])
def test_a_full_disk_loses_nothing_already_saved(inputs, unbroken, tmp_path, monkeypatch, failing):
    recipe, write = recipe_for(inputs, tmp_path, **SETTINGS), Path.write_bytes

    def write_half(path, content):
        if path.name != failing or "step-000008" not in str(path):
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", write_half)
        train(recipe)
    assert [path.name for path in (tmp_path / "checkpoints").glob("*step*")] == ["step-000004"]
    train(recipe)
    assert_identical(tmp_path, unbroken)


def refused_as_busy(recipe):
    with pytest.raises(InputError, match="in use by another feint command"):
        workflow.train(recipe)


def test_a_second_command_keeps_out_of_a_busy_run(inputs, tmp_path):
    second = warm_processes().Process(target=refused_as_busy, args=[recipe_for(inputs, tmp_path)])
    with Run(recipe_for(inputs, tmp_path)).claimed():
        second.start()
        second.join()
    assert second.exitcode == 0
    assert not (tmp_path / "checkpoints").exists()


def test_a_remote_dataset_trains_alike(inputs, unbroken, tmp_path, monkeypatch):
    monkeypatch.setenv("FEINT_SHARD_CACHE", str(tmp_path / "cache"))
    recipe = recipe_for(inputs, tmp_path / "run", **SETTINGS, workers=1)
    with served(inputs / "dataset") as (url, downloads):
        train(replace(recipe, data=replace(recipe.data, annotations=None, dataset=url)))
    assert {count for name, count in downloads.items() if name != "manifest.json"} == {1}
    assert_identical(recipe.out, unbroken)


def test_tracking_continues_one_run_without_login_or_network(inputs, tmp_path):
    recipe = recipe_for(inputs, tmp_path)
    first = warm_processes().Process(target=train_tracked, args=[recipe])
    first.start()
    first.join()
    assert first.exitcode == 0
    pieces = {path.name for path in (tmp_path / "logs/wandb").glob("offline-run-*/*.wandb")}
    assert pieces == {f"run-{Checkpoints(tmp_path).progress().run_id}.wandb"}
    assert list(logged(tmp_path, "loss")) == [1, 2, 3]


def train_tracked(recipe):
    os.environ.pop("WANDB_MODE", None)
    train_until(recipe, "1 SIGUSR1")
    train_until(recipe)


def test_checkpoints_hold_only_tensors_and_plain_values(unbroken):
    files = list(Checkpoints(unbroken).kept("last").iterdir())
    assert {file.suffix for file in files} == {".safetensors", ".json"}
    tensors = [value for file in files if file.suffix != ".json" for value in load_file(file).values()]
    assert {value.dtype for value in tensors} == {torch.float32}


def train_quietly(recipe, threads):
    skip_extras(pytest.MonkeyPatch())
    torch.set_num_threads(threads)
    train(recipe)


def wait_for(process, condition):
    while process.is_alive() and not condition():
        time.sleep(0.0005)


@pytest.mark.slow
def test_twenty_kills_out_of_twenty_end_in_identical_weights(inputs, unbroken, tmp_path):
    """Each run is killed once: the odd ones inside a save, the even ones at a random moment."""
    chance, killed, resumed_from, torn = random.Random(0), 0, [], 0
    longest = None
    while killed < 20:
        recipe = recipe_for(inputs, tmp_path / f"{killed}-{chance.random()}", **SETTINGS)
        folder = Checkpoints(recipe.out).folder
        process = warm_processes().Process(target=train_quietly, args=[recipe, torch.get_num_threads()])
        process.start()
        wait_for(process, recipe.out.exists)
        began = time.monotonic()
        if longest is None:
            process.join()
            longest = time.monotonic() - began
        elif killed % 2:
            saving = f".step-{chance.choice([4, 8, 12, 14]):06d}.*.partial/*"
            wait_for(process, lambda: any(folder.glob(saving)))  # noqa: B023
        else:
            process.join(chance.uniform(0, longest))
        process.kill()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            killed += 1
            torn += any(folder.glob(".step-*"))
            resumed_from.append(train(recipe).resumed_from_step)
        else:
            assert process.exitcode == 0
        assert_identical(recipe.out, unbroken)
    print(f"{torn} kills inside a save; continued from steps {sorted(resumed_from)}")
    assert torn >= 5 and len(set(resumed_from)) >= 3
