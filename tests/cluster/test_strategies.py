"""Every strategy on two real processes, against plain autograd on one."""

import shutil
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from feint.data.transforms import Preprocessing
from feint.distributed import in_step, is_first
from feint.errors import InputError
from feint.models.encoder import Tokens, VideoTextEncoder
from feint.models.io.loading import load
from feint.train import zero
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.objectives import Embeddings, SoftLabels
from feint.train.plan import make_plan
from feint.train.trainable import make_trainable
from tests.cluster.small import exported, largest_difference, on_ranks, raw_gradients, recipe_for, train_until

STRATEGIES = ["ddp", "zero1", "zero2", "zero3"] if find_spec("deepspeed") else ["ddp"]
ON_ONE_RANK = {
    "lora": {"lora_rank": 2},
    "whole": {},
    "frozen": {"video_layers": 1, "text_layers": 1, "video_learning_rate": 3e-4},
}
VARIANTS = {
    "plain": ({}, STRATEGIES),
    "cached": ({"chunk_size": 2}, STRATEGIES),
    "frozen": (ON_ONE_RANK["frozen"], STRATEGIES),
    "offload": ({"offload_optimizer": True}, STRATEGIES[1:]),
    "recomputed": ({"chunk_size": 2, "checkpoint_activations": True}, STRATEGIES[::3]),
    "lora": (ON_ONE_RANK["lora"], STRATEGIES[-1:]),
    "bf16": ({"precision": "bf16"}, STRATEGIES[::3]),
    "fp16": ({"precision": "fp16"}, STRATEGIES),
}
QUICK = ("plain", "cached")
IN_FP32 = [
    pytest.param(variant, strategy, marks=() if variant in QUICK else pytest.mark.slow)
    for variant, (_, strategies) in VARIANTS.items()
    for strategy in strategies
    if "16" not in variant
]


def train_variant(inputs, folder, variant):
    """Under each strategy: stopped by a signal to one rank after the first step, copied, and continued."""
    patch = pytest.MonkeyPatch()
    patch.setattr(zero, "UNSPLIT_NUMBERS", 0)  # or ZeRO-3 would split nothing of so small a model
    patch.setenv("PATH", "")  # no compiler
    if variant != "frozen":  # counting operations costs more than these runs do
        patch.setattr("feint.train.logging.throughput.Meter.step_started", lambda *_, **__: None)
    settings, strategies = VARIANTS[variant]
    for strategy in strategies:
        recipe = recipe_for(inputs, folder / strategy, devices=2, strategy=strategy, **settings)
        train_until(recipe, "1 SIGUSR1")
        with in_step():
            if is_first():
                shutil.copytree(recipe.out, folder / f"{strategy}-stopped")
        train_until(recipe)


@pytest.fixture(scope="module")
def runs(inputs, tmp_path_factory):
    @cache
    def of(variant):
        folder = tmp_path_factory.mktemp(variant)
        on_ranks(
            2, recipe_for(inputs, folder).train, folder / "meeting", train_variant, inputs, folder, variant
        )
        return folder

    return of


@pytest.fixture(scope="module")
def one_rank(inputs, tmp_path_factory):
    @cache
    def of(name):
        train_until(recipe_for(inputs, out := tmp_path_factory.mktemp(name), **ON_ONE_RANK[name]))
        return out

    return lambda variant: of(variant if variant in ON_ONE_RANK else "whole")


@pytest.fixture(scope="module")
def by_autograd(inputs, tmp_path_factory):
    """The first batch's gradients, with no trainer, ranks, chunks or cached features."""
    gradients = {}
    for name in ON_ONE_RANK:
        recipe = recipe_for(inputs, tmp_path_factory.mktemp(name), feature_cache_gb=0, **ON_ONE_RANK[name])
        encoder = make_trainable(load(recipe.model), recipe.train)
        plan = make_plan(recipe, encoder)
        batch = plan.batcher.batch(plan.sampler.batch(0)[1].tolist(), chunks=1, epoch=0)
        assert set(batch.wording[:3, 0].tolist()) & set(batch.wording[3:, 0].tolist()), (
            "no caption on both ranks"
        )
        video = encoder.embed_frames(encoder.preprocessing.normalise(batch.chunks[0].video))
        text = torch.zeros(*batch.present.shape, video.shape[-1])
        text[batch.present] = encoder.embed_tokens(batch.chunks[0].tokens)
        video, text = (torch.nn.functional.normalize(vectors, dim=-1) for vectors in (video, text))
        embeddings = Embeddings(
            video, text, batch.present, batch.similarity, batch.wording, encoder.log_scale.exp()
        )
        sum(SoftLabels(recipe.train)(embeddings).values()).backward()
        gradients[name] = {
            key: value.grad for key, value in encoder.named_parameters() if value.requires_grad
        }
    return gradients


@pytest.mark.parametrize(("variant", "strategy"), IN_FP32)
def test_raw_gradients_are_those_of_one_rank(runs, by_autograd, variant, strategy):
    expected = by_autograd.get(variant, by_autograd["whole"])
    found = raw_gradients(Checkpoints(runs(variant) / f"{strategy}-stopped").at(1))
    assert expected["log_scale"].abs() > 0.01
    print(f"{variant} {strategy}: gradients differ by {largest_difference(found, expected):.1e}")
    assert largest_difference(found, expected) < 1e-5


