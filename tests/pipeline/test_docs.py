"""The manual's commands, examples and links."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import feint
from feint.cli import COMMANDS
from feint.cli.arguments import bind
from feint.config.recipe import load_recipe
from feint.data.rendered import random_scenes
from feint.data.video.writer import write_video
from feint.hub import model_folder
from feint.imports import import_named
from tests.manual import ROOT, blocks, commands
from tests.tiny import tiny_source

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_every_command_shown_is_understood():
    shown = [words for page in PAGES for words in commands(page)]
    assert len(shown) > 30
    for words in shown:
        name = next(name for name in (" ".join(words[:2]), words[0]) if name in COMMANDS)
        bound = bind(import_named(f"feint.cli.{COMMANDS[name]}"), name, words[len(name.split()) :])
        if name in ("run", "train", "check", "submit"):
            overrides = {key: value for key, value in bound.keywords.items() if "." in key}
            assert load_recipe("msrvtt" if "." in bound.args[0] else bound.args[0], overrides)


def test_the_walk_through_on_own_clips_runs(tmp_path, monkeypatch, cli):
    """As written, but with tiny models under the names of the hub's."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_source("siglip"), "google/siglip2-base-patch16-224")
    scenes = random_scenes(40, seed=1)
    for number, scene in enumerate(scenes):
        write_video(tmp_path / f"clips/{number}.mp4", scene.frames(8, 32))
    Path("clips.csv").write_text(
        "video,caption\n" + "".join(f"{n},{s.caption}\n" for n, s in enumerate(scenes))
    )
    question = {"video": "0", "caption": scenes[0].caption, "counterfactual": scenes[0].counterfactuals}
    Path("questions.jsonl").write_text(json.dumps(question))
    for words in commands(ROOT / "docs/own-data.md"):
        outcome = cli(*words)
        assert outcome.status == 0, outcome.err
    assert "RCAD, 1 question" in outcome.out
    assert Path("runs/mine/report.html").exists()

    shutil.copy("clips/0.mp4", "new.mp4")
    for words in commands(ROOT / "README.md"):
        outcome = cli(*words)
        assert outcome.status == 0, outcome.err
    exec(blocks(ROOT / "README.md", "python")[0], names := {})
    assert names["scores"].shape == (1, 2)
    assert torch.equal(feint.load("runs/mine").encode_text(["a"]), names["model"].encode_text(["a"]))

    printed = []
    exec(blocks(ROOT / "docs/formats.md", "python")[0], {"print": lambda *values: printed.append(values)})
    assert printed == [([scene.caption], (32, 32, 3)) for scene in scenes]


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["segment", "temporal", "motion"])
def test_the_tools_commands_run(tool, tmp_path, monkeypatch, cli):
    model_folder("timm/resnet18.a1_in1k")  # before the cache's home moves
    monkeypatch.chdir(tmp_path)
    scenes, rows = random_scenes(12, seed=0), []
    for number, scene in enumerate(scenes):
        write_video(tmp_path / f"clips/{scene.action}/{number}.mp4", scene.frames(16, 64))
        rows.append(f"{['goal', 'b'][number // 6]},{number % 6 * 2},{number % 6 * 2 + 2},{scene.action}\n")
    for name, some in {"goal": scenes[:6], "b": scenes[6:]}.items():
        write_video(tmp_path / f"videos/{name}.mp4", np.concatenate([s.frames(16, 64) for s in some]))
    for name in ("shift", "squat", "new"):
        shutil.copy("videos/goal.mp4", f"{name}.mp4")
    Path("labels.csv").write_text("video,start,end,label\n" + "".join(rows))
    Path("truth.csv").write_text("video,start,end,label\n" + "".join(rows[:6]).replace("goal", "shift"))
    Path("photos").mkdir()
    for number, frame in enumerate(scenes[0].frames(4, 64), start=412):
        Image.fromarray(frame).save(f"photos/IMG_{number:04d}.jpg")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for words in commands(ROOT / f"docs/{tool}.md"):
        outcome = cli(*words)
        assert outcome.status == 0, outcome.err
    assert outcome.out


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"feint {name}" not in manual] == []


def test_the_example_objective_trains(project, tmp_path, monkeypatch, cli):
    (tmp_path / "my_losses.py").write_text(blocks(ROOT / "docs/training.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    outcome = cli(
        "train", project / "recipe.yaml", "--out", tmp_path / "run", "--train.objective", "my_losses.Margin"
    )
    assert outcome.status == 0, outcome.err
    assert "loss/margin" in (tmp_path / "run/logs/metrics.csv").read_text()
