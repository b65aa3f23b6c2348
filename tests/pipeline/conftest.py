import shutil

import pytest
import yaml

from feint.cli import main
from feint.data.rendered import random_scenes, write_scenes
from tests.pipeline.tiny_project import write_project
from tests.tiny import tiny_folder


@pytest.fixture(autouse=True)
def no_wandb(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A user's folder: clips, captions, questions, a model, and a recipe with relative paths."""
    folder, scenes = tmp_path_factory.mktemp("project"), random_scenes(36, seed=0)
    write_scenes(folder / "train.jsonl", folder / "clips", scenes[:24])
    write_scenes(folder / "retrieval.jsonl", folder / "clips", scenes[24:30])
    write_scenes(folder / "verbs.jsonl", folder / "clips", scenes[30:], questions=True)
    tiny_folder(folder / "model")
    data = {"annotations": "train.jsonl", "videos": "clips", "dataset": "dataset", "validation": 0.2}
    recipe = {
        "out": "run",
        "model": "model",
        "data": data
        | {"test": {"retrieval": "retrieval.jsonl", "verbs": "verbs.jsonl"}, "prepare": {"frames": 12}},
        "negatives": {"model": "distilbert/distilbert-base-uncased", "count": 3},
        "train": {"batch_size": 8, "max_steps": 6, "checkpoint_every": 3, "learning_rate": 1e-3},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return folder


@pytest.fixture(scope="session")
def unused_project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("unused"))


@pytest.fixture(scope="session")
def finished_project(unused_project, tmp_path_factory):
    folder = shutil.copytree(unused_project, tmp_path_factory.mktemp("finished") / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        assert main(["run", str(folder / "r.yaml"), "--data.test.verbs", str(folder / "test.jsonl")]) == 0
    return folder


@pytest.fixture
def fresh(unused_project, tmp_path, monkeypatch, cli):
    """Work in a tiny project. Returns `feint run` on its recipe, with any further options."""
    monkeypatch.chdir(shutil.copytree(unused_project, tmp_path / "project"))
    return lambda *options: cli("run", "r.yaml", *options)


@pytest.fixture
def finished(finished_project, tmp_path, monkeypatch, cli):
    """The same, in a copy of one that has been run with a test set."""
    monkeypatch.chdir(shutil.copytree(finished_project, tmp_path / "project"))
    return lambda *options: cli("run", "r.yaml", "--data.test.verbs", "test.jsonl", *options)
