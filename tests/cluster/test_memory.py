"""Large models on small cards: gradient caching, recomputed activations and LoRA."""

from itertools import accumulate

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from feint.errors import InputError
from feint.models.io.loading import load
from feint.train.adapters import merge_adapters
from feint.train.checkpoint.folder import Checkpoints
from feint.train.fit import train
from feint.train.module import Finetuning
from feint.train.plan import make_plan
from feint.train.weights import load_trained, make_trainable, trained_model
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
    """The most that one step holds, by the allocator's own record; weights and frames are left out."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as record:
        backward(module, batch)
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
