import json
import subprocess
import sys
import time
from dataclasses import replace
from itertools import product

import pytest

from feint.config.data import PrepareConfig
from feint.config.negatives import ChatConfig, NegativesConfig
from feint.data.annotations.reader import read_annotations
from feint.data.rendered import random_scenes, write_scenes
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.negatives import corpus
from feint.negatives.candidates import Proposal, from_rewrite
from feint.negatives.corpus import corpus_name, write_corpus
from feint.negatives.selection import census
from feint.negatives.selection.selector import Selector
from feint.negatives.swaps import swaps
from feint.records import Part
from tests.negatives.conftest import MASKED_MODEL, read_lines, write_captions

SETTINGS = NegativesConfig(model=MASKED_MODEL)
ACTIONS = ["rises", "falls", "grows", "shrinks", "blinks", "sways"]
TEMPLATED = [
    f"a {colour} square {action} over the grass" for colour, action in product(["red", "blue"], ACTIONS)
]
VARIED = [
    f"a {who} is {doing}"
    for who, doing in product(
        ["man", "girl", "chef"], ["singing a song", "cutting an onion", "walking home", "riding a horse"]
    )
]


def dataset_of(folder, clips):
    folder.mkdir(exist_ok=True)
    return prepare(
        write_captions(folder / "a.jsonl", clips), None, folder / "dataset", PrepareConfig(clips_per_shard=4)
    )


def stored(dataset, name):
    return [negatives for number in range(len(dataset)) for negatives in dataset.negatives(number, name)]


def checksums(dataset, name):
    return [shard["sha256"] for shard in dataset.corpora[name]["shards"]]


