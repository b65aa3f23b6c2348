import shutil
from types import SimpleNamespace

import pytest
import torch

from feint.config.train import TrainConfig
from feint.models.tokens import Tokens
from feint.train.data import loader


@pytest.mark.parametrize(
    ("cores", "variables", "workers"),
    [
        (32, {}, 7),
        (8, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_PER_TASK": "8", "SLURM_CPUS_ON_NODE": "32"}, 7),
        (32, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_PER_TASK": "8", "SLURM_CPUS_ON_NODE": "32"}, 7),
        (8, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_ON_NODE": "32"}, 7),
        (8, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_PER_TASK": "8"}, 7),
        (32, {"SLURM_STEP_NUM_TASKS": "1", "SLURM_CPUS_PER_TASK": "32"}, 7),
        (4, {}, 1),
    ],
)
def test_each_rank_gets_its_own_cores_worth_of_workers(monkeypatch, cores, variables, workers):
    monkeypatch.setattr(loader, "available_cores", lambda: cores)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert loader.worker_count(TrainConfig(devices=4), on_gpu=True) == workers


@pytest.mark.parametrize(("free", "shared"), [(10**9, True), (1000, False)])
def test_batches_take_the_pipe_where_shared_memory_is_small(monkeypatch, tmp_path, free, shared):
    monkeypatch.setattr(loader, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    items = [Tokens.from_rows([[number] * 50]) for number in range(3)]
    loaded = list(loader.loader(items, [2, 1], TrainConfig(workers=1), torch.device("cpu")))
    assert [tokens.ids.tolist() for tokens in loaded] == [[[2] * 50], [[1] * 50]]
    assert loaded[0].ids.is_shared() == shared
