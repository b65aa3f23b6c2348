"""Ranks against a second implementation, which sorts plain lists."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from feint.errors import InputError
from feint.eval import ranks
from feint.eval.ranks import rcad_ranks, retrieval_rankings, text_to_video_ranks, video_to_text_ranks
from tests.eval.reference import place, to_text, to_text_sharing, to_video, to_video_sharing

few_values = st.integers(-2, 2)


@st.composite
def galleries(draw):
    """Small whole-number embeddings: exact products, many ties and repeats, and clips with no caption."""
    clips = draw(st.integers(1, 7))
    owners = draw(st.lists(st.integers(0, clips - 1), min_size=1, max_size=15))
    texts, videos = (
        draw(arrays(np.float32, (count, 2), elements=few_values)) for count in (len(owners), clips)
    )
    return texts, videos, owners


@given(galleries())
def test_retrieval_ranks_from_scores(gallery):
    texts, videos, owners = gallery
    scores = texts @ videos.T
    assert text_to_video_ranks(scores, owners).tolist() == to_video(scores, owners)
    assert video_to_text_ranks(torch.tensor(scores), torch.tensor(owners)).tolist() == to_text(scores, owners)


@given(galleries(), st.integers(1, 40))
def test_retrieval_ranks_from_embeddings_in_blocks_of_any_size(gallery, block):
    texts, videos, owners = gallery
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranks, "BLOCK_SCORES", block)
        t2v, v2t = retrieval_rankings(texts, videos, owners)
    scores = texts @ videos.T
    assert t2v.ranks.tolist() == to_video(scores, owners)
    assert v2t.ranks.tolist() == to_text(scores, owners)
    assert t2v.tied.tolist() == [
        list(row).count(row[own]) > 1 for row, own in zip(scores, owners, strict=True)
    ]


@given(galleries(), st.integers(1, 40), st.data())
def test_clips_that_share_a_wording_are_all_right_answers_for_it(gallery, block, data):
    texts, videos, owners = gallery
    wordings = data.draw(
        st.lists(st.sampled_from([-7, 0, 3, 2**62]), min_size=len(owners), max_size=len(owners))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranks, "BLOCK_SCORES", block)
        t2v, v2t = retrieval_rankings(texts, videos, owners, wordings=wordings)
    assert t2v.ranks.tolist() == to_video_sharing(texts @ videos.T, owners, wordings)
    assert v2t.ranks.tolist() == to_text_sharing(texts @ videos.T, owners, wordings)


@given(st.lists(st.lists(few_values, min_size=1, max_size=7), min_size=1, max_size=9))
def test_rcad_ranks_with_ragged_candidates(questions):
    flat = [float(score) for question in questions for score in question]
    assert rcad_ranks(flat, [len(row) for row in questions]).tolist() == [place(row, 0) for row in questions]


def test_dual_softmax_follows_its_formula_in_each_direction(monkeypatch):
    monkeypatch.setattr(ranks, "BLOCK_SCORES", 100)
    random = torch.Generator().manual_seed(0)
    texts, videos = (torch.nn.functional.normalize(torch.randn(n, 8, generator=random)) for n in (60, 20))
    owners = [index % 20 for index in range(60)]
    scaled = 100 * (texts @ videos.T).double()
    t2v, v2t = retrieval_rankings(texts, videos, owners, dual_softmax_scale=100)
    assert t2v.ranks.tolist() == to_video(scaled * scaled.softmax(dim=0), owners)
    assert v2t.ranks.tolist() == to_text(scaled * scaled.softmax(dim=1), owners)
    assert t2v.ranks.tolist() != to_video(scaled, owners)


def test_a_constant_model_ranks_last_whatever_the_rounding():
    vector = np.random.default_rng(0).normal(size=509).astype(np.float32)
    t2v, v2t = retrieval_rankings(np.tile(vector, (67, 1)), np.tile(vector, (67, 1)), np.arange(67))
    assert set(t2v.ranks) == set(v2t.ranks) == {67}
    assert rcad_ranks(np.zeros(12), [6, 6]).tolist() == [6, 6]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", [0, 1])
def test_a_score_that_is_not_finite_is_an_error(bad, where):
    scores = np.eye(2)
    scores[0, where] = bad
    for call in (
        lambda: rcad_ranks(scores[0], [2]),
        lambda: text_to_video_ranks(scores, [0, 1]),
        lambda: video_to_text_ranks(scores, [0, 1]),
        lambda: retrieval_rankings(np.eye(2), scores, [0, 1]),
    ):
        with pytest.raises(InputError, match="NaN or infinity"):
            call()


def test_tensors_keep_their_precision():
    assert rcad_ranks(torch.tensor([1 + 1e-12, 1], dtype=torch.float64), [2]).tolist() == [1]
    assert rcad_ranks(torch.tensor([1.0, 2.0], dtype=torch.bfloat16, requires_grad=True), [2]).tolist() == [2]