@pytest.mark.parametrize(("variant", "strategy"), IN_FP32)
def test_a_stopped_and_continued_run_exports_the_weights_of_one_rank(
    runs, one_rank, inputs, variant, strategy
):
    run, reference = runs(variant) / strategy, one_rank(variant)
    weights, start = exported(run), load(inputs / "model").state_dict()
    assert (weights["text.head.linear.weight"] - start["text.head.linear.weight"]).abs().max() > 1e-3
    print(f"{variant} {strategy}: weights differ by {largest_difference(weights, exported(reference)):.1e}")
    assert largest_difference(weights, exported(reference)) < 1e-4
    found, expected = Checkpoints(run).progress(), Checkpoints(reference).progress()
    assert (found.step, found.world_size, found.resumed_from_step) == (3, 2, 1)
    assert found.first_grad_norm == pytest.approx(expected.first_grad_norm, rel=1e-5)
    assert found.validation == expected.validation != {}


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES[::3])
def test_bf16_keeps_master_weights_in_fp32(runs, by_autograd, strategy):
    gradients, exact = (
        raw_gradients(Checkpoints(runs("bf16") / f"{strategy}-stopped").at(1)),
        by_autograd["whole"],
    )
    found, expected = (torch.cat([each[name].flatten() for name in exact]) for each in (gradients, exact))
    assert 1e-4 < (found - expected).norm() / expected.norm() < 0.1
    weights = exported(runs("bf16") / strategy)
    matrices = [weights[name] for name in exact if weights[name].ndim == 2]
    assert not any(torch.equal(matrix, matrix.bfloat16().float()) for matrix in matrices)
    # Later steps drift apart, since a weight's last bit can change how it rounds to bf16.
    assert (
        largest_difference(gradients, raw_gradients(Checkpoints(runs("bf16") / "ddp-stopped").at(1))) < 1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_fp16_unscales_its_gradients(runs, by_autograd, strategy):
    gradients, exact = (
        raw_gradients(Checkpoints(runs("fp16") / f"{strategy}-stopped").at(1)),
        by_autograd["whole"],
    )
    found, expected = (torch.cat([each[name].flatten() for name in exact]) for each in (gradients, exact))
    assert 1e-5 < (found - expected).norm() / expected.norm() < 0.01


def test_a_checkpoint_continues_under_another_strategy_and_device_count(
    runs, one_rank, inputs, tmp_path, capsys
):
    shutil.copytree(runs("plain") / f"{STRATEGIES[-1]}-stopped", tmp_path / "run")
    train_until(recipe_for(inputs, tmp_path / "run"))
    assert "from step 1 of 3, on 1 devices instead of 2" in capsys.readouterr().err
    assert largest_difference(exported(tmp_path / "run"), exported(one_rank("plain"))) < 1e-4


def test_three_ranks_with_workers_take_over_from_two(runs, one_rank, inputs, tmp_path):
    """Five shards, seven clips a step and five held out: nothing divides evenly."""
    shutil.copytree(runs("plain") / "ddp-stopped", tmp_path / "run")
    recipe = recipe_for(inputs, tmp_path / "run", devices=3, workers=2, strategy=STRATEGIES[-1])
    on_ranks(3, recipe.train, tmp_path / "meeting", train_until, recipe)
    assert largest_difference(exported(tmp_path / "run"), exported(one_rank("plain"))) < 1e-4


@pytest.mark.parametrize("settings", [{"offload_optimizer": True}, {"compile": True, "strategy": "zero3"}])
def test_combinations_that_cannot_be_right_are_refused(inputs, tmp_path, settings):
    with pytest.raises(InputError, match="zero2"):
        recipe_for(inputs, tmp_path, **settings)


def letters(texts):
    return Tokens.from_rows([list(text.encode()) for text in texts])


class Tied(VideoTextEncoder):
    """Its towers end in one shared matrix, and its first video layer never learns."""

    def __init__(self):
        super().__init__(Preprocessing(frames=2, size=8), letters)
        self.video = nn.Sequential(nn.Flatten(), nn.Linear(384, 9), nn.Linear(9, 5))
        self.text = nn.Sequential(nn.Embedding(256, 9), nn.Linear(9, 5))
        self.text[1].weight = self.video[2].weight

    def freeze(self, video, text):
        self.video[1].requires_grad_(False)

    def video_top(self, features):
        return self.video(features)

    def text_top(self, features, tokens):
        return (self.text(tokens.ids) * tokens.mask[..., None]).sum(1)


def train_each(recipes):
    zero.UNSPLIT_NUMBERS = 0
    for recipe in recipes:
        train_until(recipe)


def test_export_keeps_tied_and_frozen_weights(inputs, tmp_path, cli):
    def recipe(name, **settings):
        return replace(
            recipe_for(inputs, tmp_path / name, **settings), model=f"{__name__}:Tied", trust_model=True
        )

    recipes = [recipe(strategy, strategy=strategy, devices=2) for strategy in STRATEGIES]
    on_ranks(2, recipes[0].train, tmp_path / "meeting", train_each, recipes)
    train_until(recipe("one"))
    start = load_file(Checkpoints(tmp_path / "one").start / "model.safetensors")
    weights = {}
    for name in ["one", *STRATEGIES]:
        outcome = cli("export", tmp_path / name, "--out", tmp_path / f"{name}-model", "--trust-model")
        assert outcome.status == 0, outcome.err
        found = weights[name] = load_file(tmp_path / f"{name}-model/model.safetensors")
        assert torch.equal(found["video.1.weight"], start["video.1.weight"])
        assert torch.equal(found["text.1.weight"], found["video.2.weight"])
        assert not torch.equal(found["text.1.weight"], start["text.1.weight"])
        assert largest_difference(found, weights["one"]) < 1e-4
