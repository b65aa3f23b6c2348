"""Published data sets: real records where there are some, and invented ones in the published layout."""

import csv
import json

import pytest

from feint.data.annotations.reader import read
from feint.errors import InputError
from tests.data.reading import advice, settings, spans, written

YOUTUBE = "abcdefghijk"
EPIC = "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,"
EPIC += "stop_frame,narration,verb,verb_class,noun\nP01_11_0,P01,P01_11,00:00:00.560,00:00:00.00,00:00:01.89,"
EPIC += "1,113,x,take,0,plate\n"
HUB_MSRVTT = {
    "video_id": "video7",
    "video": "video7.mp4",
    "caption": ["x"],
    "start time": 137.7,
    "end time": 149,
}
STEP = {"segment": [4, 9], "id": 0, "sentence": "x"}


@pytest.mark.parametrize(
    ("layout", "content", "span"),
    [
        ("msrvtt", [HUB_MSRVTT | {"source": "MSR-VTT"}], ("video7.mp4", None, None)),
        (
            "msvd",
            "VideoID,Start,End,Language,Description\na,3,9,German,y\na,3,9,English,x\n",
            ("a_3_9", None, None),
        ),
        (
            "youcook2",
            {"database": {"a": {"duration": 241.6, "recipe_type": "113", "annotations": [STEP]}}},
            ("a", 4, 9),
        ),
        (
            "didemo",
            [{"video": "a", "description": "x", "times": [[0, 0], [2, 3], [3, 3], [3, 4]]}],
            ("a", 15, 20),
        ),
        ("epic-kitchens", EPIC, ("P01_11", 0, 1.89)),
        (
            "something-something",
            [{"id": "7", "label": "x", "template": "Lifting [something]"}],
            ("7", None, None),
        ),
        (
            "videocon",
            "source,videopath,caption,neg_caption,misalignment\nvatex,a/b.mp4,x,y,flip\n",
            ("a/b.mp4", None, None),
        ),
        (
            "video2dataset",
            "caption,key,status,error_message\ny,001,failed_to_download,404\nx,002,success,\n",
            ("002", None, None),
        ),
        (
            "kinetics",
            f"label,youtube_id,time_start,time_end,split\nx,{YOUTUBE},7,17,val\n",
            (f"{YOUTUBE}_000007_000017", None, None),
        ),
        (
            "",
            [
                {
                    "qid": 9,
                    "query": "x",
                    "duration": 150,
                    "vid": "a",
                    "relevant_windows": [[4, 9]],
                    "relevant_clip_ids": [2, 3, 4],
                }
            ],
            ("a", 4, 9),
        ),
        ("", "video_id,start,end,sentence\n" + "a,4,9,x\n" * 6, ("a", 4, 9)),
    ],
)
def test_a_published_layout_is_known_and_read(tmp_path, layout, content, span):
    path = written(tmp_path, content)
    assert read(path).layout == layout
    assert spans(path)[0] == (*span, "x")
    assert not any(annotation.caption == "y" for annotation in read(path).annotations)


def test_a_layout_that_is_not_certain_is_taken_only_when_named(tmp_path):
    path = written(tmp_path, [HUB_MSRVTT])
    assert spans(path)[0][1:3] == (137.7, 149)
    assert spans(path, "--format msrvtt")[0][1:3] == (None, None)
    sentences = ["a goat jumps", "it leaps", "an animal hops", "the kid is airborne", "farm life", "hop"]
    path = written(tmp_path, "video_id,sentence\n" + "".join(f"a,{text}\n" for text in sentences))
    assert len(read(path).annotations) == 6
    assert read(path, settings("--format feint6k")).annotations[0].counterfactuals == tuple(sentences[1:])


def test_times_in_frames_are_not_taken_for_activitynets_seconds(tmp_path):
    path = written(
        tmp_path, {"a.avi": {"timestamps": [[150, 300]], "sentences": ["x"], "fps": 30, "num_frames": 900}}
    )
    with pytest.raises(InputError) as refusal:
        spans(path)
    assert spans(path, advice(refusal.value)[0]) == [("a.avi", 5, 10, "x")]


def test_a_data_set_with_captions_and_classes_gives_either(tmp_path):
    path = written(tmp_path, [{"id": "7", "label": "lifting a cup", "template": "Lifting [something]"}])
    assert read(path, want="label").annotations[0].caption == "lifting something"
    path = written(tmp_path, "id,script,descriptions,actions\nA,s,d,c077 12.10 18.00;c079 1 7\nB,s,d,\n")
    labelled = {(a.label, a.clip.start, a.clip.end) for a in read(path, want="label").annotations}
    assert labelled == {("c077", 12.1, 18), ("c079", 1, 7)}


def expected(name, records):
    """Each file's clips, as its publisher describes it."""
    match name:
        case "activitynet_val_1.json":
            pairs = (
                (v, *p) for v, r in records.items() for p in zip(r["timestamps"], r["sentences"], strict=True)
            )
            return [(video, *times, text) for video, times, text in pairs]
        case "didemo_test_data.json":
            agreed = [max(r["times"], key=r["times"].count) for r in records]
            return [
                (r["video"], 5 * a, 5 * b + 5, r["description"])
                for r, (a, b) in zip(records, agreed, strict=True)
            ]
        case "Charades_v1_test.csv":
            return [(r["id"], None, None, text) for r in records for text in r["descriptions"].split(";")]
        case "msvd_val.csv":
            return [("{VideoID}_{Start}_{End}".format(**r), None, None, r["Description"]) for r in records]
        case "validation_youcook.csv":
            return [(r["video_id"], int(r["start"]), int(r["end"]), r["text"]) for r in records]
        case "videocon_test.csv":
            return [("y5xuvHpDPZQ_000005_000015.mp4", None, None, r["text"]) for r in records]
        case "webvid.csv":
            return [(r["videoid"], None, None, r["name"]) for r in records]


def test_real_files_are_read_as_published(shared):
    paths = sorted((shared / "data/annotations/published").iterdir())
    assert len(paths) == 7
    for path in paths:
        with path.open() as file:
            records = json.load(file) if path.suffix == ".json" else list(csv.DictReader(file))
        assert spans(path) == [(*clip, text.strip()) for *clip, text in expected(path.name, records)]
        assert read(path).layout
