"""The split and the loop that the tools share."""

from collections import Counter
from itertools import repeat

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feint.tools.holdout import Member, split
from feint.tools.loop import minimise

VIDEOS = st.tuples(st.sampled_from("stuvwxyz"), st.sets(st.sampled_from("abcd"), min_size=1))


@given(st.lists(VIDEOS, min_size=1, max_size=40), st.floats(0, 1), st.integers(0, 9))
def test_a_split_parts_no_group_loses_no_class_and_ignores_order_and_folder(videos, share, seed):
    members = {number: Member(f"/here/{group}", classes) for number, (group, classes) in enumerate(videos)}
    train, validation, test = split(members, share, seed).values()
    assert sorted(train + validation) == list(members) and not test
    assert not {videos[n][0] for n in train} & {videos[n][0] for n in validation}
    assert set().union(*(videos[n][1] for n in train)) == set().union(*(classes for _, classes in videos))
    moved = {n: Member(f"/there/{videos[n][0]}", videos[n][1]) for n in reversed(members)}
    assert sorted(split(moved, share, seed)["validation"]) == validation


def test_each_class_gives_its_share_and_the_seed_chooses_which():
    sizes = {"common": 50, "rare": 3, "single": 1}
    members = {(name, n): Member(f"{name}{n}", [name]) for name, size in sizes.items() for n in range(size)}
    first, second = (split(members, 0.2, seed)["validation"] for seed in (0, 1))
    assert Counter(name for name, _ in first) == {"common": 10, "rare": 1} and first != second


def test_marked_videos_go_where_they_are_marked_and_a_shared_person_is_named(capsys):
    marks = ["", "train", "validation", "test"]
    members = {
        n: Member(person, side=side) for n, (person, side) in enumerate(zip("pqrp", marks, strict=True))
    }
    assert split(members, 0.5) == {"train": [0, 1], "validation": [2], "test": [3]}
    assert "1 test groups, such as p, are trained on too" in capsys.readouterr().err


@pytest.mark.parametrize("best", [0.0, 3.0])
def test_training_stops_early_with_the_weights_that_were_best_on_held_out_data(best):
    model, seen = torch.nn.Linear(1, 1), []
    model.bias.data.fill_(0)

    def loss(target):
        seen.append((model.training, model.bias.item()))
        return (model.bias - target).abs().sum()

    minimise(model, loss, repeat(torch.tensor(100.0)), 30, 0.5, held_out=torch.tensor(best))
    checked = [bias for training, bias in seen if not training]
    assert model.bias.item() == min(checked, key=lambda bias: abs(bias - best))
    assert len(checked) == checked.index(model.bias.item()) + 5 < 15
