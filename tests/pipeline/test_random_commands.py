"""Whatever a user does, a failed command loses nothing, and a run that succeeds equals a fresh one."""

import random
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load
from torch.testing import assert_close

from feint.errors import InputError
from feint.files import digest
from feint.pipeline import stages
from tests.pipeline.tiny_project import contents, cut_short, edit_caption, flip_bytes, metrics

INPUTS = ("train.jsonl", "test.jsonl", "clips", "start", "r.yaml")
MADE = (
    *("model/model.safetensors", "model/config.json", "metrics.json", "report.html", "stages.json"),
    *("dataset/manifest.json", "dataset/clips-000000.tar", "checkpoints/trained_on.npy"),
)


class User:
    def __init__(self, seed, cli, monkeypatch):
        self.draw, self.cli, self.monkeypatch = random.Random(seed), cli, monkeypatch
        self.options = {"--data.test.verbs": "test.jsonl"}
        self.fresh_results, self.history = {}, []

    def arguments(self):
        return ["r.yaml", *(word for option in self.options.items() for word in option)]

    def edit(self):
        videos = sorted(Path("clips").iterdir())
        edits = {
            "caption": edit_caption,
            "question": lambda: edit_caption("test.jsonl"),
            "video": lambda: shutil.copy(*self.draw.sample(videos, 2)),
            "weights": lambda: flip_bytes("start/model.safetensors"),
            "seed": lambda: self.options.update({"--train.seed": self.draw.randrange(2)}),
            "frames": lambda: self.options.update({"--data.prepare.frames": self.draw.choice([4, 8])}),
            "controls": lambda: self.options.update(
                {"--eval.frame_controls": self.draw.choice(["true", "false"])}
            ),
        }
        self.history.append(name := self.draw.choice(list(edits)))
        edits[name]()

    def damage(self):
        self.history.append(file := Path("run", self.draw.choice(MADE)))
        if file.exists():
            self.draw.choice([cut_short, flip_bytes, Path.unlink])(file)

    def move(self):
        self.monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name(f"moved-{len(self.history)}")))
        self.history.append("move")

    def stray_output(self):
        target = self.draw.choice([*INPUTS, "run", "run/checkpoints", "run/dataset", "run/model/config.json"])
        command = self.draw.choice(
            [
                ["export", "run", "--overwrite", "--out"],
                ["embed", "run/model", "clips", "--overwrite", "--out"],
                ["eval", "run/model", "test.jsonl", "--videos", "clips", "--json"],
            ]
        )
        assert self.command(*command, target).status == 2, self.history

    def run(self):
        verb, flags = self.draw.choice(["run", "run", "train"]), ["--overwrite"] * self.draw.randrange(2)
        with self.monkeypatch.context() as patch:
            if self.draw.random() < 0.25:
                patch.setattr(stages, self.draw.choice(["train_model", "export_run", "_evaluate"]), self.fail)
            outcome = self.command(verb, *self.arguments(), *flags)
        if verb == "run" and outcome.status == 0:
            self.assert_as_fresh()

    def fail(self, *_):
        raise InputError("the disk is full")

    def command(self, *arguments):
        self.history.append(arguments)
        inputs, weights = contents(*INPUTS), contents("run/model/model.safetensors")
        was_whole = self.cli("rank", "run/model", "clips/train-00000.mp4", "a ball").status == 0
        outcome = self.cli(*arguments)
        assert outcome.status in (0, 2) and contents(*INPUTS) == inputs, self.history
        if outcome.status and was_whole and "--overwrite" in arguments:
            assert contents("run/model/model.safetensors") == weights, self.history
        if outcome.status and was_whole:
            assert self.cli("rank", "run/model", "clips/train-00000.mp4", "a ball").status == 0, self.history
        return outcome

    def results(self, run):
        return load(Path(run, "model/model.safetensors").read_bytes()), metrics(run)["verbs"]

    def assert_as_fresh(self):
        """Kept features came from other batches, which several threads round differently."""
        (weights, figures), (fresh_weights, fresh_figures) = self.results("run"), self.fresh()
        assert_close(weights, fresh_weights, atol=1e-5, rtol=0, msg=lambda text: f"{text}\n{self.history}")
        assert figures == fresh_figures, self.history

    def fresh(self):
        if (
            state := digest([sorted(map(str, contents(*INPUTS).items())), self.options])
        ) not in self.fresh_results:
            out = f"../fresh-{state}"
            assert self.cli("run", *self.arguments(), "--out", out).status == 0
            self.fresh_results[state] = self.results(out)
        return self.fresh_results[state]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_random_commands_edits_and_damage(finished, cli, monkeypatch, seed):
    user = User(seed, cli, monkeypatch)
    acts = [user.run, user.edit, user.damage, user.stray_output, user.move]
    for act in user.draw.choices(acts, weights=[5, 2, 3, 1, 1], k=30):
        act()
    assert user.command("run", *user.arguments(), "--overwrite").status == 0, user.history
    user.assert_as_fresh()
