"""The baseline without negatives that a run trains for its report, and the commands that a report gives."""

import html
import re
import shlex
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load
from torch.testing import assert_close

from feint.cli import main
from feint.config.recipe import load_recipe
from feint.pipeline import jobs
from feint.train.checkpoint.checkpoints import WEIGHTS, Checkpoints, Progress
from tests.pipeline.tiny_project import contents, flip_bytes, metrics

BASELINE = Path("run/checkpoints/without-negatives")
OPTIONS = [
    *("--data.test.verbs", "test.jsonl", "--train.objective", "lbl", "--train.max_steps", "4"),
    *("--negatives.model", "distilbert/distilbert-base-uncased", "--negatives.selection", "false"),
    *("--train.checkpoint_every", "2", "--train.keep", "last"),
]


@pytest.fixture(scope="module")
def with_baseline(unused_project, tmp_path_factory):
    folder = shutil.copytree(unused_project, tmp_path_factory.mktemp("baseline") / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        patch.chdir(folder)
        assert main(["run", "r.yaml", *OPTIONS]) == 0
    return folder


@pytest.fixture
def again(with_baseline, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(with_baseline, tmp_path / "project"))

    def run(*options):
        outcome = cli("run", "r.yaml", *OPTIONS, *options)
        assert outcome.status == 0, outcome.err
        return outcome

    return run


def weights(run):
    return load((Checkpoints(Path(run)).kept() / WEIGHTS).read_bytes())


def test_it_is_shown_costs_only_its_weights_and_is_trained_once(again, cli):
    verbs = metrics()["verbs"]
    change = verbs["difference_from"]["without negatives"]["rcad"]["mean_rank"]
    assert change == verbs["rcad"]["mean_rank"] - verbs["without negatives"]["rcad"]["mean_rank"]
    assert verbs["difference"]["against"] == "before"
    assert "Not measured" not in Path("run/report.html").read_text()
    assert {path.name for path in BASELINE.rglob("*.safetensors")} == {WEIGHTS}
    before, outcome = contents("run/checkpoints", "run/metrics.json"), again()
    assert "against without negatives" in outcome.out and "Skipping eval" in outcome.err
    assert contents("run/checkpoints", "run/metrics.json") == before
    assert "baseline   done" in cli("status", "run").out


def test_it_equals_the_run_that_the_report_otherwise_tells_the_user_to_make(again, cli):
    again("--baseline", "false")
    assert "without negatives" not in metrics()["verbs"]
    commands = html.unescape(re.search("<pre>(.*?)</pre>", Path("run/report.html").read_text(), re.DOTALL)[1])
    for line in commands.splitlines():
        outcome = cli(*shlex.split(line)[1:])
        assert outcome.status == 0, outcome.err
    assert_close(weights(BASELINE), weights("run-plain"))
    with pytest.raises(AssertionError):
        assert_close(weights(BASELINE), weights("run"))


def test_a_damaged_or_stopped_baseline_is_trained_again_and_the_run_is_not(again, monkeypatch):
    expected, own = weights(BASELINE), contents(*Checkpoints(Path("run")).all())
    flip_bytes(Checkpoints(BASELINE).kept() / WEIGHTS)
    write = Progress.write

    def stop_at_the_end(progress, checkpoint):
        if progress.finished:
            raise KeyboardInterrupt
        write(progress, checkpoint)

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "write", stop_at_the_end)
        assert main(["run", "r.yaml", *OPTIONS]) == 130
    assert "Continuing from step 2" in again().err
    assert_close(weights(BASELINE), expected)
    assert contents(*Checkpoints(Path("run")).all()) == own


def test_a_finished_run_is_submitted_for_training_only_if_it_lacks_its_baseline(again, monkeypatch):
    monkeypatch.setattr(jobs, "tried_scripts", lambda _: dict.fromkeys(["negatives", "train", "eval"], ""))
    monkeypatch.setattr(jobs, "submit_jobs", lambda _, scripts: scripts)
    recipe = load_recipe(
        "r.yaml", {key[2:]: value for key, value in zip(OPTIONS[::2], OPTIONS[1::2], strict=True)}
    )
    assert list(jobs.submit_run(recipe)) == ["eval"]
    shutil.rmtree(BASELINE)
    assert list(jobs.submit_run(recipe)) == ["train", "eval"]


def test_a_run_whose_backbone_learns_trains_none(again):
    assert "without negatives" not in again("--train.video_layers", "1", "--overwrite").err
    assert not BASELINE.exists() and "Not measured" in Path("run/report.html").read_text()


def test_scores_on_the_validation_clips_say_that_they_chose_the_checkpoint(fresh):
    assert fresh().status == 0
    assert "chose the checkpoint" in Path("run/model/README.md").read_text()
    report = Path("run/report.html").read_text()
    assert "Test on other videos" in report and "Add videos to the test set" not in report
