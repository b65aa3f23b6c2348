import subprocess
import sys
from pathlib import Path

import pytest

from feint.cli import COMMANDS
from feint.config.recipe import load_recipe
from feint.errors import InputError
from feint.files import shipped

BASE = "out: runs/007\nmodel: org/name\ndata:\n  annotations: clips.csv\n  videos: clips\n"


def load(tmp_path, text, **overrides):
    (tmp_path / "recipe.yaml").write_bytes(text.encode())
    return load_recipe(tmp_path / "recipe.yaml", overrides)


def test_values_are_read_by_their_setting_not_their_spelling(tmp_path):
    text = (
        BASE
        + "train: {learning_rate: 1e-4, max_steps: 1_000, wandb_project: 007, compile: no, logit_scale: ~}"
    )
    train = load(tmp_path, "\ufeff" + text.replace("\n", "\r\n")).train
    assert (train.learning_rate, train.max_steps, train.wandb_project) == (0.0001, 1000, "007")
    assert train.compile is False and train.logit_scale is None


def test_paths_start_at_the_file_but_overrides_at_the_working_folder(tmp_path):
    recipe = load(tmp_path, BASE + "  test: {verbs: q.jsonl}\n", **{"data.test.more": "m.csv"})
    assert (recipe.out, recipe.model) == (tmp_path / "runs/007", "org/name")
    assert recipe.data.test == {"verbs": tmp_path / "q.jsonl", "more": Path.cwd() / "m.csv"}
    (tmp_path / "mine").mkdir()
    assert load(tmp_path, BASE.replace("org/name", "flow:mine")).model == f"flow:{tmp_path / 'mine'}"
    (tmp_path / "own.pt").touch()
    for weights, resolved in [("own.pt", tmp_path / "own.pt"), ("openai", "openai")]:
        recipe = load(tmp_path, BASE.replace("org/name", f"open_clip:RN50:{weights}"))
        assert recipe.model == f"open_clip:RN50:{resolved}"


def test_the_resolved_recipe_reads_back_as_itself(tmp_path):
    recipe = load(tmp_path, BASE + "train: {text_layers: 3, video_layers: frozen}")
    assert load(tmp_path, recipe.yaml()) == recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "trian: {}", "Unknown key trian. Did you mean train?"),
        (BASE + "train: {batchsize: 2}", "Did you mean train.batch_size?"),
        (BASE + "batch_size: 2", "Did you mean train.batch_size or eval.batch_size?"),
        (BASE + "train: {batch_size: 1}", "train.batch_size is 1, but must be at least 2"),
        (BASE + "train: {learning_rate: nan}", "train.learning_rate is nan"),
        (BASE + "train: {strategy: zero4}", "'ddp', 'zero1'"),
        (BASE + "train: 5", "train must hold"),
        (BASE + "out: again", "line 6: out is set twice"),
        (BASE + "train: [", "not valid YAML"),
        (BASE.replace("model: org/name\n", ""), "model is required"),
        pytest.param(BASE + "train: " + "[" * 5000, "nested too deeply", id="nesting"),
    ],
)
def test_a_bad_recipe_names_the_file_and_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=r"recipe\.yaml") as error:
        load(tmp_path, text)
    assert message in str(error.value)


@pytest.mark.parametrize("name", [path.stem for path in shipped("configs").glob("*.yaml")])
def test_shipped_recipes_load_by_name(name):
    recipe = load_recipe(name, {"data.annotations": "a.csv", "data.videos": "v", "train.objective": "lbl"})
    assert (recipe.out, recipe.train.objective) == (Path.cwd() / "runs" / name, "lbl")


def test_help_imports_nothing_heavy():
    script = (
        "import contextlib, sys; from feint.cli import COMMANDS, main\n"
        "for words in [[], *map(str.split, COMMANDS)]:\n"
        "    with contextlib.suppress(SystemExit): main([*words, '--help'])\n"
        "print('heavy:', {'torch', 'numpy', 'av', 'transformers', 'pydantic'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("usage: feint") == 1 + len(COMMANDS)
    overview = printed.split("usage: feint")[1]
    assert overview.index("feint run own-clips") < overview.index("Other video tools:")
    assert [name for name in COMMANDS if f"\n  {name} " not in overview] == []
    assert printed.endswith("heavy: set()\n")


def test_misspelt_commands_and_options_get_a_suggestion(cli):
    assert "Did you mean prepare?" in cli("prepair").err
    assert "Did you mean --frames?" in cli("prepare", "a.csv", "--out", "d", "--frame", "3").err
    assert cli("prepare", "a.csv").status == 2
