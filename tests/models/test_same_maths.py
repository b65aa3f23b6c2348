"""The fast paths give the outputs and gradients of a plain implementation."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.upstream import plain_copy
from feint.models import tensor_names
from feint.models.backbones import internvideo
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.tokens import Tokens

END = 9
SIZES = Sizes(
    size=24,
    patch=8,
    width=128,
    layers=3,
    global_blocks=2,
    text_width=128,
    text_layers=3,
    vocabulary=END + 1,
    embedding=8,
)
texts = st.lists(
    st.lists(st.integers(0, 2), max_size=6).map(lambda words: [8, *words, END]), min_size=1, max_size=8
)


@pytest.fixture(scope="module")
def model():
    model = random_internvideo(SIZES).double()
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():  # or biases would be zero and norms one
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    return model


@pytest.fixture(scope="module")
def plain(model):
    return plain_copy(model.float()).double(), model.double()


def published_gradients(model):
    holder = copy.deepcopy(model)
    for copied, parameter in zip(holder.parameters(), model.parameters(), strict=True):
        copied.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
    return {
        name.removeprefix("clip."): value
        for name, value in tensor_names.published(holder, internvideo.RULES).items()
    }


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_outputs_and_gradients_equal_upstreams(model, modern, checkpointed, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr("feint.models.layers.is_memory_bound", lambda _: as_on_a_gpu)
    model = copy.deepcopy(model).float()
    plain = plain_copy(model, modern).double()
    model.double().train().checkpoint_activations(checkpointed)
    frames = torch.randn(2, 3, 3, 24, 24, dtype=torch.float64)
    tokens = Tokens.from_rows(
        [[8, 1, 2, 3, END], [8, 1, 4, 3, END], [8, 1, 2, 3, END], [8, END], [8, 1, 2, 3, 0, 5, END]]
    )
    ours = torch.cat([model.embed_frames(frames), model.embed_tokens(tokens)])
    theirs = torch.cat(
        [plain.embed_frames(frames), plain.embed_ids(torch.nn.functional.pad(tokens.ids, (0, 70)))]
    )
    torch.testing.assert_close(ours, theirs, atol=1e-10, rtol=0)

    direction = torch.randn_like(ours)
    ours.backward(direction)
    theirs.backward(direction)
    gradients = published_gradients(model)
    for name, parameter in plain.named_parameters():
        if name != "logit_scale":
            torch.testing.assert_close(gradients[name], parameter.grad, atol=1e-9, rtol=0, msg=name)


@given(texts)
@torch.no_grad()
def test_any_batch_of_texts_equals_the_plain_tower(plain, rows):
    reference, model = plain
    tokens = Tokens.from_rows(rows)
    torch.testing.assert_close(
        model.embed_tokens(tokens), reference.embed_ids(tokens.ids), atol=1e-10, rtol=0
    )


@given(texts)
def test_there_is_one_node_for_each_distinct_prefix(rows):
    tokens = Tokens.from_rows(rows)
    prefixes = {
        tuple(row[: end + 1]): tokens.nodes[index, end]
        for index, row in enumerate(rows)
        for end in range(len(row))
    }
    assert sorted(prefixes.values()) == list(range(len(tokens.origins)))
    assert tokens.nodes.flatten()[tokens.origins].tolist() == list(range(len(prefixes)))


def test_the_layer_count_trains_what_upstream_trains(model):
    model = copy.deepcopy(model).float()
    model.freeze(SIZES.layers, SIZES.text_layers)
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter) if parameter.requires_grad else None
    trained = {name for name, gradient in published_gradients(model).items() if gradient.any()}
    assert trained == {
        name for name, p in plain_copy(model).freeze_as_upstream().named_parameters() if p.requires_grad
    }
