"""VideoPrism and open_clip through a whole run, with the settings that the manual gives for them."""

from pathlib import Path

import pytest
import torch

import feint
from feint.models.initialisation import seeded
from tests.tiny import open_clip_folder, tiny_source

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", ["videoprism", "open_clip"])
def test_own_clips_trains_on_cached_features_and_exports(fresh, family):
    if family == "videoprism":
        source, settings = tiny_source(family), {"train.temporal_head": "own", "train.video_layers": 2}
    else:
        from tests.models.test_open_clip import KINDS

        with seeded():
            source, settings = open_clip_folder(Path("pe-core"), **KINDS["pe-core"]), {}
    data = {"annotations": "train.jsonl", "videos": "clips", "test.verbs": "test.jsonl", "prepare.size": 32}
    train = {"objective": "contrastive", "max_steps": 4, "batch_size": 4, "learning_rate": 1e-3}
    given = {"model": source, "out": "run", "data": data, "train": train, "eval.sensitivity_captions": 0}
    assert feint.run("own-clips", given | settings)["verbs"]["rcad"]["questions"] == 4
    assert len(list(Path("run/features").rglob("*.safetensors"))) >= 12
    start, trained = feint.load("run/checkpoints/start"), feint.load("run")
    frames = torch.randn(2, 4, 3, 32, 32)
    assert trained.family == family
    assert (trained.encode_frames(frames) - start.encode_frames(frames)).abs().max() > 1e-3
