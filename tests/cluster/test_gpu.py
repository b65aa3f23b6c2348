"""The same promises on CUDA, on as many as two GPUs."""

import pytest
import torch

from feint.train.checkpoint.checkpoints import Checkpoints
from tests.cluster.small import exported, largest_difference, on_ranks, raw_gradients, recipe_for, train_until

pytestmark = pytest.mark.gpu


def train_on_gpus(inputs, out, events, **settings):
    devices = min(2, torch.cuda.device_count())
    recipe = recipe_for(inputs, out, accelerator="cuda", devices=devices, **settings)
    for number, event in enumerate(events):
        on_ranks(
            devices, recipe.train, out.with_name(f"{out.name}-meeting-{number}"), train_until, recipe, event
        )


def first_gradient(out):
    return torch.cat([value.flatten() for _, value in sorted(raw_gradients(Checkpoints(out).at(1)).items())])


@pytest.mark.parametrize(("precision", "least", "most"), [("auto", 1e-3, 0.1), ("fp32", 0, 1e-3)])
@pytest.mark.parametrize("strategy", ["ddp", "zero1", "zero2", "zero3"])
def test_gradients_match_the_cpus_and_bf16_is_the_default(inputs, tmp_path, strategy, precision, least, most):
    if strategy != "ddp":
        pytest.importorskip("deepspeed")
    train_until(recipe_for(inputs, tmp_path / "cpu", max_steps=1))
    train_on_gpus(
        inputs, tmp_path / "gpu", [None], max_steps=1, strategy=strategy, precision=precision, chunk_size=2
    )
    expected = first_gradient(tmp_path / "cpu")
    assert least <= (first_gradient(tmp_path / "gpu") - expected).norm() / expected.norm() < most


@pytest.mark.parametrize(
    "settings", [{}, {"strategy": "zero2", "offload_optimizer": True}, {"strategy": "zero3"}]
)
def test_a_stopped_run_continues(inputs, tmp_path, settings):
    if settings:
        pytest.importorskip("deepspeed")
    settings = settings | {"precision": "fp32", "patch_dropout": 0.25, "chunk_size": 2}
    train_on_gpus(inputs, tmp_path / "unbroken", [None], **settings)
    train_on_gpus(inputs, tmp_path / "stopped", ["1 SIGUSR1", None], **settings)
    assert Checkpoints(tmp_path / "stopped").progress().resumed_from_step == 1
    assert largest_difference(exported(tmp_path / "stopped"), exported(tmp_path / "unbroken")) < 2e-4
