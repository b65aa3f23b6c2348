import csv
import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import feint
from feint.config.recipe import load_recipe
from feint.models.towers import TwoTowers
from feint.pipeline import stages
from feint.pipeline.run import Run
from feint.train.fit import train
from tests.tiny import FAMILIES, tiny_folder


def trained(project, out, **overrides):
    """The model as training left it in memory, and its recipe."""
    recipe = load_recipe(project / "recipe.yaml", {"out": str(out), **overrides})
    stages.prepare_clips(Run(recipe))
    stages.write_negatives(Run(recipe))
    encoder = feint.load(recipe.model)
    train(recipe, encoder)
    return encoder.eval(), recipe


def test_a_recipe_runs_to_its_report_and_a_rerun_does_nothing(project, tmp_path, cli):
    first = cli("run", project / "recipe.yaml", "--out", tmp_path)
    assert first.status == 0, first.err
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["verbs"]["rcad"]["questions"] == metrics["retrieval"]["t2v"]["queries"] == 6
    assert metrics["verbs"]["protocol"]["overlap"] == 0
    assert [metrics["train"][key] for key in ("steps", "world_size", "resumed_from_step")] == [6, 1, 0]
    with (tmp_path / "logs/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["step"]) for row in rows] == [1, 2, 3, 4, 5, 6]
    assert float(rows[0]["grad_norm"]) == metrics["train"]["first_grad_norm"]
    assert float(rows[-1]["clips_per_second"]) > 0 < float(rows[-1]["peak_flops_share"])
    assert 0 < float(rows[-1]["data_wait"]) < 1 and float(rows[-1]["peak_memory_gb"]) > 0.1
    assert "RCAD" in first.out and "RCAD" in (tmp_path / "model/README.md").read_text()

    outputs = [tmp_path / name for name in ("report.html", "model/model.safetensors", "logs/metrics.csv")]
    written = [path.stat().st_mtime_ns for path in outputs]
    again = cli("run", project / "recipe.yaml", "--out", tmp_path)
    assert (again.status, again.out) == (0, first.out)
    assert [path.stat().st_mtime_ns for path in outputs] == written

    changed = cli("run", project / "recipe.yaml", "--out", tmp_path, "--train.seed", "1")
    assert changed.status == 2 and "train.seed: 0 -> 1" in changed.err
    assert (
        cli("train", project / "recipe.yaml", "--out", tmp_path, "--train.seed=1", "--overwrite").status == 0
    )


def test_an_export_gives_the_trained_embeddings_in_a_fresh_process(project, tmp_path, cli):
    settings = {"train.keep": "last", "train.video_layers": "all", "train.objective": "lbl"}
    options = [word for key, value in settings.items() for word in (f"--{key}", value)]
    assert cli("train", project / "recipe.yaml", "--out", tmp_path / "run", *options).status == 0
    assert cli("export", tmp_path / "run", "--out", tmp_path / "model").status == 0
    clip = str(project / "clips/verbs-00000.mp4")
    script = (
        "import sys, torch, feint; m = feint.load(sys.argv[1]);"
        "print(torch.cat([m.encode_video([sys.argv[2]]), m.encode_text(['a ball rises'])]).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model", clip])
    models = trained(project, tmp_path / "same", **settings)[0], feint.load(project / "model")
    tuned, start = (torch.cat([m.encode_video([clip]), m.encode_text(["a ball rises"])]) for m in models)
    torch.testing.assert_close(torch.tensor(json.loads(printed)), tuned)
    assert ((tuned - start).norm(dim=1) > 0.01).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_backbone_trains_exports_and_reloads(project, tmp_path, cli, family):
    start = tiny_folder(tmp_path / "start", family)
    layers = ["--train.video_layers", "all", "--train.text_layers", "all", "--train.max_steps", "2"]
    outcome = cli("run", project / "recipe.yaml", "--out", tmp_path / "run", "--model", start, *layers)
    assert outcome.status == 0, outcome.err
    before, after = (feint.load(path).encode_text(["a ball"]) for path in (start, tmp_path / "run/model"))
    assert 1e-4 < (before - after).norm() < 1


