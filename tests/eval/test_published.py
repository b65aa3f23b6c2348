"""Benchmarks in their published layouts, with rendered clips under their ids."""

import csv
import json
import re

import pytest

from feint.data.annotations.reader import read_annotations
from tests.eval.oracle import scenes


@pytest.fixture
def run(world, cli, tmp_path):
    def evaluate(annotations, ids, *options, folder="."):
        (videos := tmp_path / "videos" / folder).mkdir(parents=True)
        for number, name in enumerate(ids):
            (videos / f"{name}.mp4").symlink_to(world.videos / f"v{number}.mp4")
        arguments = [annotations, "--videos", tmp_path / "videos", "--json", tmp_path / "out.json", *options]
        outcome = cli("eval", "tests.eval.oracle:Oracle", *arguments)
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "out.json").read_text())

    return evaluate


def write_table(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.mark.parametrize(
    ("prefix", "folder"), [("vatexvideo/", "."), ("", "vatexvideo"), ("vatexvideo/", "vatexvideo")]
)
def test_feint6k_with_or_without_its_folder(run, tmp_path, prefix, folder):
    ids = [f"-abc_defgh{number}_000000_000002" for number in range(4)]
    rows = [
        [prefix + name, text]
        for name, s in zip(ids, scenes(4), strict=True)
        for text in (s.caption, *s.counterfactuals)
    ]
    figures = run(
        write_table(tmp_path / "feint6k_vatex.csv", [["video_id", "sentence"], *rows]), ids, folder=folder
    )
    assert (figures["rcad"]["questions"], figures["rcad"]["r1"]) == (4, 100) and "t2v" not in figures
    assert figures["rcad"]["controls"]["chance"]["mean_rank"] == 3.5


def test_a_five_way_contrast_set(run, tmp_path):
    rows = [["clip", *(f"ending{n}" for n in range(5)), "label"]]
    for label, scene in enumerate(scenes(5)):
        false = scene.counterfactuals[:4]
        rows.append([f"video{label}", *false[:label], scene.caption, *false[label:], label])
    rcad = run(write_table(tmp_path / "verbs.tsv", rows, "\t"), [row[0] for row in rows[1:]])["rcad"]
    assert (rcad["r1"], rcad["controls"]["chance"]["r1"]) == (100, pytest.approx(20))


@pytest.mark.parametrize(
    ("name", "expected", "captions"), [("MSRVTT_JSFUSION_test.csv", 1000, 1), ("vatex_en_5.json", 5, 10)]
)
def test_retrieval_benchmarks_say_how_many_of_their_clips_were_found(run, shared, name, expected, captions):
    path = shared / "data/formats" / name
    figures = run(path, list(dict.fromkeys(row.clip.video for row in read_annotations(path)))[:4])
    assert (figures["t2v"]["queries"], figures["v2t"]["queries"]) == (4 * captions, 4)
    assert (figures["protocol"]["clips_found"], figures["protocol"]["clips_expected"]) == (4, expected)
    assert re.search("own clip.* published protocol of (MSR-VTT|VATEX)", figures["protocol"]["right_answers"])


def test_vitatecs_by_aspect_on_listed_ids(run, shared, tmp_path):
    path = shared / "data/msrvtt/vitatecs.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    ids = sorted({row["video"] for row in rows})[:30]
    (tmp_path / "ids.txt").write_text("\n".join(ids))
    figures = run(path, ids, "--ids", tmp_path / "ids.txt")
    aspects = [row["aspect"] for row in rows if row["video"] in ids]
    counted = {aspect: own["questions"] for aspect, own in figures["rcad"]["aspects"].items()}
    assert (
        counted == {aspect: aspects.count(aspect) for aspect in aspects} and figures["protocol"]["complete"]
    )
