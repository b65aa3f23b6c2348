import shutil

import pytest

from feint.config.annotations import AnnotationConfig
from feint.config.data import PrepareConfig
from feint.config.recipe import load_recipe
from feint.data.annotations.labels import label_words, other_classes
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.clips import open_clips, open_test_sets
from feint.data.shards.prepare import plan_clips, prepare
from feint.data.splits import split_clips
from tests.data.reading import written


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("brush_hair", "brush hair"),
        ("BrushHair", "brush hair"),
        ("brush-hair", "brush hair"),
        ("BRUSH_HAIR", "brush hair"),
        ("wave1", "wave 1"),
        ("PlayTVGames", "play tv games"),
        ("Pushing [something] off-centre", "pushing something off-centre"),
    ],
)
def test_a_label_reads_as_words(label, words):
    assert label_words(label) == words


def test_a_clips_other_classes_take_the_place_of_its_own():
    classes = ["run", "Run", "jump_rope", "wave", "running"]
    assert other_classes("a video of run", ["run", "wave"], classes) == [
        ("a video of jump rope", 11, 14),
        ("a video of running", 11, 14),
    ]
    assert other_classes("someone is fast", ["run"], classes) == []


def test_a_label_column_is_captioned_by_the_templates(tmp_path):
    (tmp_path / "a.csv").write_text("video,label\na,pour_tea\nb,PourTea\nc,pour_tea\nc,sit\n")
    settings = AnnotationConfig(templates=("a robot does {}",))
    _, b, c = group_by_clip(read_annotations(tmp_path / "a.csv", settings))
    assert (b.captions, b.labels) == (("a robot does pour tea",), ("pour_tea",))
    assert c.labels == ("pour_tea", "sit")


def test_class_folders_become_a_dataset_that_keeps_their_labels(tmp_path, shared):
    for split, label in [("train", "bend"), ("train", "wave1"), ("test", "jack")]:
        (tmp_path / "clips" / split / label).mkdir(parents=True)
        video = shared / f"data/actions/weizmann/{label}/person01_{label}.mp4"
        shutil.copy(video, tmp_path / "clips" / split / label / "1.mp4")
    data = load_recipe("xclip-cpu", {"out": "run", "data.annotations": str(tmp_path / "clips")}).data
    dataset = prepare(data.annotations, data.videos, tmp_path / "ds", PrepareConfig(frames=2, workers=1))
    assert dataset.labels == ["bend", "jack", "wave1"]
    assert [(s.labels, s.split, s.captions[1]) for s in dataset.samples()] == [
        (("jack",), "test", "a video of jack"),
        (("bend",), "train", "a video of bend"),
        (("wave1",), "train", "a video of wave 1"),
    ]
    for source in ("ds", "clips"):
        (question,) = open_clips(tmp_path / source, None).samples[0].questions
        assert (question.caption, question.counterfactuals) == ("jack", ("bend", "wave 1"))


@pytest.mark.parametrize("videos", [None, "."])
def test_folders_of_one_layout_share_only_the_videos_that_are_the_same(tmp_path, monkeypatch, videos):
    monkeypatch.chdir(tmp_path)
    for side in ("monday", "friday"):
        for name in ("walk/1", "walk/2", "sit/1", "sit/2"):
            written(tmp_path, name if name == "sit/2" else side + name, f"{side}/{name}.mp4")
    if videos:  # below one folder, a copy is another video, and a table may name the training clips
        written(tmp_path, "video,caption\nmonday/sit/2,x\n", "t.csv")
    options = {"out": "run", "data.annotations": "monday", "data.test.a": "friday", "data.validation": "0"}
    options |= {"data.videos": videos, "data.test.b": "t.csv"} if videos else {}
    data = load_recipe("xclip-cpu", options).data
    plan = plan_clips(data.annotations, data.videos, data.prepare, None, data)
    tested = {name: clips.all_video_hashes() for name, clips in open_test_sets(data).items()}
    trained = [
        plan.found[number].clip.video for number in split_clips(plan.index(), data, tested, None).train
    ]
    assert [video.removeprefix("monday/") for video in trained] == ["sit/1.mp4", "walk/1.mp4", "walk/2.mp4"]
