"""docs/paper.md, followed on a real SLURM, with small stand-ins under the published files' names."""

import json
from pathlib import Path

import pytest

from feint.data.rendered import random_scenes
from feint.data.video.writer import write_video
from feint.hub import model_folder
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.io.upstream_formats import write_upstream
from tests.cluster.slurm import wait_until
from tests.manual import ROOT, commands

SMALLER = "--negatives.parser tagger --train.devices 2 --train.max_steps 2 --train.accelerator cpu"


def lay_out(data):
    scenes = random_scenes(48, seed=0)
    for number, scene in enumerate(scenes):
        write_video(data / f"msrvtt/videos/video{number}.mp4", scene.frames(8, 32))
    named = [(f"video{number}", scene) for number, scene in enumerate(scenes)]
    captions = {
        "videos": [{"video_id": video, "split": "train"} for video, _ in named],
        "sentences": [{"video_id": video, "caption": scene.caption} for video, scene in named],
    }
    questions = [f"{v},{text}" for v, s in named[40:] for text in (s.caption, *s.counterfactuals)]
    tables = {
        "msrvtt/MSRVTT_data.json": [json.dumps(captions)],
        "msrvtt/MSRVTT_train.9k.csv": ["video_id", *(video for video, _ in named[:40])],
        "msrvtt/MSRVTT_JSFUSION_test.csv": [
            "video_id,sentence",
            *(f"{v},{s.caption}" for v, s in named[40:]),
        ],
        "feint6k/feint6k_msrvtt.csv": ["video_id,sentence", *questions],
    }
    (data / "feint6k").mkdir()
    for name, lines in tables.items():
        (data / name).write_text("\n".join(lines))


@pytest.mark.slow
def test_the_three_rows_are_submitted_together_and_share_their_data(tmp_path, monkeypatch, cli, slurm):
    monkeypatch.chdir(tmp_path)
    lay_out(Path("data"))
    Path("FacebookAI").mkdir()
    Path("FacebookAI/xlm-roberta-base").symlink_to(model_folder("distilbert/distilbert-base-uncased"))
    Path("internvideo-l14").mkdir()
    sizes = Sizes(size=32, width=32, layers=24, text_width=16, embedding=16)
    write_upstream(random_internvideo(sizes), Path("internvideo-l14"))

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
        assert (metrics["feint6k"]["rcad"]["questions"], metrics["retrieval"]["t2v"]["queries"]) == (8, 8)
        assert (metrics["feint6k"]["protocol"]["overlap"], metrics["train"]["world_size"]) == (0, 2)
