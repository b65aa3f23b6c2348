import pytest
import yaml

from feint.data.rendered import random_scenes, write_scenes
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
