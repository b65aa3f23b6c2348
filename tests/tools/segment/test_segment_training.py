import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from feint.config.segment import SegmentConfig
from feint.data.features import FeatureCache
from feint.data.rendered import COLOURS
from feint.data.video.writer import write_video
from feint.tools.segment import windows
from feint.tools.segment.encoders import ClipEncoder, FrameEncoder, ReadyFeatures
from feint.tools.segment.label_files import Labels, read_labels
from feint.tools.segment.pooling import Pooling, Recording, finetune, first_pooling
from feint.tools.segment.recordings import split_recordings
from feint.tools.segment.segments import Segment
from tests.tiny import FAMILIES, OFFICIAL, tiny_folder, tiny_model

ORDERS = {"a": "012", "b": "201", "c": "120", "d": "021"}
NAMES = ["red", "green", "blue"]
QUICK = ("--steps", 4, "--rounds", 25, "--window", 1, "--frames", 4)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Four videos of three colours, for three seconds each."""
    root, rows = tmp_path_factory.mktemp("footage"), ["video,start,end,label"]
    for video, order in ORDERS.items():
        names = [NAMES[int(n)] for n in order]
        frames = [np.full((32, 32, 3), COLOURS[name], np.uint8) for name in names for _ in range(24)]
        write_video(root / f"{video}.mp4", frames)
        rows += [f"{video},{3 * n},{3 * n + 3},{name}" for n, name in enumerate(names)]
    (root / "labels.csv").write_text("\n".join(rows) + "\n")
    return root


@pytest.fixture
def breakfast(tmp_path):
    """Frame labels and (D, T) features at 10 a second, in Breakfast's layout."""
    random = np.random.default_rng(0)
    for name in ("groundTruth", "features"):
        (tmp_path / name).mkdir()
    for extra, (video, order) in enumerate(ORDERS.items()):
        classes = np.repeat([int(n) for n in order], 60 + extra)
        (tmp_path / f"groundTruth/{video}.txt").write_text("\n".join(NAMES[n] for n in classes))
        features = np.tile(np.eye(3), 7)[classes] + random.normal(0, 0.3, (len(classes), 21))
        np.save(tmp_path / f"features/{video}.npy", features[:-1].T)
    (tmp_path / "test.bundle").write_text("d.txt\n")
    return tmp_path


@pytest.fixture
def train(cli, tmp_path):
    def run(labels, videos, *options):
        places = (
            "--out",
            tmp_path / "model",
            "--cache",
            tmp_path / "cache",
            "--json",
            tmp_path / "figures.json",
        )
        return cli("segment", "train", labels, "--videos", videos, *places, *QUICK, *options)

    return run


def labels_of(csv):
    return [line.split(",")[3] for line in csv.splitlines()[1:]]


def test_videos_to_segments_and_back_to_a_score(cli, train, footage, tmp_path):
    assert train(footage / "labels.csv", footage, "--size", 32).status == 0
    shutil.rmtree(tmp_path / "cache")
    model = (tmp_path / "model").rename(tmp_path / "moved")
    assert {path.suffix for path in model.iterdir()} == {".json", ".safetensors"}
    predict = ("segment", "predict", model, footage, "--out", tmp_path / "out")
    assert cli(*predict).status == 0
    assert sorted(path.name for path in (tmp_path / "out").glob("a.*")) == ["a.csv", "a.png", "a.vtt"]
    assert "already exists" in cli(*predict).err
    cli("segment", "score", footage / "labels.csv", tmp_path / "out", "--json", tmp_path / "score.json")
    assert json.loads((tmp_path / "score.json").read_text())["f1"]["0.5"] == 100

    write_video(tmp_path / "short.mp4", [np.full((32, 32, 3), COLOURS["blue"], np.uint8)])
    assert (
        cli("segment", "predict", model, tmp_path / "short.mp4")
        .out.splitlines()[1]
        .startswith("short,0.0,0.125,blue,")
    )
    (tmp_path / "broken.mp4").write_text("no video")
    assert "Cannot read" in cli("segment", "predict", model, tmp_path / "broken.mp4").err
    (model / "trees.json").write_text("{")
    assert "trees.json is missing, damaged" in cli("segment", "predict", model, footage).err


@pytest.mark.parametrize(
    "family",
    [*OFFICIAL, *(pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES if name not in OFFICIAL)],
)
def test_a_video_model_as_the_encoder(cli, train, footage, tmp_path, family):
    tiny_folder(tmp_path / "encoder", family)
    outcome = train(footage / "labels.csv", footage, "--encoder", tmp_path / "encoder")
    assert outcome.status == 0, outcome.err
    shutil.rmtree(tmp_path / "encoder")
    assert labels_of(cli("segment", "predict", tmp_path / "model", footage / "b.mp4").out) == [
        "blue",
        "red",
        "green",
    ]


def test_internvideo2s_own_pooling_is_the_pretrained_one():
    model = tiny_model("internvideo2_clip")
    frames = torch.randn(3, model.preprocessing.frames, 3, *[model.preprocessing.size] * 2)
    pooling = first_pooling(ClipEncoder(model, SegmentConfig()).pooling, [])
    pooled = pooling(model.video_trunk(frames)[:, None])
    torch.testing.assert_close(model.video.head.projection(pooled), model.embed_frames(frames))


