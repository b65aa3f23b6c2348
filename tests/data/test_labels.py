import shutil

import pytest

from feint.config.data import PrepareConfig
from feint.config.recipe import load_recipe
from feint.config.tables import AnnotationConfig
from feint.data.annotations.labels import label_words, other_classes
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.clips import open_clips
from feint.data.shards.prepare import prepare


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
