"""feint as users get it: built, installed away from the checkout, and run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


def installed(source, folder):
    """A function that runs the copy of feint that pip put in `folder`."""
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment, text=True)

    assert python("-c", "import feint; print(feint.__file__)").startswith(str(folder))
    return lambda *arguments: python("-m", "feint", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--wheel", "-o", folder, ROOT], check=True
    )
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_shipped_recipes_and_job_scripts_are_found(source, wheel, project, tmp_path):
    feint = installed(wheel if source == "wheel" else f"git+{ROOT.as_uri()}", tmp_path)
    data = ["--data.annotations", project / "train.jsonl", "--data.videos", project / "clips"]
    assert feint("submit", "xclip-cpu", "--dry-run", *data).count("#SBATCH --job-name") == 5


def test_the_demo_shows_the_gain(wheel, tmp_path):
    printed = installed(wheel, tmp_path)("demo")
    metrics = json.loads((tmp_path / "runs/demo/metrics.json").read_text())
    baseline, taught = metrics["contrastive"], metrics["lgt"]
    assert taught["rcad"]["r1"] >= baseline["rcad"]["r1"] + 15
    assert taught["rcad"]["controls"]["wrong_video"]["r1"] < 22
    assert baseline["train"]["steps"] == taught["train"]["steps"]
    assert baseline["t2v"]["r1"] > 50
    assert "RCAD" in printed and (tmp_path / "runs/demo/report.html").exists()
