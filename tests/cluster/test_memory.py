"""Large models on small cards: gradient caching, recomputed activations and LoRA."""

import csv
from itertools import accumulate

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.models_timing import video_flops
from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.io.loading import load
from feint.train.adapters import merge_adapters
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.fit import train
from feint.train.logging.history import csv_path
from feint.train.memory import USABLE_SHARE, TracedStep, recompute, share_that_fits, state_bytes, trace
from feint.train.module import Finetuning
from feint.train.plan import make_plan
from feint.train.trainable import load_trained, make_trainable, trained_model
from tests.cluster.small import exported, largest_difference, recipe_for, train_until


def module_and_batch(inputs, out, clips, chunks, **settings):
    recipe = recipe_for(inputs, out, feature_cache_gb=0, **settings)
    plan = make_plan(recipe, make_trainable(load(recipe.model), recipe.train))
    return Finetuning(plan).train(), plan.batcher.batch(
        [4 * n + 3 for n in range(10)][:2] * (clips // 2), chunks, 0
    )


def backward(module, batch):
    sum(module.plan.objective(module(batch, len(batch.present))).values()).backward()


def peak_bytes(module, batch):
    """Weights and frames are left out."""
    return peak_of(lambda: backward(module, batch))


def peak_of(work):
    """The most that it holds, by the allocator's own record."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as record:
        work()
    changes = [event for event in record.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())))


def test_gradient_caching_frees_the_batch_from_memory(inputs, tmp_path):
    def peak(clips, chunks, **settings):
        return peak_bytes(*module_and_batch(inputs, tmp_path, clips, chunks, frames=4, **settings))

    small, cached, whole = peak(8, 1), peak(64, 8), peak(64, 1)
    print(small, cached, whole)
    assert cached < 1.3 * small
    assert whole > 4 * small
    assert peak(64, 1, checkpoint_activations=True) < 0.9 * whole


def test_a_real_run_holds_no_more_for_eight_times_the_batch(inputs, tmp_path):
    """The first step included, whose arithmetic is counted."""

    def peak(clips):
        settings = {"batch_size": clips, "chunk_size": 4, "frames": 16, "max_steps": 1, "feature_cache_gb": 0}
        recipe = recipe_for(inputs, tmp_path / str(clips), **settings)
        return peak_of(lambda: train(recipe))

    assert peak(32) < 1.3 * peak(4)


def test_a_failed_first_step_leaves_the_next_run_sound(inputs, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Finetuning, "backward", lambda *_: 1 / 0)
        train(recipe_for(inputs, tmp_path))
    assert not torch._C._len_torch_dispatch_stack()
    assert train(recipe_for(inputs, tmp_path)).finished


@pytest.mark.parametrize("settings", [{}, {"checkpoint_activations": True, "chunk_size": 3}])
def test_the_counted_arithmetic_is_the_formulas_however_much_is_recomputed(inputs, tmp_path, settings):
    recipe = recipe_for(inputs, tmp_path, max_steps=1, text_layers="frozen", **settings)
    sizes = Sizes(**load(recipe.model).architecture)
    # The formula leaves out the heads, and the stem needs no gradient by its input.
    assert train(recipe).step_flops == pytest.approx(3 * 7 * video_flops(sizes, 2), rel=0.1)


def test_as_few_layers_are_recomputed_as_fit():
    model = random_internvideo(Sizes(size=64, patch=8, width=64, layers=8, text_width=16, vocabulary=9))
    frames, settings = torch.zeros(2, 4, 3, 64, 64), TrainConfig()
    step = TracedStep(type(model).embed_frames, frames)

    def measured(share):
        recompute(model.train(), share)
        model.zero_grad()
        return peak_of(lambda: model.embed_frames(frames).sum().backward())

    least, most = measured(1), measured(0)
    assert trace(model, step, 1).peak == pytest.approx(least, rel=0.1)
    for room, shares in [(1.2 * most, (0, 0)), ((least + most) / 2, (0.4, 0.7)), (least / 2, (1, 1))]:
        share = share_that_fits(model, step, settings, (room + state_bytes(model, settings)) / USABLE_SHARE)
        assert shares[0] <= share <= shares[1] and measured(share) <= max(room, least)


def test_fp16_skips_a_step_that_overflows_and_lowers_its_scale(inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("feint.train.module.FIRST_LOSS_SCALE", 2.0**40)
    train(recipe_for(inputs, tmp_path, precision="fp16", logit_scale=None, max_steps=2))
    rows = list(csv.DictReader(csv_path(tmp_path).read_text().splitlines()))
    assert [float(row["loss_scale"]) for row in rows] == [2**40, 2**39]
    assert largest_difference(exported(tmp_path), load(inputs / "model").state_dict()) == 0


def test_chunks_replay_their_dropout(inputs, tmp_path, monkeypatch):
    def gradients(seed):
        module, batch = module_and_batch(inputs, tmp_path, clips=6, chunks=3, patch_dropout=0.5)
        torch.manual_seed(seed)
        backward(module, batch)
        return {name: value.grad for name, value in module.named_parameters() if value.requires_grad}

    cached = gradients(0)
    monkeypatch.setattr("feint.train.module.checkpoint", lambda work, *inputs, **_: work(*inputs))
    assert largest_difference(cached, gradients(0)) < 1e-5
    assert largest_difference(cached, gradients(1)) > 1e-2


def test_each_tower_has_its_own_rate(inputs, tmp_path):
    """AdamW's first step moves a weight by its rate, whatever the gradient."""
    rates = {"video_learning_rate": 1e-4, "text_learning_rate": 1e-2}
    train(recipe_for(inputs, tmp_path, max_steps=1, weight_decay=0, logit_scale=None, **rates))
    before, after = load(inputs / "model").state_dict(), exported(tmp_path)
    for prefix, rate in {"video": 1e-4, "text": 1e-2, "log_scale": 1e-3}.items():
        moved = max((after[name] - before[name]).abs().max() for name in before if name.startswith(prefix))
        assert moved == pytest.approx(rate, rel=0.01)


def test_the_temperature_is_bounded(inputs, tmp_path):
    module, batch = module_and_batch(inputs, tmp_path, clips=2, chunks=1, logit_scale=1e6)
    assert module(batch, 2).scale.item() == pytest.approx(100)


def test_every_adapter_learns_and_merging_changes_no_output(inputs, tmp_path):
    recipe = recipe_for(inputs, tmp_path / "run", lora_rank=2, text_layers=1, weight_decay=0)
    start = load(recipe.model).state_dict()
    train_until(recipe, "1 SIGUSR1")
    train_until(recipe)
    encoder = make_trainable(load(recipe.model), recipe.train).eval()
    adapters = {name: value.clone() for name, value in encoder.named_parameters() if "lora_" in name}
    load_trained(encoder, Checkpoints(recipe.out).kept())
    assert {name.split(".")[0] for name in adapters} == {"video", "text"}
    assert not [name for name, value in adapters.items() if torch.equal(value, encoder.get_parameter(name))]

    merged, frames, texts = (
        trained_model(Checkpoints(recipe.out).kept()),
        torch.randn(2, 2, 3, 32, 32),
        ["a red ring"],
    )
    assert merged.state_dict().keys() == start.keys()
    torch.testing.assert_close(merged.encode_frames(frames), encoder.encode_frames(frames))
    torch.testing.assert_close(merged.encode_text(texts), encoder.encode_text(texts))
    change = merged.state_dict()["video.layers.0.mlp.up.weight"] - start["video.layers.0.mlp.up.weight"]
    assert torch.linalg.matrix_rank(change, rtol=1e-3) == 2

    unbroken = recipe_for(inputs, tmp_path / "unbroken", lora_rank=2, text_layers=1, weight_decay=0)
    train(unbroken, encoder := load(recipe.model))
    merge_adapters(encoder)
    assert largest_difference(encoder.state_dict(), merged.state_dict()) == 0


def test_adapters_need_layers_to_adapt(inputs, tmp_path):
    with pytest.raises(InputError, match="nothing to adapt"):
        train(recipe_for(inputs, tmp_path, lora_rank=2, video_layers="head", text_layers="frozen"))
