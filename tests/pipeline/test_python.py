"""The Python calls give what the commands give."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import feint
from feint import InputError
from tests.manual import ROOT, blocks
from tests.pipeline.tiny_project import RECIPE, metrics, read_rows

CAPTIONS = ["a man opens a door", "she picks up the cup", "a man closes a door"]


def test_a_run_equals_the_commands_and_prints_nothing(finished, capsys):
    figures = feint.run(Path("r.yaml"), {"out": "again", "data.test": {"verbs": Path("test.jsonl")}})
    assert figures["verbs"] == metrics("run")["verbs"]
    assert capsys.readouterr().out == ""
    with pytest.raises(InputError, match=r"Did you mean train\.seed"):
        feint.run("r.yaml", {"train.sead": 1})


def test_an_evaluation_equals_the_commands(finished, cli):
    options = ["--videos", "clips", "--against", "start", "--sensitivity-captions", 0, "--json", "e.json"]
    assert cli("eval", "run", "test.jsonl", *options).status == 0
    found = feint.evaluate(
        feint.load("run"), "test.jsonl", "clips", against=Path("start"), settings={"sensitivity_captions": 0}
    )
    written = json.loads(Path("e.json").read_text())
    assert found.keys() == written.keys()
    assert (found["rcad"], found["against"]["rcad"]) == (written["rcad"], written["against"]["rcad"])


def test_negatives_equal_the_commands(cli, tmp_path):
    (table := tmp_path / "a.csv").write_text(
        "video,caption\n" + "".join(f"v{n},{c}\n" for n, c in enumerate(CAPTIONS))
    )
    model = "distilbert/distilbert-base-uncased"
    assert cli("negatives", table, "--out", tmp_path / "n.jsonl", "--count", 3, "--model", model).status == 0
    found = [
        [one.text for one in row] for row in feint.make_negatives(CAPTIONS, {"count": 3, "model": model})
    ]
    assert found == [row["counterfactual"] for row in read_rows(tmp_path / "n.jsonl")]
    assert any(found) and feint.make_negatives([]) == []


def sort_into_classes():
    for number, video in enumerate(sorted(Path("clips").rglob("*.mp4"))):
        target = Path("train" if number < 9 else "test", ["sit_down", "StandUp", "<i>"][number % 3])
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(video, target)


def test_the_label_factors_scale_the_towers_rates_only_on_labelled_clips(fresh):
    def first_moves(out, data):
        """AdamW's first step moves a weight by the rate."""
        train = {"max_steps": 1, "weight_decay": 0, "label_video_factor": 0.1, "label_text_factor": 5}
        feint.run("r.yaml", {"out": out, "data": data | {"validation": 0}, "train": train})
        start, trained = feint.load("start").state_dict(), feint.load(out).state_dict()
        moves = {name: (trained[name] - start[name]).abs().max().item() for name in start}
        return [
            max(move for name, move in moves.items() if name.startswith(tower)) for tower in ("video", "text")
        ]

    sort_into_classes()
    assert first_moves("a", {"annotations": "train", "videos": None}) == pytest.approx([1e-4, 5e-3], rel=0.02)
    assert first_moves("b", {}) == pytest.approx([1e-3, 1e-3], rel=0.02)


def test_a_run_on_class_folders_remembers_them_and_reports_what_classify_gives(fresh, cli):
    sort_into_classes()
    data = {"annotations": "train", "videos": None, "test.new": "test", "templates": ["they {}", "to {}"]}
    scored = feint.run("r.yaml", {"data": data})["new"]
    assert feint.load("run").classes.templates == ("they {}", "to {}")
    classified = feint.classify("run", "test")
    assert {key: classified[key] for key in scored["classification"]} == scored["classification"]
    assert "accuracy" in scored["difference"]["classification"]
    assert feint.classify("run", "test/StandUp")["labels"] == ["<i>", "StandUp", "sit_down"]
    assert "Caution: the model was trained on" in cli("classify", "run", "train").out
    page = Path("run/report.html").read_text()
    assert "Accuracy by class" in page and "Confusion matrix" in page and "&lt;i&gt;" in page


@pytest.mark.slow
def test_the_manuals_example_runs_in_a_notebook(fresh):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    data = RECIPE["data"] | {"test": {"verbs": "test.jsonl"}}
    Path("recipe.yaml").write_text(yaml.safe_dump(RECIPE | {"data": data}))
    cell = nbformat.v4.new_code_cell(blocks(ROOT / "docs/python.md", "python")[0])
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=[cell]), kernel_name="python3")
    printed = "".join(output.text for output in notebook.cells[0].outputs if output.get("name") == "stdout")
    figures = metrics("runs/seed-1")["verbs"]
    assert printed.startswith(f"{figures['before']['rcad']['r1']} {figures['rcad']['r1']}\n")
    assert "'label': 'moves" in printed and "a man closes a door" in printed