def test_a_corpus_of_few_verbs_gets_each_of_the_others_and_the_teachers_cosines(tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    dataset = dataset_of(tmp_path, TEMPLATED * 3)
    name = write_corpus(dataset, SETTINGS)
    for caption, negatives in zip(TEMPLATED * 3, stored(dataset, name), strict=True):
        assert {n.text for n in negatives} == {other for other in TEMPLATED if other[:5] == caption[:5]} - {
            caption
        }
        assert {caption[n.start : n.end] for n in negatives} == {caption.split()[3]}
    teacher = SentenceTransformer(SETTINGS.teacher)
    expected = teacher.similarity(teacher.encode([caption]), teacher.encode([n.text for n in negatives]))[0]
    assert [n.similarity for n in negatives] == pytest.approx(expected.tolist(), abs=1e-4)

    monkeypatch.setattr("feint.negatives.selection.selector.Selector", None)
    assert write_corpus(dataset, SETTINGS) == name


def test_resumed_and_split_jobs_write_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(
        corpus, "draw", lambda samples: census.draw(samples, 6)
    )  # most captions lie outside it
    whole, split = (dataset_of(tmp_path / name, VARIED + VARIED[:4]) for name in ("whole", "split"))
    name = write_corpus(whole, SETTINGS)

    write_corpus(split, SETTINGS, Part(1, 2))
    assert name not in split.corpora
    calls, original = [], Selector.negatives
    monkeypatch.setattr(
        Selector, "negatives", lambda self, items: calls.append(items) or original(self, items)
    )
    write_corpus(split, SETTINGS)
    assert len(calls) == 2
    assert checksums(split, name) == checksums(whole, name)
    assert all(stored(whole, name))


@pytest.mark.slow
def test_a_killed_job_resumes_to_the_same_bytes(tmp_path):
    whole, killed = (dataset_of(tmp_path / name, VARIED * 40) for name in ("whole", "killed"))
    name = write_corpus(whole, SETTINGS)
    with subprocess.Popen(
        [sys.executable, "-m", "feint", "negatives", str(killed), "--model", MASKED_MODEL]
    ) as job:
        while job.poll() is None and not list(killed.store.folder.glob(".negatives*/*.json")):
            time.sleep(0.005)
        job.kill()
    killed.reload()
    assert name not in killed.corpora
    write_corpus(killed, SETTINGS)
    assert checksums(killed, name) == checksums(whole, name)


def test_odd_captions_each_cost_only_themselves(cli, tmp_path):
    late = "the " + "very " * 80 + "old man sings"
    odd = {
        "": "empty",
        "a man runs " * 500 + "off": "too long",
        "一个人在弹吉他": "not English",
        "a red car": "no verb",
        late: "beyond the token limit",
    }
    source = write_captions(tmp_path / "a.jsonl", ["a man opens a door", *odd, "a dog is swimming in a lake"])
    out = tmp_path / "out.jsonl"
    result = cli("negatives", source, "--out", out, "--model", MASKED_MODEL)
    rows = read_lines(out.read_text())
    assert [row["caption"] for row in rows[1:-1]] == list(odd)
    assert [bool(row["counterfactual"]) for row in rows] == [True, *[False] * 5, True]
    assert "a man closes a door" in rows[0]["counterfactual"]
    assert all(f"  {cause:<32} 1\n" in result.out for cause in odd.values())
    assert "beyond the token limit" in result.out
    assert read_annotations(out)[0].counterfactuals == tuple(rows[0]["counterfactual"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "out.jsonl"]
    assert "already exists" in cli("negatives", source, "--out", out).err


def test_what_the_clips_other_captions_say_is_no_negative(tmp_path):
    dataset = dataset_of(tmp_path, [*TEMPLATED * 3, [TEMPLATED[0], "it flickers and is growing"]])
    negatives = dataset.negatives(len(dataset) - 1, write_corpus(dataset, SETTINGS))[0]
    assert {negative.text.split()[3] for negative in negatives} == {"falls", "shrinks", "sways"}


def test_actions_and_objects_mix_as_asked():
    for caption, negatives in zip(
        VARIED, swaps(VARIED, actions=2, objects=3, settings=SETTINGS), strict=True
    ):
        kinds = [negative.kind for negative in negatives]
        assert 1 <= kinds.count("action") <= 2 and kinds.count("object") <= 3 and "object" in kinds
        for negative in negatives:
            assert caption[negative.start : negative.end].endswith("ing") == (negative.kind == "action")
            assert negative.text.startswith(caption[: negative.start]) and negative.text.endswith(
                caption[negative.end :]
            )


def test_captions_that_are_all_verbless():
    assert swaps(["a red car", ""], settings=SETTINGS) == [[], []]


def test_a_preview_writes_nothing(cli, tmp_path):
    source = write_captions(tmp_path / "a.jsonl", TEMPLATED * 2)
    result = cli("negatives", source, "--preview", 3, "--model", MASKED_MODEL)
    assert "15 negatives for 3 of 3 captions" in result.out
    assert list(tmp_path.iterdir()) == [source]


class Rewriter:
    """A user's own generator."""

    def __init__(self, settings):
        pass

    def propose(self, parses, vocabulary):
        words = ["sprinting", "ran", "sleeping", "purple"]
        return [
            Proposal([from_rewrite(p, p.caption.replace(p.actions[0].text, w)) for w in words])
            for p in parses
        ]


def test_the_audit_of_a_known_corpus(cli, tmp_path):
    dataset = dataset_of(tmp_path, ["a dog is running", "a dog is running", "a car"])
    assert "no negatives yet" in cli("audit", dataset).err
    write_corpus(dataset, NegativesConfig(generator=f"{__name__}.Rewriter", selection=False))
    result = cli("audit", dataset, "--json", tmp_path / "audit.json", "--entailment-model", "null")
    report = json.loads((tmp_path / "audit.json").read_text())
    assert report["coverage"] == pytest.approx(200 / 3) and report["skipped"] == {"no verb": 1}
    assert (report["negatives"], report["same_verb"], report["frequency_scorer"]) == (8, 25, 100)
    assert report["language_model"]["pairs"] == 8 and report["language_model"]["percent"] >= 50
    assert report["plausibility"]["examples"][0]["caption"] == "a dog is running"
    assert "✗ a dog is sleeping" in result.out


def test_an_old_text_only_dataset_goes_only_once_the_new_one_is_whole(cli, tmp_path):
    rewriter, old = (
        ["--generator", f"{__name__}.Rewriter", "--selection", "false"],
        dataset_of(tmp_path, VARIED),
    )
    source, out = write_captions(tmp_path / "b.jsonl", ["a dog is running"]), old.store.folder
    (out / "notes.txt").write_text("mine")
    assert "--overwrite" in cli("negatives", source, "--out", out, *rewriter).err
    assert cli("negatives", source, "--out", out, "--overwrite", "--teacher", tmp_path, *rewriter).status == 2
    assert len(Dataset(out)) == len(VARIED)
    assert cli("negatives", source, "--out", out, "--overwrite", *rewriter).status == 0
    assert len(Dataset(out)) == 1 and Dataset(out).corpora and (out / "notes.txt").exists()


def test_a_dataset_with_frames_is_never_replaced(cli, tmp_path):
    write_scenes(tmp_path / "a.jsonl", tmp_path / "clips", random_scenes(2, seed=0))
    out = prepare(
        tmp_path / "a.jsonl", tmp_path / "clips", tmp_path / "ds", PrepareConfig(frames=2)
    ).store.folder
    before = {path: path.read_bytes() for path in out.iterdir() if path.is_file()}
    result = cli("negatives", tmp_path / "a.jsonl", "--out", out, "--overwrite")
    assert result.status == 2 and "holds frames" in result.err
    assert {path: path.read_bytes() for path in before} == before


def test_a_labelled_clips_negatives_are_the_other_classes(cli, tmp_path):
    labels = ["sit_down", "stand_up", "brush_hair", "comb_hair", "kick_ball"]
    source, out = tmp_path / "a.csv", tmp_path / "out.jsonl"
    source.write_text("video,label\n" + "".join(f"v{n},{label}\n" for n, label in enumerate(labels)))
    # The masked model does not exist, so it is not needed.
    result = cli("negatives", source, "--out", out, "--count", 2, "--templates", "{}", "--model", "absent/x")
    assert result.status == 0, result.err
    rows = {row["caption"]: row for row in read_lines(out.read_text())}
    assert all(len(row["counterfactual"]) == 2 for row in rows.values())
    assert rows["brush hair"]["counterfactual"][0] == "comb hair"
    assert [rows["sit down"][key][0] for key in ("counterfactual", "true_when")] == ["stand up", ["reversed"]]


def test_released_corpora_keep_their_names_and_local_models_count_by_content(tmp_path):
    assert corpus.released_corpus_name(NegativesConfig()) == "mask-c7593e20" != corpus_name(NegativesConfig())
    for name, weights in {"a": "1", "moved": "1", "retrained": "2"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").write_text(weights)
    a, moved, retrained = (
        corpus_name(NegativesConfig(model=str(path))) for path in sorted(tmp_path.iterdir())
    )
    assert a == moved != retrained


def test_the_name_follows_what_decides_the_output(tmp_path):
    chat = NegativesConfig(generator="chat", model="m", prompt=tmp_path / "prompt.txt")
    chat.prompt.write_text("$caption")
    name = corpus_name(chat)
    assert (
        corpus_name(replace(chat, cache=tmp_path, chat=ChatConfig(endpoint="http://localhost/v1", retries=0)))
        == name
    )
    changes = [
        {"count": 5},
        {"selection": False},
        {"teacher": "t"},
        {"model": "n"},
        {"chat": ChatConfig(temperature=1)},
    ]
    assert len({name, *(corpus_name(replace(chat, **change)) for change in changes)}) == 6
    chat.prompt.write_text("Change $caption")
    assert corpus_name(chat) != name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--generator", "maks"], "Did you mean mask"),
        (["--generator", "chat"], "model is required"),
        (["--generator", "absent.Class"], "Cannot import"),
        (["--objects", 11], "at most count"),
        (["--part", "2/2"], "I/N"),
        ([], "--out NAME.jsonl"),
        (["--out", "x.csv"], "writes no .csv files"),
        (["--out", "x.feather"], "writes no .feather files"),
    ],
)
def test_mistakes(cli, tmp_path, options, message):
    result = cli("negatives", write_captions(tmp_path / "a.jsonl", ["a dog runs"]), *options)
    assert result.status == 2 and message in result.err
