"""docs/paper.md, followed on a real SLURM, with small stand-ins under the published files' names."""

import json
import shutil
from pathlib import Path

import pytest

from feint.data.rendered import random_scenes, write_scenes
from feint.data.video.writer import write_video
from feint.hub import model_folder
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.io.upstream_formats import write_upstream
from tests.cluster.slurm import wait_until
from tests.manual import ROOT, commands
from tests.tiny import tiny_folder

SMALLER = "--negatives.parser tagger --train.devices 2 --train.max_steps 2 --train.accelerator cpu"


def lay_out(data, source):
    """Real clips and captions, and stand-ins for the questions and both models."""
    rows = [json.loads(line) for line in (source / "captions.jsonl").read_text().splitlines()[:48]]
    named = [(Path(row["video"]).stem, row) for row in rows]
    (data / "msrvtt/videos").mkdir(parents=True)
    for video, _ in named:
        shutil.copy(source / f"clips/{video}.mp4", data / "msrvtt/videos")
    captions = {
        "videos": [{"video_id": video, "split": "test"} for video, _ in named],
        "sentences": [{"video_id": v, "caption": text} for v, row in named for text in row["captions"][:2]],
    }
    verbs = ["talks", "sleeps", "swims", "falls", "cooks", "digs"]
    questions = [f"{video},someone {verb} in {video}" for video, _ in named[40:] for verb in verbs]
    tables = {
        "msrvtt/MSRVTT_data.json": [json.dumps(captions)],
        "msrvtt/MSRVTT_train.9k.csv": ["video_id", *(video for video, _ in named[:40])],
        "msrvtt/MSRVTT_JSFUSION_test.csv": [
            "video_id,sentence",
            *(f"{v},{json.dumps(row['caption'])}" for v, row in named[40:]),
        ],
        "feint6k/feint6k_msrvtt.csv": ["video_id,sentence", *questions],
    }
    (data / "feint6k").mkdir()
    for name, lines in tables.items():
        (data / name).write_text("\n".join(lines))
    Path("FacebookAI").mkdir()
    Path("FacebookAI/xlm-roberta-base").symlink_to(model_folder("distilbert/distilbert-base-uncased"))
    Path("internvideo-l14").mkdir()
    sizes = Sizes(size=32, width=32, layers=24, text_width=16, embedding=16)
    write_upstream(random_internvideo(sizes), Path("internvideo-l14"))


@pytest.mark.slow
def test_msrvtt_runs_on_two_ranks(tmp_path, monkeypatch, cli, shared):
    monkeypatch.chdir(tmp_path)
    lay_out(Path("data"), shared / "data/msrvtt")
    outcome = cli("run", "msrvtt", *SMALLER.split())
    assert outcome.status == 0, outcome.err
    assert_complete(json.loads(Path("runs/msrvtt/metrics.json").read_text()))


def assert_complete(metrics):
    assert set(metrics) == {"feint6k", "retrieval", "train"}
    assert (metrics["feint6k"]["rcad"]["questions"], metrics["retrieval"]["t2v"]["queries"]) == (8, 8)
    assert (metrics["feint6k"]["protocol"]["overlap"], metrics["train"]["world_size"]) == (0, 2)


def test_vatex_runs_with_a_fifth_of_its_clips_gone(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    scenes = {f"youtube_{n:03d}_000010_000020": scene for n, scene in enumerate(random_scenes(30, seed=0))}
    for video in [video for number, video in enumerate(scenes) if number % 5]:
        write_video(Path(f"data/vatex/videos/{video}.mp4"), scenes[video].frames(8, 32))
    records = [{"videoID": video, "enCap": [scene.caption]} for video, scene in scenes.items()]
    Path("data/vatex/vatex_training_v1.0.json").write_text(json.dumps(records[:20]))
    Path("data/vatex/vatex_validation_v1.0.json").write_text(json.dumps(records[20:]))
    Path("data/vatex/test_list.txt").write_text("\n".join(list(scenes)[25:]))
    write_scenes(Path("verbs.jsonl"), Path("data/vatex/videos"), random_scenes(2, seed=1), questions=True)
    small = "--train.devices 1 --train.max_steps 1 --train.video_layers 1 --train.text_layers 1"
    small += " --train.objective contrastive --data.test.feint6k verbs.jsonl"
    outcome = cli("run", "vatex", "--model", tiny_folder(tmp_path / "start"), *small.split())
    assert outcome.status == 0 and "Found 16 of 20 clips" in outcome.err, outcome.err
    protocol = json.loads(Path("runs/vatex/metrics.json").read_text())["retrieval"]["protocol"]
    assert (protocol["clips_found"], protocol["clips_expected"]) == (4, 5)


@pytest.mark.slow
def test_the_three_rows_are_submitted_together_and_share_their_data(
    tmp_path, monkeypatch, cli, slurm, shared
):
    monkeypatch.chdir(tmp_path)
    lay_out(Path("data"), shared / "data/msrvtt")
    for verb, *words in commands(ROOT / "docs/paper.md"):
        outcome = cli("submit" if verb == "run" else verb, *words, *SMALLER.split())
        assert outcome.status == 0, outcome.err

    def logs():
        return "".join(
            f"== {path}\n{path.read_text()}" for path in sorted(Path("runs").glob("*/slurm/*.log"))
        )

    wait_until(lambda: not slurm("squeue", "--noheader").stdout, 900, logs)
    results = [json.loads(path.read_text()) for path in Path("runs").glob("*/metrics.json")]
    assert len(results) == 3 and logs().count("1 of 1 shards written") == 1, logs()
    for metrics in results:
        assert_complete(metrics)