def test_ready_features_with_an_ablation(cli, train, breakfast):
    outcome = train(
        breakfast, breakfast / "features", "--fps", 10, "--test-ids", breakfast / "test.bundle", "--ablate"
    )
    figures = json.loads((breakfast / "figures.json").read_text())
    assert figures["videos"]["test"] == ["d"]
    assert sorted(figures["videos"]["training"] + figures["videos"]["validation"]) == ["a", "b", "c"]
    assert figures["test"]["f1"]["0.5"] == 100
    for pooling in ("pretrained", "finetuned"):
        for kind in ("linear", "XGBoost"):
            assert figures["ablation"][name := f"{pooling} pooling, {kind}, average"]["accuracy"] > 85
            assert name in outcome.out
    assert labels_of(cli("segment", "predict", breakfast / "model", breakfast / "features/d.npy").out) == [
        "red",
        "blue",
        "green",
    ]
    np.save(breakfast / "other.npy", np.zeros((5, 50)))
    assert "21 by frames" in cli("segment", "predict", breakfast / "model", breakfast / "other.npy").err


def test_a_class_that_training_lacks_is_named_and_counted_as_missed(train, breakfast):
    path = breakfast / "groundTruth/d.txt"
    path.write_text(path.read_text().replace("blue", "violet"))
    outcome = train(
        breakfast, breakfast / "features", "--fps", 10, "--validation-ids", breakfast / "test.bundle"
    )
    assert "d.txt, line 64: violet" in outcome.err
    assert json.loads((breakfast / "figures.json").read_text())["validation"]["counts"]["0.5"]["fn"] == 1


@pytest.mark.parametrize(
    ("fps", "message"), [((), "Pass --fps"), (("--fps", 4), "Check --fps"), (("--fps", 16), "Check --fps")]
)
def test_frame_labels_at_the_wrong_rate(train, footage, tmp_path, fps, message):
    (tmp_path / "a.txt").write_text("red\n" * 36 + "blue\n" * 36)
    assert message in train(tmp_path / "a.txt", footage, *fps).err


@pytest.mark.parametrize(
    ("row", "message"), [("a,8,20,red", "line 14: red ends at 20 s"), ("z,0,1,red", "line 14: ")]
)
def test_bad_rows_stop_training_before_any_encoding(train, footage, tmp_path, row, message):
    (tmp_path / "labels.csv").write_text((footage / "labels.csv").read_text() + row)
    outcome = train(tmp_path / "labels.csv", footage)
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "cache").exists() and not (tmp_path / "model").exists()


def test_overwrite_replaces_nothing_but_a_model(train, footage, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/thesis.txt").write_text("mine")
    assert "not a model" in train(footage / "labels.csv", footage, "--overwrite").err
    assert (tmp_path / "model/thesis.txt").exists()


def test_validation_takes_whole_people_and_never_a_last_example(footage):
    people = {
        f"{person}{n}": Labels("", "", [Segment(0, 1, "common")], group=person)
        for person in "pqr"
        for n in (1, 2)
    }
    people["p1"].segments.append(Segment(1, 2, "rare"))
    assert split_recordings(people, 1)["validation"] == ["q1", "q2", "r1", "r2"]
    assert len(split_recordings(read_labels(footage / "labels.csv"), 0.2)["validation"]) == 1


class Brightness:
    """A backbone whose one token tells which frame it saw."""

    preprocessing = SimpleNamespace(size=32)
    seen = 0

    def tokens(self, frames):
        self.seen += len(frames)
        return torch.from_numpy(frames.mean((1, 2, 3))).float()[:, None, None]


def test_windows_see_the_frames_around_them_and_each_is_encoded_once(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "ROWS_PER_CHUNK", 8)
    write_video(tmp_path / "ramp.mp4", [np.full((32, 32, 3), 10 * n, np.uint8) for n in range(22)], 4)
    encoder, cache = FrameEncoder(Brightness(), SegmentConfig()), FeatureCache(tmp_path, 0)
    for _ in range(2):
        cut = windows.Windows(tmp_path / "ramp.mp4", 5.5, encoder, 0.5, cache)
    assert encoder.backbone.seen == 22
    np.testing.assert_allclose(cut.edges, np.arange(12) / 2)
    expected = (2 * np.arange(11)[:, None] + np.arange(-3, 5)).clip(0, 21)
    np.testing.assert_array_equal((cut.tokens(np.arange(11))[..., 0, 0] / 10).round(), expected)


def test_finetuning_moves_a_copy_of_a_pooling_that_starts_as_the_mean(breakfast):
    tokens = torch.randn(2, 3, 4, 16)
    torch.testing.assert_close(Pooling(16)(tokens), torch.nn.functional.layer_norm(tokens, [16]).mean((1, 2)))

    settings, path = SegmentConfig(steps=30), breakfast / "features/a.npy"
    encoder = ReadyFeatures(10, 21, 1, settings)
    cut = windows.Windows(path, encoder.seconds(path), encoder, 0.5, encoder.cache(breakfast))
    recording = Recording(cut, [], (cut.centres // 6).astype(int))
    first = first_pooling(None, [recording])

    @torch.no_grad()
    def separation(pooling):
        return torch.pdist(pooling(cut.tokens(np.array([6, 18, 30])))).min()

    before = separation(first)
    assert separation(finetune(first, [recording], [], 3, 1e-2, settings)) > 1.5 * before
    assert separation(first) == before
