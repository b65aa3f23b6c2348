"""The manual's commands, examples and links."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from feint.cli import COMMANDS
from feint.cli.arguments import bind
from feint.config.recipe import load_recipe
from feint.data.rendered import random_scenes
from feint.data.video_writer import write_video
from feint.imports import import_named

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [body for language, body in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "bash")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("feint ")]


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


def test_the_walk_through_on_own_clips_runs(project, tmp_path, monkeypatch, cli):
    """As written, but with tiny models under the names of the hub's."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(project / "model", "microsoft/xclip-base-patch32")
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

    printed = []
    exec(blocks(ROOT / "docs/formats.md", "python")[0], {"print": lambda *values: printed.append(values)})
    assert printed == [([scene.caption], (32, 32, 3)) for scene in scenes]


def test_the_example_objective_trains(project, tmp_path, monkeypatch, cli):
    (tmp_path / "my_losses.py").write_text(blocks(ROOT / "docs/training.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    outcome = cli(
        "train", project / "recipe.yaml", "--out", tmp_path / "run", "--train.objective", "my_losses.Margin"
    )
    assert outcome.status == 0, outcome.err
    assert "loss/margin" in (tmp_path / "run/logs/metrics.csv").read_text()
