"""What training and evaluation rely on, for every family."""

import pickle

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from feint import InputError
from feint.models.encoder import reorder
from feint.train.adapters import add_adapters, merge_adapters
from tests.tiny import FAMILIES, FRAMES, tiny_model

TEXTS = ["a man opens a door", "a man closes a door", "a dog", "a man opens a door and leaves"]
CLOSE = {"atol": 2e-5, "rtol": 1e-4}


@pytest.fixture(params=FAMILIES)
def model(request):
    """With the parts that start at zero set going, as after some training."""
    torch.manual_seed(0)
    model = tiny_model(request.param)
    for name, parameter in model.named_parameters():
        if "widen" in name:
            parameter.data.normal_(std=0.05)
    return model


def clips(model, count=2):
    return torch.randn(count, FRAMES, 3, model.preprocessing.size, model.preprocessing.size)


def both(model, frames):
    return torch.cat([model.embed_frames(frames), model.embed_tokens(model.tokenize(TEXTS))])


def test_each_cut_keeps_the_embeddings_and_trains_exactly_what_gets_a_gradient(model):
    frames, counts = clips(model), []
    whole = both(model, frames).detach()
    for trained in ("all", 2, 1, "head", "frozen"):
        model.freeze(trained, trained)
        model.train().zero_grad()
        video = model.video_trunk(frames)
        # Texts are cached one by one, and meet again in another batch with other padding.
        cached = [model.text_trunk(model.tokenize([text]))[0] for text in TEXTS]
        assert not any(features.requires_grad for features in (video, *cached))
        text = model.text_top(pad_sequence(cached, batch_first=True), model.tokenize(TEXTS))
        found = torch.cat([model.video_top(video), text])
        assert_close(found, whole, **CLOSE)
        (found.square().sum() * model.log_scale).backward()
        assert all(p.requires_grad == (p.grad is not None) for p in model.parameters())
        counts.append(sum(p.requires_grad for p in model.parameters()))
    assert counts == sorted(set(counts), reverse=True)
    assert counts[-1] == 1


def test_checkpointing_keeps_the_gradients(model):
    frames, gradients = clips(model), []
    model.train().freeze("all", 1)
    for enabled in (False, True):
        model.checkpoint_activations(enabled)
        trained = [p for p in model.parameters() if p.requires_grad]
        gradients.append(torch.autograd.grad(both(model, frames).sum() * model.log_scale, trained))
    assert_close(*gradients, **CLOSE)


def test_orders_equal_encoding_the_reordered_frames(model):
    frames = clips(model)
    orders = [[0, 1, 2, 3], [3, 2, 1, 0], [[1, 0, 3, 2], [2, 3, 1, 0]], [[2] * 4, [1] * 4], [0, 0, 0, 3]]
    found = model.encode_orders(frames, orders)
    for vectors, order in zip(found, orders, strict=True):
        assert_close(
            vectors, model.encode_frames(reorder(frames, torch.tensor(order).expand(2, -1))), **CLOSE
        )
    assert (found[0] - found[1]).abs().max() > 1e-4


def test_every_adapter_gets_a_gradient_and_merging_keeps_the_outputs(model):
    frames, names = clips(model), set(model.state_dict())
    model.freeze("all", "all")
    add_adapters(model, rank=2, seed=0)
    both(model, frames).square().sum().backward()
    adapters = {name: p for name, p in model.named_parameters() if "lora_B" in name}
    assert len(adapters) >= 12
    # Softmax ignores nothing but a shift of all keys, so even the keys' adapters learn.
    assert [name for name, p in adapters.items() if p.grad is None or not p.grad.any()] == []
    for adapter in adapters.values():
        adapter.data.normal_(std=0.05)
    adapted = both(model, frames)
    merge_adapters(model)
    assert_close(both(model, frames), adapted, **CLOSE)
    assert set(model.state_dict()) == names


def test_bf16_autocast_stays_close(model):
    frames = clips(model)
    exact = both(model, frames)
    with torch.autocast("cpu", torch.bfloat16):
        rough = both(model.train(), frames)
    rough.sum().backward()
    assert torch.cosine_similarity(exact, rough.float()).min() > 0.99


