from pathlib import Path

from tests.pipeline.tiny_project import contents, cut_short, edit_caption


def states(cli):
    outcome = cli("status", "run")
    assert outcome.status == 0, outcome.err
    return dict(line.split(maxsplit=1) for line in outcome.out.splitlines())


def test_status_judges_each_stage_as_a_run_would(fresh, cli, tmp_path, monkeypatch):
    assert "is not a run" in cli("status", "run").err
    assert cli("train", "r.yaml").status == 0
    assert states(cli) == {
        "prepare": "done: 8 clips, 0 left out",
        "negatives": "not needed",
        "train": "done: step 2 of 2",
        "export": "to do",
        "eval": "to do",
    }
    assert fresh("--data.test.verbs", "test.jsonl").status == 0
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "moved"))
    before = contents(".")
    assert states(cli)["eval"].startswith("done") and contents(".") == before
    edit_caption("test.jsonl")
    assert states(cli)["eval"] == "out of date" != states(cli)["export"]
    cut_short("run/model/model.safetensors")
    assert states(cli)["export"] == "out of date"
    edit_caption()
    assert "other clips or captions" in states(cli)["prepare"]
