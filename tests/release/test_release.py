"""What users made with the released feint opens, continues and gives the same answers."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import feint
from feint.data.shards.dataset import Dataset

pytestmark = pytest.mark.slow

RELEASE = "7a31c65"
SHARDS = ("dataset/clips-*.tar", "dataset/negatives-*.tar")
_NUMBER = re.compile(r"-?\d+\.\d+")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The folder that write.py filled, and a copy from which it is restored."""
    here = Path(__file__).parent
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", RELEASE], cwd=here.parents[1], capture_output=True
    )
    if not archive or archive.returncode:
        pytest.skip(f"needs git, and a clone whose history holds the released commit {RELEASE}")
    source, project = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("project")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(source, filter="data")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", source]
    subprocess.run([*install, "av<19"], check=True)  # the release passes an option that PyAV 19 dropped
    environment = os.environ | {"PYTHONPATH": str(source), "WANDB_MODE": "disabled"}
    subprocess.run([sys.executable, here / "write.py"], cwd=project, env=environment, check=True)
    assert Path((project / "written_by.txt").read_text()).is_relative_to(source)
    return project, shutil.copytree(project, source / "kept")


@pytest.fixture
def project(written, monkeypatch):
    folder, kept = written
    shutil.rmtree(folder)
    shutil.copytree(kept, folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("WANDB_MODE", "disabled")
    return folder


@pytest.fixture
def succeeds(cli, project):
    def run(command):
        outcome = cli(*command.split())
        assert outcome.status == 0, f"{command}: {outcome.err}"
        return outcome

    return run


def stamps(*patterns):
    """When these files were written, which changes if their stage is run again."""
    found = {path: path.stat().st_mtime_ns for pattern in patterns for path in Path().glob(pattern)}
    assert all(any(path.match(pattern) for path in found) for pattern in patterns)
    return found


def assert_same_weights(first, second, tolerance):
    ours, theirs = (load_file(f"{run}/model/model.safetensors") for run in (first, second))
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


def assert_same_answer(found, expected):
    """Every word and figure of each released line, in its place. A line may have gained more after them."""
    for ours, theirs in zip(found.splitlines(), expected.splitlines(), strict=True):
        assert _NUMBER.sub("#", ours).split()[: len(theirs.split())] == _NUMBER.sub("#", theirs).split()
        figures = [float(number) for number in _NUMBER.findall(theirs)]
        assert [*map(float, _NUMBER.findall(ours))][: len(figures)] == pytest.approx(figures, abs=0.011)


@pytest.mark.parametrize(
    ("run", "options"),
    [
        ("finished", ""),
        ("own-dataset", "--out own-dataset --data.dataset null --train.objective contrastive"),
    ],
)
def test_a_finished_run_is_neither_retrained_nor_refused(succeeds, written, run, options):
    made = (f"{run}/checkpoints/*/*.safetensors", f"{run}/logs/metrics.csv", *SHARDS)
    before, figures = stamps(*made), json.loads(Path(run, "metrics.json").read_text())
    for command in ("check", "train", "run", "run"):
        succeeds(f"{command} recipe.yaml {options}")
    succeeds(f"run {run}/recipe.resolved.yaml")
    succeeds(f"status {run}")
    assert stamps(*made) == before
    assert_same_weights(run, written[1] / run, 0)
    now = json.loads(Path(run, "metrics.json").read_text())
    assert now["verbs"]["rcad"]["r1"] == figures["verbs"]["rcad"]["r1"]


def test_a_finished_run_still_refuses_other_settings(cli, project):
    outcome = cli("run", "recipe.yaml", "--train.seed", 1)
    assert outcome.status == 2 and "train.seed" in outcome.err


def test_an_unfinished_run_ends_where_the_release_would_have(succeeds):
    before = stamps(*SHARDS)
    succeeds("run recipe.yaml --out unfinished")
    assert json.loads(Path("unfinished/metrics.json").read_text())["train"]["resumed_from_step"] == 3
    assert stamps(*SHARDS) == before
    assert_same_weights("unfinished", "finished", 1e-4)


def test_a_new_run_learns_the_same_from_the_dataset(succeeds):
    before = stamps(*SHARDS)
    succeeds("run own-dataset/recipe.resolved.yaml --out new --data.dataset dataset --data.annotations null")
    assert stamps(*SHARDS) == before
    assert_same_weights("new", "own-dataset", 1e-4)


def test_the_corpus_is_read_as_it_was_written(project):
    released = json.loads(Path("negatives.json").read_text())
    dataset = Dataset("dataset")
    (name,) = dataset.corpora
    found = [[[one.text for one in each] for each in dataset.negatives(n, name)] for n in range(len(dataset))]
    assert found == released and any(map(any, released))


def test_models_and_checkpoints_give_the_same_embeddings(succeeds):
    succeeds("export finished --out again")
    released = dict(np.load("embeddings.npz"))
    for name, expected in (released | {"again": released["finished/model"]}).items():
        model = feint.load(name)
        found = torch.cat([model.encode_text(["a ball"]), model.encode_video(["long/0.mp4"])])
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)


def test_the_index_and_the_tools_models_give_the_same_answers(succeeds):
    for command, expected in json.loads(Path("answers.json").read_text()).items():
        assert_same_answer(succeeds(command).out, expected)
    assert "0 encoded" in succeeds("embed finished/model classes --out index.safetensors --window 1").out


def test_overwrite_knows_what_the_release_wrote_for_its_own(succeeds):
    for command in [
        "export finished --out exports/internvideo",
        "embed start classes --out index.safetensors",
        "segment train segments.csv --videos long --out segment --encoder start --steps 0 --cache cache",
        "temporal train classes --out temporal --size 64 --steps 1 --cache cache",
        "motion train classes --out motion --size 32 --snippets 1 --epochs 1 --architecture single-frame",
        "run recipe.yaml --train.max_steps 2",
    ]:
        succeeds(f"{command} --overwrite")
