"""An export from ZeRO's shards keeps tied and frozen weights."""

from dataclasses import replace

import pytest
import torch

import feint
from feint.config.export import ExportConfig
from feint.pipeline.export import export_model
from feint.train import zero
from tests.cluster.small import on_ranks, recipe_for, train_until, write_inputs
from tests.tiny import OwnEncoder

NAME, STRATEGIES = "tests.models.test_export_zero:PartlyFrozen", ("ddp", "zero1", "zero3")


class PartlyFrozen(OwnEncoder):
    def freeze(self, video, text):
        self.text[0].requires_grad_(False)


def train_all(inputs, folder):
    zero.UNSPLIT_NUMBERS = 0  # or ZeRO-3 would split nothing of so small a model
    for strategy in STRATEGIES:
        recipe = recipe_for(inputs, folder / strategy, devices=2, strategy=strategy)
        train_until(replace(recipe, model=NAME, trust_model=True))


@pytest.mark.slow
def test_tied_and_frozen_weights_come_through_zero(tmp_path):
    pytest.importorskip("deepspeed")
    inputs, start = write_inputs(tmp_path), feint.load(NAME)
    on_ranks(2, recipe_for(inputs, tmp_path).train, tmp_path / "meeting", train_all, inputs, tmp_path)
    models = []
    for strategy in STRATEGIES:
        export_model(str(tmp_path / strategy), tmp_path / f"{strategy}-model", ExportConfig(), trust=True)
        models.append(model := feint.load(tmp_path / f"{strategy}-model", trust=True))
        assert torch.equal(model.text[0].weight, start.text[0].weight)
        assert model.text[1].weight is model.video[2].weight
        assert (model.text[1].weight - start.text[1].weight).abs().max() > 1e-3
        torch.testing.assert_close(model.state_dict(), models[0].state_dict(), atol=1e-4, rtol=0)
