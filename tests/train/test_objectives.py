"""The losses against the formulas, written out with loops in double precision."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.train.objectives import Embeddings, make_objective


def random_batch(seed, clips=4, captions=2, negatives=3):
    random = torch.Generator().manual_seed(seed)
    counts = torch.randint(0, negatives + 2, (clips, captions, 1), generator=random)
    counts[:, 0].clamp_(min=1)
    present = torch.arange(1 + negatives) < counts
    video, text = (torch.randn(*shape, 5, generator=random).double() for shape in [(clips,), present.shape])
    similarity = 0.6 + 0.35 * torch.rand(present.shape, generator=random).double()
    similarity[..., 0] = 1
    video, text = (torch.nn.functional.normalize(part, dim=-1) for part in (video, text))
    wording = torch.randint(0, 3 * clips, (clips, captions), generator=random)
    scale = torch.tensor(12.0).double().requires_grad_()
    text = (text * present[..., None]).requires_grad_()
    return Embeddings(video.requires_grad_(), text, present, similarity * present, wording, scale)


def terms(name, batch, **settings):
    return make_objective(TrainConfig(objective=name, **settings))(batch)


def by_formula(name, batch, teacher_temperature):
    captions = batch.present[..., 0].nonzero().tolist()

    def weight(clip, text):
        return torch.exp(batch.scale * batch.video[clip] @ text)

    def says(clip, wording):
        return any(batch.wording[b, c] == wording for b, c in captions if b == clip)

    in_batch, negatives = [], []
    for b, c in captions:
        true = weight(b, batch.text[b, c, 0])
        videos = sum(
            weight(v, batch.text[b, c, 0])
            for v in range(len(batch.video))
            if not says(v, batch.wording[b, c])
        )
        texts = sum(weight(b, batch.text[i, j, 0]) for i, j in captions if not says(b, batch.wording[i, j]))
        in_batch.append(-(torch.log(true / (true + videos)) + torch.log(true / (true + texts))) / 2)
        count = int(batch.present[b, c].sum())
        if count > 1 and name != "contrastive":
            p = torch.stack([weight(b, text) for text in batch.text[b, c, :count]])
            q = torch.exp(batch.similarity[b, c, :count] / teacher_temperature)
            p, q = p / p.sum(), q / q.sum()
            negatives.append(-p[0].log() if name == "lbl" else (q * (q.log() - p.log())).sum())
    return sum(in_batch) / len(in_batch) + 0.7 * sum(negatives) / max(1, len(negatives))


@pytest.mark.parametrize("name", ["contrastive", "lbl", "lgt"])
@given(
    seed=st.integers(0, 10**6),
    clips=st.integers(2, 5),
    captions=st.integers(1, 3),
    negatives=st.integers(0, 4),
)
def test_losses_and_gradients_match_the_formulas(name, seed, clips, captions, negatives):
    batch = random_batch(seed, clips, captions, negatives)
    ours = sum(terms(name, batch, teacher_temperature=0.1, negatives_weight=0.7).values())
    expected = by_formula(name, batch, 0.1)
    inputs = (batch.video, batch.text, batch.scale)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(expected, inputs))


@given(seed=st.integers(0, 10**6), clips=st.integers(2, 5), negatives=st.integers(0, 3))
def test_the_losses_on_altered_and_on_wrong_videos_match_their_formulas(seed, clips, negatives):
    batch, random = random_batch(seed, clips, 2, negatives), torch.Generator().manual_seed(seed)
    marked = (torch.rand(*batch.present.shape, 2, generator=random) < 0.4) & batch.present[..., None]
    marked[:, :, 0] = False
    altered = torch.randn(clips, 2, 5, generator=random).double()
    batch = batch._replace(altered=altered, true_of_altered=marked)
    found = terms("lbl", batch, counterfactual_videos=True, wrong_video_weight=0.5, negatives_weight=2)

    def chances(video, b, c, k):
        """Of the caption and of its negative."""
        return (batch.scale * batch.text[b, c, [0, k]] @ video).softmax(0)

    flipped = [-chances(altered[b, v], b, c, k)[1].log() for b, c, k, v in marked.nonzero().tolist()]
    asked = max(1, int(batch.present[..., 1:].any(-1).sum()))
    even = [
        (0.5 * (0.5 / chances(batch.video[other], b, c, k)).log()).sum()
        for b, c, k in batch.present.nonzero().tolist()
        for other in range(clips)
        if k and batch.wording[b, c] not in batch.wording[other][batch.present[other, :, 0]]
    ]
    assert found["counterfactual_videos"].item() == pytest.approx(2 * sum(t.item() for t in flipped) / asked)
    assert found["wrong_video"].item() == pytest.approx(0.5 * sum(t.item() for t in even) / max(1, len(even)))


def test_with_centred_videos_a_liking_that_shows_on_every_clip_earns_nothing():
    batch = random_batch(3)
    marked = batch.present[..., None].repeat(1, 1, 1, 2) & (torch.arange(4) == 1)[:, None]
    batch = batch._replace(altered=-batch.video[:, None].repeat(1, 2, 1), true_of_altered=marked)
    liking = batch.text[:, :, 0].sum((0, 1))
    biased = batch._replace(video=batch.video + liking, altered=batch.altered + liking)
    for centre in (True, False):
        plain, shifted = (
            terms("lbl", b, centre_videos=centre, counterfactual_videos=True) for b in (batch, biased)
        )
        for name in ("negatives", "counterfactual_videos"):
            assert torch.isclose(plain[name], shifted[name]) == centre


def test_one_caption_a_clip_gives_the_usual_symmetric_cross_entropy():
    batch = random_batch(0, clips=6, captions=1)._replace(wording=torch.arange(6)[:, None])
    logits = batch.scale * batch.video @ batch.text[:, 0, 0].T
    usual = (
        sum(torch.nn.functional.cross_entropy(scores, torch.arange(6)) for scores in (logits, logits.T)) / 2
    )
    torch.testing.assert_close(terms("contrastive", batch)["in_batch"], usual)


def test_lgt_tends_to_lbl_as_the_teacher_cools():
    batch = random_batch(1)
    hard = terms("lbl", batch)["negatives"]
    gaps = [
        abs(terms("lgt", batch, teacher_temperature=t)["negatives"] - hard) for t in (0.1, 0.03, 0.01, 0.001)
    ]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[0] > 0.05 and gaps[-1] < 1e-9


def test_clips_with_the_same_caption_are_not_pushed_apart():
    batch = random_batch(2)._replace(wording=torch.zeros(4, 2, dtype=torch.long))
    assert terms("contrastive", batch)["in_batch"] == 0


def test_an_objective_is_named_or_imported():
    assert not make_objective(TrainConfig(objective="feint.train.objectives:Contrastive")).uses_negatives
    with pytest.raises(InputError, match="Did you mean contrastive"):
        make_objective(TrainConfig(objective="contrastiv"))
    with pytest.raises(InputError, match="not a subclass"):
        make_objective(TrainConfig(objective="pathlib.Path"))
