"""own-clips on a tiny random image model: a square that slides left or right, or comes or goes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import feint
from feint.config.recipe import load_recipe
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.data.video.writer import write_video
from feint.models.backbones.clip import ClipTower
from feint.models.io import folder
from feint.negatives.corpus import corpus_name, identity
from feint.records import Negative
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.data.examples import Examples
from feint.train.data.feature_cache import fill_caches
from feint.train.fit import train
from feint.train.plan import make_plan, step_count
from feint.train.trainable import make_trainable
from tests.tiny import tiny_source

OPPOSITES = {"left": "right", "right": "left", "in": "out", "out": "in"}
TRAINED = 24


def frames(way, seed):
    random = np.random.default_rng(seed)
    wall = np.kron(random.integers(0, 90, (4, 8, 3)), np.ones((8, 8, 1)))
    row = 16 * random.integers(2)
    for time in np.linspace(0, 1, 8)[:: 1 if way in ("right", "in") else -1]:
        picture, left = wall.copy(), round(48 * time) if way in ("left", "right") else 8
        picture[row : row + 16, left : left + 16] += 160 * (1 if way in ("left", "right") else time)
        yield picture.astype(np.uint8)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Training shows only right and in. Left and out are only ever negatives."""
    home = tmp_path_factory.mktemp("own")
    ways = ["right", "in"] * (TRAINED // 2) + list(OPPOSITES) * 4
    rows = [{"video": f"{n}.mp4", "caption": f"it goes {way}"} for n, way in enumerate(ways)]
    for number, (row, way) in enumerate(zip(rows, ways, strict=True)):
        write_video(home / "videos" / row["video"], frames(way, number))
        if number >= TRAINED:
            row["counterfactual"] = f"it goes {OPPOSITES[way]}"
    for name, chosen in {"train": rows[:TRAINED], "test": rows[TRAINED:]}.items():
        (home / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chosen))
    folder.save(feint.load(tiny_source("clip")), home / "model")
    recipe = recipe_for(home, home / "unused")
    dataset = prepare(home / "train.jsonl", home / "videos", home / "dataset", recipe.data.prepare)
    writer, negatives = CorpusWriter(dataset, corpus_name(recipe.negatives), identity(recipe.negatives)), []
    for sample in dataset.samples():
        way = sample.captions[0].split()[-1]
        marks = ("reversed", "mirrored") if way == "right" else ("reversed",)
        opposite = Negative(f"it goes {OPPOSITES[way]}", 8, 10, "opposite", "mask", 0.9, true_when=marks)
        negatives.append([[opposite, Negative("it stays", 3, 10, "action", "mask", 0.7)]])
    writer.write(0, negatives, {"captions": TRAINED, "captions with negatives": TRAINED})
    writer.finish()
    return home


def options(home, out, **more):
    given = {"out": out, "model": home / "model", "data.annotations": home / "train.jsonl"}
    given |= {"data.videos": home / "videos", "data.dataset": home / "dataset", "data.prepare.size": 32}
    given |= {
        "data.prepare.workers": 1,
        "data.validation": 0,
        "train.learning_rate": 2e-3,
        "baseline": "false",
    }
    return {key: str(value) for key, value in (given | {"train.min_steps": 40} | more).items()}


def recipe_for(home, out, **more):
    return load_recipe("own-clips", options(home, out, **more))