def test_a_frozen_video_tower_runs_once_per_clip(project, tmp_path, monkeypatch):
    clips, trunk = [], TwoTowers.video_trunk
    monkeypatch.setattr(TwoTowers, "video_trunk", lambda self, x: clips.append(len(x)) or trunk(self, x))
    model, _ = trained(project, tmp_path, **{"train.video_layers": "frozen", "train.max_steps": "12"})
    assert sum(clips) == 24 + 1  # and a blank one, to foresee the cache's size
    start = feint.load(project / "model")
    assert all(map(torch.equal, model.video.parameters(), start.video.parameters()))


@pytest.mark.parametrize("layers", ["2", "1", "head", "frozen"])
def test_cached_text_features_train_the_same_weights(project, tmp_path, layers):
    settings = {"train.video_layers": "all", "train.text_layers": layers, "train.max_steps": "3"}
    cached, _ = trained(project, tmp_path / "cached", **settings)
    plain, _ = trained(project, tmp_path / "plain", **settings, **{"train.feature_cache_gb": "0"})
    assert (tmp_path / "cached/features").exists() == (layers != "2")
    texts, clip = ["a red ball rises"], [project / "clips/verbs-00000.mp4"]
    torch.testing.assert_close(cached.encode_text(texts), plain.encode_text(texts), atol=1e-4, rtol=0)
    torch.testing.assert_close(cached.encode_video(clip), plain.encode_video(clip), atol=1e-4, rtol=0)


def test_common_mistakes_end_in_one_message_and_write_nothing(project, tmp_path, cli):
    (tmp_path / "columns.csv").write_text("video,words\na,b\n")
    broken = tiny_folder(tmp_path / "broken")
    weights = load_file(broken / "model.safetensors")
    save_file(
        {name: value for name, value in weights.items() if name != "log_scale"}, broken / "model.safetensors"
    )
    mistakes = {
        ("--data.annotations", tmp_path / "absent.csv"): "absent.csv does not exist",
        ("--data.test.more", tmp_path / "columns.csv"): "no caption column. Found: video, words",
        ("--train.max_step", "5"): "Did you mean train.max_steps?",
        ("--train.batch_size", "many"): "train.batch_size is 'many'",
        ("--train.text_layers", "9"): "The text tower has 2 layers",
        ("--model", broken): "log_scale",
    }
    for arguments, message in mistakes.items():
        outcome = cli("run", project / "recipe.yaml", "--out", tmp_path / "run", *arguments)
        assert (outcome.status, outcome.out, outcome.err.count("feint: ")) == (2, "", 1)
        assert message in outcome.err
        assert not (tmp_path / "run").exists()


def test_a_folder_with_other_results_is_left_alone(project, tmp_path, cli):
    (tmp_path / "metrics.json").write_text("mine")
    assert cli("run", project / "recipe.yaml", "--out", tmp_path, "--overwrite").status == 2
    assert cli("demo", "--out", tmp_path).status == 2
    assert cli("export", project / "model", "--out", tmp_path, "--overwrite").status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_too_few_videos_to_hold_out_is_said_plainly(project, tmp_path, cli):
    data = ["--data.annotations", project / "retrieval.jsonl", "--data.videos", project / "clips"]
    settings = ["--model", project / "model", "--train.objective", "contrastive", "--out", tmp_path]
    outcome = cli("run", "xclip-cpu", *data, *settings)
    assert outcome.status == 0 and "is not scored" in outcome.err and "Recalls" not in outcome.out


def test_an_absent_masked_model_stops_a_run_before_its_clips_are_prepared(project, tmp_path, cli):
    settings = ["--out", tmp_path / "run", "--data.dataset", "null", "--negatives.model", "./a/b/absent"]
    outcome = cli("run", project / "recipe.yaml", *settings)
    assert outcome.status == 2 and "absent" in outcome.err and not (tmp_path / "run").exists()
