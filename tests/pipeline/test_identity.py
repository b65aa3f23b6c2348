import json
import shutil
from pathlib import Path

import pytest

from feint.config.data import DataConfig
from feint.data.clips import open_test_sets
from feint.data.identity import identity, identity_row
from feint.data.video.lookup import VideoFolder
from tests.pipeline.tiny_project import metrics, read_rows, write_rows


def into_subfolder():
    """Returns the training rows, now with ids such as kitchen/train-00000.mp4."""
    Path("clips").rename("kitchen")
    Path("clips").mkdir()
    Path("kitchen").rename("clips/kitchen")
    rows = [row | {"video": f"kitchen/{Path(row['video']).stem}.mp4"} for row in read_rows("train.jsonl")]
    write_rows("train.jsonl", rows)
    return rows


def bare(row):
    return row | {"video": Path(row["video"]).stem}


def test_every_spelling_of_a_file_has_one_identity(tmp_path):
    root, outside = tmp_path / "clips", tmp_path / "store.mp4"
    (root / "kitchen").mkdir(parents=True)
    for file in (root / "kitchen/a.mp4", outside):
        file.touch()
    (root / "linked.mp4").symlink_to("kitchen/a.mp4")
    for name in ("b.mp4", "c.mp4"):
        (root / name).symlink_to(outside)
    folder = VideoFolder(root)
    ids = ["a", "a.mp4", "kitchen/a", "Kitchen/A.MP4", "./kitchen/a.mp4", r"kitchen\a.mp4", "linked"]
    ids += ["kitchen/../kitchen/a", "kitchen//a.mp4", f"{root}/kitchen/a.mp4", f"{root}/kitchen/a"]
    assert {identity(video, folder) for video in ids} == {"kitchen/a"}
    assert identity("b", folder) == identity("c.mp4", folder) == identity(str(outside), folder)


@pytest.mark.parametrize("annotations", ["train/metadata.csv", "train", "."])
def test_a_videofolders_test_split_shows_its_own_videos(tmp_path, annotations):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "1.mp4").write_text(split)
        (tmp_path / split / "metadata.csv").write_text("file_name,text\n1.mp4,a door opens\n")
    data = DataConfig(annotations=tmp_path / annotations, test={"own": tmp_path / "test/metadata.csv"})
    clips = open_test_sets(data)["own"]
    assert clips.paths == [tmp_path / "test/1.mp4"]
    assert identity_row(str(tmp_path / "train/1.mp4"), VideoFolder(data.videos))[0] not in clips.video_hashes(
        0
    )


def test_test_clips_under_another_spelling_are_not_trained_on(fresh, cli):
    rows = into_subfolder()
    write_rows("same.jsonl", map(bare, rows[:3]))
    outcome = fresh("--data.test.same", "same.jsonl", "--data.validation", 0)
    assert "Training on 5 clips" in outcome.err and metrics()["same"]["protocol"]["overlap"] == 0
    assert metrics()["train"]["left_out"] == {"of videos in data.test.same": 3}

    write_rows("seen.jsonl", map(bare, rows[1:]))
    assert cli("eval", "run/model", "seen.jsonl", "--videos", "clips", "--json", "seen.json").status == 0
    assert json.loads(Path("seen.json").read_text())["protocol"]["overlap"] == 5


@pytest.mark.parametrize(
    "source", [[], ["--data.dataset", "ds", "--data.annotations", "null", "--data.videos", "null"]]
)
def test_listed_ids_may_be_spelled_otherwise_and_strays_are_counted(fresh, cli, source):
    rows = into_subfolder()
    Path("ids.txt").write_text("\n".join([*(bare(row)["video"] for row in rows[:5]), "stray", "lost"]))
    assert cli("prepare", "train.jsonl", "--videos", "clips", "--out", "ds").status == 0
    outcome = cli("train", "r.yaml", "--data.train_ids", "ids.txt", "--data.validation", 0, *source)
    assert "Training on 5 clips" in outcome.err and "2 of the 7 listed ids match no video" in outcome.err
    listed = cli("prepare", "train.jsonl", "--videos", "clips", "--ids", "ids.txt", "--out", "few")
    assert "5 clips, 5 captions, 2 left out" in listed.out


def test_two_spellings_in_one_file_are_one_clip(fresh, cli):
    rows = into_subfolder()
    write_rows("train.jsonl", [*rows, bare(rows[0]) | {"caption": "said otherwise"}])
    assert "8 clips, 9 captions" in cli("prepare", "train.jsonl", "--videos", "clips", "--out", "ds").out


@pytest.mark.parametrize(
    "options", [[], ["--eval.split", "test"], ["--data.dataset", "ds", "--data.annotations", "null"]]
)
def test_rows_marked_test_are_the_test_set(fresh, cli, options):
    rows = [
        row | {"split": "test" if number < 3 else "train"}
        for number, row in enumerate(read_rows("train.jsonl"))
    ]
    sibling = rows[0] | {"split": "train", "start": 0, "end": 0.5}
    write_rows("train.jsonl", [*rows, sibling])
    assert cli("prepare", "train.jsonl", "--videos", "clips", "--out", "ds").status == 0
    outcome = fresh(*options)
    assert outcome.status == 0 and "no test set" not in outcome.err
    assert [metrics()["test"]["protocol"][key] for key in ("clips_found", "overlap")] == [3, 0]
    assert metrics()["train"]["left_out"] == {"marked test": 3, "of the same video as a clip marked test": 1}
    assert "Not training on 1 clip of the same video" in outcome.err


def test_a_split_that_nothing_has_is_refused_before_training(fresh):
    for options in [[], ["--data.test.verbs", "test.jsonl"]]:
        assert fresh("--eval.split", "test", *options).status == 2 and not Path("run").exists()


def test_clips_that_cannot_be_read_are_counted(fresh):
    shutil.copy("r.yaml", "clips/train-00000.mp4")
    assert fresh().status == 0 and metrics()["train"]["left_out"] == {"that could not be read": 1}