@pytest.fixture
def run(inputs, cli, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")

    def figures(out, **more):
        given = options(inputs, out, **{"data.test.ways": inputs / "test.jsonl"} | more)
        outcome = cli(
            "run", "own-clips", *(word for pair in given.items() for word in (f"--{pair[0]}", pair[1]))
        )
        assert outcome.status == 0, outcome.err
        return json.loads((out / "metrics.json").read_text())["ways"]["rcad"]

    return figures


def test_it_learns_opposites_that_it_never_saw_and_later_work_encodes_nothing(
    inputs, run, cli, tmp_path, monkeypatch
):
    rcad = run(tmp_path / "first")
    assert rcad["r1"] > 90 and rcad["controls"]["one_frame"]["r1"] < 70

    clips, whole = [], ClipTower.frames_and_patches
    monkeypatch.setattr(
        ClipTower, "frames_and_patches", lambda self, x, at: clips.append(len(x)) or whole(self, x, at)
    )
    monkeypatch.setattr("feint.models.frozen.text_trunks", None)
    asked = inputs / "test.jsonl", "--videos", inputs / "videos", "--json", tmp_path / "again.json"
    assert cli("eval", tmp_path / "first/model", *asked).status == 0
    assert json.loads((tmp_path / "again.json").read_text())["rcad"]["r1"] == rcad["r1"] and not clips

    without = run(
        tmp_path / "second",
        **{"train.feature_cache": tmp_path / "first/features", "train.video_learning_rate": 0},
    )
    assert sum(clips) < 8  # probes of its size and of the export, and none of the 40 clips
    assert without["r1"] < 70


@pytest.mark.parametrize("cached", [False, True])
def test_a_clip_is_altered_only_where_a_negative_becomes_true(inputs, tmp_path, cached):
    recipe = recipe_for(inputs, tmp_path, **{"train.feature_cache_gb": int(cached)})
    plan = make_plan(recipe, model := make_trainable(feint.load(recipe.model), recipe.train))
    examples, ways = plan.batcher.examples, {}
    for number, sample in enumerate(examples.dataset.samples()):
        ways[sample.captions[0].split()[-1]] = number
    fill_caches(examples, model, np.array(numbers := [ways["right"], ways["in"]]), recipe.train)
    batch = plan.batcher.batch(numbers, 1, epoch=0)
    assert batch.video_slots.tolist() == [0, 1, 2, 3, 4]
    assert batch.true_of_altered.nonzero().tolist() == [[0, 0, 1, 0], [0, 0, 1, 1], [1, 0, 1, 0]]
    video = batch.chunks[0].video
    if cached:
        assert torch.equal(video[1], examples.video_cache.get(examples.content(numbers[0]), "reversed"))
    else:
        assert torch.equal(video[1], video[0].flip(0)) and torch.equal(video[2], video[0].flip(-1))
    for plain in (replace(examples, counterfactual_videos=False), replace(examples, corpus=None)):
        assert len(replace(plan.batcher, examples=plain).batch(numbers, 1, 0).chunks[0].video) == 2


@pytest.mark.slow
def test_two_ranks_in_chunks_learn_what_one_does_from_a_cache_that_they_fill(inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    weights = []
    for name, more in {"one": {}, "two": {"train.devices": 2, "train.chunk_size": 5}}.items():
        settings = {"train.max_steps": 2, "train.accelerator": "cpu", "train.precision": "fp32"} | more
        train(recipe_for(inputs, tmp_path / name, **settings))
        weights.append(load_file(Checkpoints(tmp_path / name).kept() / "first_moment.safetensors"))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-2)


def test_paraphrases_take_turns_with_their_caption(inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(Dataset, "paraphrases", lambda *_: [["it moves along"]])
    recipe = recipe_for(inputs, tmp_path, **{"train.feature_cache_gb": 0})
    batcher = make_plan(recipe, model := make_trainable(feint.load(recipe.model), recipe.train)).batcher
    wordings = model.tokenize([batcher.examples.dataset.sample(0).captions[0], "it moves along"]).ids
    shown = [batcher.batch([0], 1, epoch).chunks[0].tokens.ids[0] for epoch in (0, 1, 2, None)]
    assert torch.equal(torch.stack(shown), wordings[[0, 1, 0, 0]])


def test_clips_of_one_class_are_not_rivals_whatever_their_templates(tmp_path):
    for number, name in enumerate(["sit", "sit", "sit_up"]):
        write_video(tmp_path / "classes" / name / f"{number}.mp4", frames("in", number))
    dataset = prepare(tmp_path / "classes", tmp_path / "classes", tmp_path / "dataset")
    examples = Examples(dataset, None, feint.load(tiny_source("clip")).preprocessing)
    meanings = {}
    for number, sample in enumerate(dataset.samples()):
        assert len(sample.captions) > 1
        meanings.setdefault(sample.labels, set()).update(g.meaning for g in examples.candidates(number))
    assert [len(found) for found in meanings.values()] == [1, 1] and meanings["sit",] != meanings["sit_up",]


def test_its_length_suits_few_clips_and_many():
    settings = load_recipe("own-clips", {"data.dataset": "any"}).train
    assert step_count(settings, 60) == settings.min_steps >= 100
    assert step_count(settings, 64_000) == 1000 * settings.epochs