@pytest.mark.parametrize("family", FAMILIES[:5])
def test_a_step_reads_no_value_back_from_the_device(family):
    """The meta device has no values, so anything that would make a GPU's host wait raises there."""
    model = tiny_model(family)
    frames, tokens = clips(model).to("meta"), model.tokenize(TEXTS).to("meta")
    model.to("meta").train().patch_dropout = 0.5
    (model.embed_frames(frames).sum() + model.embed_tokens(tokens).sum()).backward()
    assert model.video.stem.patches.weight.grad is not None


def test_a_texts_embedding_does_not_depend_on_its_batch(model):
    texts = [*TEXTS, "", "word " * 200, TEXTS[0]]
    together = model.encode_text(texts)
    assert_close(together, torch.cat([model.encode_text([text]) for text in texts]), **CLOSE)
    assert_close(together.norm(dim=1), torch.ones(len(texts)))
    assert torch.equal(together[0], together[-1])
    assert model.encode_text([]).shape == (0, together.shape[1])


@pytest.mark.parametrize("family", ["internvideo1", "siglip"])
def test_the_tokenizer_pickles_and_keeps_special_tokens_as_text(family):
    tokenize = tiny_model(family).tokenize
    ids = pickle.loads(pickle.dumps(tokenize))(["a <|endoftext|> dog"]).ids[0].tolist()
    assert ids == tokenize(["a <|endoftext|> dog"]).ids[0].tolist()
    assert ids.index(49407) > ids.index(1929)  # the end token comes after "dog"


def test_text_is_cleaned_as_upstream_does():
    tokenize = tiny_model().tokenize
    assert torch.equal(
        tokenize([" The man’s  ﬁsh &amp;amp; chips"]).ids, tokenize(["the man's fish & chips"]).ids
    )


def test_trunk_features_are_small():
    model = tiny_model("xclip")
    model.freeze("head", "head")
    assert model.video_trunk(clips(model)).shape == (2, FRAMES, 1, 32)
    assert model.text_trunk(model.tokenize(TEXTS)).shape == (len(TEXTS), 1, 16)


def test_the_digest_follows_what_the_trunk_computes():
    model = tiny_model()
    model.freeze(1, 1)
    digests = [model.trunk_digest("video")]
    model.video.layers[-1].mlp.up.weight.data += 1
    assert model.trunk_digest("video") == digests[0]
    for change in (
        lambda: model.video.layers[0].mlp.up.weight.data.add_(1),
        lambda: model.set_frames(3),
        lambda: model.freeze("head", 1),
    ):
        change()
        digests.append(model.trunk_digest("video"))
    assert len(set(digests)) == 4


@pytest.mark.parametrize("family", ["viclip", "internvideo2_clip"])
def test_patches_are_dropped_in_training_only(family):
    model, lengths = tiny_model(family), []
    model.patch_dropout = 0.75
    model.video.layers[0].register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    model.embed_frames(clips(model))
    model.train().embed_frames(clips(model))
    assert lengths == [1 + 16, 1 + 4]


def test_impossible_requests_are_explained():
    model = tiny_model("viclip")
    with pytest.raises(InputError, match="exactly 4 frames"):
        model.set_frames(8)
    with pytest.raises(InputError, match="exactly 4 frames"):
        model.encode_frames(torch.zeros(1, 8, 3, 32, 32))
    with pytest.raises(InputError, match="3 layers"):
        model.freeze(4, "all")
    with pytest.raises(InputError, match="must be float"):
        model.encode_frames(torch.zeros(1, 4, 3, 32, 32, dtype=torch.uint8))
    with pytest.raises(InputError, match="absent"):
        model.encode_video(["absent.mp4"])


def test_a_random_internvideo_soon_learns_the_order_of_frames():
    torch.manual_seed(0)
    model = tiny_model().train()
    optimizer = torch.optim.Adam(model.video.parameters(), 2e-3)

    def brightening_minus_dimming():
        frames = torch.randn(8, 1, 3, 32, 32) + torch.linspace(-1, 1, FRAMES)[:, None, None, None]
        forward, backward = model.encode_frames(torch.cat([frames, frames.flip(1)]))[:, 0].chunk(2)
        return forward - backward

    for _ in range(30):
        optimizer.zero_grad()
        (-brightening_minus_dimming().mean()).backward()
        optimizer.step()
    assert brightening_minus_dimming().min() > 0.5
