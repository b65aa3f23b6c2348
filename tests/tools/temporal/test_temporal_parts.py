from itertools import islice, permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau
from sklearn.metrics import average_precision_score

from feint.config.temporal import TemporalConfig
from feint.errors import InputError
from feint.models.encoder import unit
from feint.tools.labelled import read_labelled
from feint.tools.temporal.learning import Head, context_loss, fit_head
from feint.tools.temporal.metrics import average_precisions, chance_precision, order_distances
from feint.tools.temporal.ordering import kendall_distance, recover_order
from feint.tools.temporal.sampling import examples


@given(st.permutations(range(7)))
def test_kendall_distance_agrees_with_scipy(ranks):
    assert kendall_distance(ranks) == pytest.approx(50 * (1 - kendalltau(ranks, range(7)).statistic))


@given(st.integers(0, 1000))
def test_average_precision_agrees_with_scikit_learn_on_ties_too(seed):
    vectors, labels = (
        np.random.default_rng(seed).integers(-1, 2, (9, 3)).astype(float),
        np.array([*"aaabbbbcc"]),
    )
    others = ~np.eye(9, dtype=bool)
    expected = [
        average_precision_score((labels == labels[n])[others[n]], (vectors @ vectors[n])[others[n]])
        for n in range(9)
    ]
    np.testing.assert_allclose(average_precisions(vectors, labels), 100 * np.array(expected))


def test_chance_is_the_mean_over_all_rankings():
    def expected(relevant):
        return np.mean(
            [
                np.mean(np.arange(1, relevant + 1) / np.sort(ranks))
                for ranks in permutations(range(1, 6), relevant)
            ]
        )

    assert chance_precision([*"aaabbc"]) == pytest.approx(100 * (3 * expected(2) + 2 * expected(1)) / 6)


@pytest.mark.parametrize("search", ["consensus", "greedy"])
@pytest.mark.parametrize("count", [2, 12, 200])
def test_a_smooth_path_is_recovered_exactly(search, count):
    times = np.random.default_rng(0).permutation(count)
    frames = np.stack([np.cos(2 * times / count), np.sin(2 * times / count)], 1)
    assert times[recover_order(frames, times.argsort()[:2], search)].tolist() == list(range(count))
    assert kendall_distance(times[recover_order(frames, search=search)]) in (0, 100)


@pytest.mark.parametrize("search", ["consensus", "greedy"])
def test_still_videos_score_chance(search):
    stills = torch.randn(100, 1, 8, generator=torch.Generator().manual_seed(0)).expand(-1, 12, -1)
    assert order_distances(stills, search).mean() == pytest.approx(50, abs=5)


def test_consensus_beats_greedy_on_random_walks():
    walks = 10 + torch.randn(150, 12, 8, generator=torch.Generator().manual_seed(0)).cumsum(1)
    assert order_distances(walks, "consensus").mean() < order_distances(walks, "greedy").mean() - 2


@pytest.mark.parametrize(
    ("context", "sides"), [("full", {(2, 2)}), ("no-future", {(2, 0)}), ("pairwise", {(1, 0), (0, 1)})]
)
def test_examples(context, sides):
    drawn = list(islice(examples([40, 40, 40], TemporalConfig(context=context)), 300))
    assert {(sum(n < t for n in around), sum(n > t for n in around)) for t, around, _ in drawn} == sides
    hard_counts = set()
    for target, around, negatives in drawn:
        assert {frame // 40 for frame in around} == {target // 40}
        assert len(negatives) == 10 and all(0 <= frame < 120 for frame in negatives)
        hard = [frame for frame in negatives if frame // 40 == target // 40]
        hard_counts.add(len(hard))
        assert not {*hard} & {target, *around}
        assert all(abs(frame - target) > min(abs(n - target) for n in around) for frame in hard)
    assert max(hard_counts) == 3
    spans = [max(t, *around) - min(t, *around) for t, around, _ in drawn]
    assert min(spans) < 12 and max(spans) > 33


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("hinge", 0.3), ("squared-hinge", 1.78), ("softmax", np.log(1 + np.exp(-2) + np.exp(-5)))],
)
def test_losses_by_hand(loss, expected):
    target, context = torch.tensor([[1.0, 0]]), torch.tensor([[[0.6, 0.8], [0.6, -0.8]]])
    negatives = torch.tensor([[[0.6, 0.8], [0, 1]]])
    assert context_loss(target, context, negatives, TemporalConfig(loss=loss)).item() == pytest.approx(
        expected, abs=1e-6
    )


def test_a_residual_head_starts_as_the_identity():
    features = torch.randn(5, 16)
    torch.testing.assert_close(Head(16, TemporalConfig()).embed(features), unit(features))


@pytest.mark.parametrize("options", [{"steps": 1}, {"whiten": False}], ids=["whitening", "residual"])
def test_training_finds_the_slow_features_among_noise(options):
    torch.manual_seed(0)
    angles = 7 * torch.rand(120, 1, 1) + torch.arange(12)[:, None] / 6 + torch.arange(12) * torch.pi / 6
    videos = torch.cat([angles.cos(), 3 * torch.randn(120, 12, 2), torch.full((120, 12, 2), 20.0)], 2)
    settings = TemporalConfig(**{"steps": 80, "learning_rate": 0.02} | options)
    head = fit_head(list(videos[:80]), [], settings)
    assert (
        order_distances(head.embed(videos[80:]), "greedy").mean()
        < order_distances(videos[80:], "greedy").mean() - 8
    )


@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
def test_the_sources_loss_falls_on_unseen_videos(loss):
    torch.manual_seed(0)
    videos = torch.cat([torch.randn(80, 1, 8).expand(-1, 6, -1), 2 * torch.randn(80, 6, 24)], 2)
    settings = TemporalConfig(whiten=False, head="projection", loss=loss, steps=60, learning_rate=0.02)
    unseen = videos[60:]

    def held_out_loss(head):
        frames = head.embed(unseen)
        return context_loss(frames[:, 2], frames[:, [0, 1, 3, 4]], frames.roll(1, 0), settings)

    assert held_out_loss(fit_head(list(videos[:60]), [], settings)) < 0.8 * held_out_loss(Head(32, settings))


def test_labelled_videos(tmp_path):
    for name in ("run/a.mp4", "sit/deep/b.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert [(one.path.name, one.label) for one in read_labelled(tmp_path)] == [
        ("a.mp4", "run"),
        ("b.mp4", "sit"),
    ]
    table = tmp_path / "labels.csv"
    table.write_text("video,label,person\nb,x,ann\n")
    assert [(one.path.name, one.label, one.group) for one in read_labelled(table)] == [("b.mp4", "x", "ann")]
    for rows, message in [
        ("b,x\nb,y", "line 3: b is y here"),
        ("c,x", "line 2: .* no video c"),
        ("a,", "label is missing"),
    ]:
        table.write_text(f"video,label\n{rows}")
        with pytest.raises(InputError, match=message):
            read_labelled(table)
