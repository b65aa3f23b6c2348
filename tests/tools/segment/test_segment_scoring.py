import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feint.errors import InputError
from feint.tools.segment.label_files import read_labels
from feint.tools.segment.recordings import find_recordings
from feint.tools.segment.segment_scores import edit_score
from feint.tools.segment.segments import Segment, flatten, labels_at


@pytest.fixture
def score(cli, tmp_path):
    def run(*arguments):
        outcome = cli("segment", "score", *arguments, "--json", tmp_path / "figures.json")
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "figures.json").read_text())

    return run


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def as_frames(runs):
    return "\n".join(label for label, count in runs for _ in range(count))


def as_table(runs):
    ends = np.cumsum([count for _, count in runs])
    rows = [
        f"v,{(end - count) / 10},{end / 10},{label}" for (label, count), end in zip(runs, ends, strict=True)
    ]
    return "\n".join(["video,start,end,label", *rows[::-1]])


@pytest.mark.parametrize(("suffix", "text"), [(".txt", as_frames), (".csv", as_table)])
def test_all_reference_cases(shared, score, file, suffix, text):
    cases = json.loads((shared / "data/segments/f1_cases.json").read_text())["cases"]
    assert len(cases) == 52
    for case in cases:
        figures = score(*(file(side + suffix, text(case[side])) for side in ("ground_truth", "prediction")))
        for overlap, expected in case["overlaps"].items():
            found = figures["counts"][overlap] | {"f1": figures["f1"][overlap]}
            assert found == pytest.approx(expected, abs=1e-5), case["name"]
        assert (figures["edit"], figures["accuracy"]) == pytest.approx(
            (case["edit"], case["accuracy"]), abs=1e-5
        )


@pytest.mark.parametrize("name", ["gtea", "50salads"])
def test_folders_pool_counts_and_average_edit_scores(shared, score, name):
    root = shared / "data/segments"
    videos = {f"{name}/{path.name}" for path in (root / name / "predictions").iterdir()}
    cases = [
        case for case in json.loads((root / "f1_cases.json").read_text())["cases"] if case["name"] in videos
    ]
    figures = score(root / name / "groundTruth", root / name / "predictions")
    tp, fp, fn = (sum(case["overlaps"]["0.5"][kind] for case in cases) for kind in ("tp", "fp", "fn"))
    assert figures["f1"]["0.5"] == pytest.approx(200 * tp / (2 * tp + fp + fn))
    assert figures["edit"] == pytest.approx(np.mean([case["edit"] for case in cases]))
    accuracy = np.average([case["accuracy"] for case in cases], weights=[case["frames"] for case in cases])
    assert figures["accuracy"] == pytest.approx(accuracy)


def test_a_missing_prediction_stops_scoring_unless_ids_leave_it_out(shared, cli, score, file, tmp_path):
    gtea = shared / "data/segments/gtea"
    (tmp_path / "some").mkdir()
    shutil.copy(gtea / "predictions/S1_Tea_C1", tmp_path / "some")
    outcome = cli("segment", "score", gtea, tmp_path / "some")
    assert outcome.status == 2 and "no prediction for S1_Cheese_C1" in outcome.err
    assert score(gtea, tmp_path / "some", "--ids", file("test.bundle", "S1_Tea_C1.txt\n"))["videos"] == 1


def test_background(score, file):
    nothing, something = file("a.txt", "background\n" * 4), file("b.txt", "SIL\nSIL\nx\nx")
    both_empty = score(nothing, nothing)
    assert (both_empty["f1"]["0.1"], both_empty["edit"]) == (None, 100)
    assert score(nothing, something)["counts"]["0.1"] == {"tp": 0, "fp": 2, "fn": 0}
    assert score(nothing, something, "--background", "SIL")["counts"]["0.1"]["fp"] == 1


def test_frames_against_times_need_a_rate(cli, score, file):
    truth, predicted = file("v.txt", "a\na\nb\nb"), file("p.csv", "start,end,label\n0,10,a\n10,20,b")
    assert "--fps" in cli("segment", "score", truth, predicted).err
    assert "Check --fps" in cli("segment", "score", truth, predicted, "--fps", 2).err
    assert score(truth, predicted, "--fps", 0.2)["accuracy"] == 100


def test_unequal_lengths_are_refused(cli, file):
    outcome = cli("segment", "score", file("a.txt", "a\n" * 20), file("b.txt", "a\n" * 10))
    assert outcome.status == 2 and "has 10 frames" in outcome.err


def test_epic_kitchens_and_breakfast(shared):
    table = shared / "data/segments/epic_kitchens/EPIC_100_validation.csv"
    verbs = read_labels(table)
    assert sum(len(video.segments) for video in verbs.values()) == 240
    assert (verbs["P01_11"].segments[0], verbs["P01_11"].group) == (Segment(0, 1.89, "take"), "P01")
    assert read_labels(table, "noun")["P01_11"].segments[0].label == "plate"
    with pytest.raises(InputError, match="Did you mean noun"):
        read_labels(table, "nuon")
    breakfast = read_labels(shared / "data/segments/breakfast")
    lines = (shared / "data/segments/breakfast/groundTruth/P03_cam01_P03_coffee").read_text().split()
    assert len(breakfast) == 5
    assert labels_at(breakfast["P03_cam01_P03_coffee"].segments, np.arange(len(lines))) == lines


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "video,start,end,label\nv,0,1,a\nv,3,2,a", "line 3: the clip ends at 2 s"),
        ("a.csv", "video,start,end,label\nv,0,,a", "line 2: the end is missing"),
        ("a.csv", "video,start,end,label\nv,0,1,", "line 2: the label is missing"),
        ("a.csv", "video,start,end,label\n,0,1,a", "line 2: the video is empty"),
        ("a.csv", "video,start,end,label\n", "holds no labels"),
        ("a.txt", "a\n\nb\n", "line 2 is empty"),
        ("a.txt", "", "holds no labels"),
    ],
)
def test_bad_labels_name_their_row(file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(file(name, text))


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(1, 12), st.sampled_from("abc")), max_size=8))
def test_flattening_equals_painting_in_order_of_start(rows):
    canvas = np.full(20, "background")
    for start, length, label in sorted(rows, key=lambda row: (row[0], -row[1], row[2])):
        canvas[start : start + length] = label
    runs = flatten([Segment(start, start + length, label) for start, length, label in rows], 20)
    assert [run.label for run in runs for _ in range(int(run.end - run.start))] == canvas.tolist()
    assert len(runs) == 1 + (canvas[1:] != canvas[:-1]).sum()


@given(st.text("abc", max_size=5), st.text("abc", min_size=1, max_size=5))
def test_edit_score_equals_the_recursive_definition(first, second):
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    assert edit_score(first, second) == pytest.approx(
        100 * (1 - distance(first, second) / max(len(first), len(second)))
    )


def test_labels_that_differ_in_case_or_a_full_stop_are_one_class(tmp_path, cli):
    rows = "video,start,end,label,person\na,0,1,{},Ana\na,1,2,Background,Ana\nb,0,1,{},ana\nb,2,3,{},ana\n"
    (tmp_path / "truth.CSV").write_text(rows.format("stir", "Stir.", "stir"))
    (tmp_path / "found.csv").write_text(rows.format("STIR", "STIR", "STIR"))
    labels = read_labels(tmp_path / "truth.CSV").values()
    assert {run.label for one in labels for run in one.segments} == {"stir", "background"}
    assert {one.group for one in labels} == {"Ana"}
    outcome = cli("segment", "score", tmp_path / "truth.CSV", tmp_path / "found.csv")
    assert outcome.out.count("100.0") == 6 and "'Stir.' as 'stir'" in outcome.err


def test_any_table_of_segments_is_scored_with_options(cli, file):
    truth = file("truth.csv", "Aufnahme;von;bis;Schritt;split\nv;0;50;cut;train\nv;50;100;stir;test\n")
    several = file("several.csv", "Aufnahme,start,end,label\nv,0,2,cut\nw,0,2,stir\n")
    assert "--columns.video Aufnahme" in cli("segment", "score", several, several).err
    predicted = file("v.csv", "id,From,To,label\n1,0,2,Cut\n2,2,4,stir\n")
    refused = cli("segment", "score", truth, predicted)
    assert refused.status == 2 and "--columns.label Schritt" in refused.err
    columns = {"video": "Aufnahme", "label": "Schritt", "start": "von", "end": "bis", "unit": "frames"}
    options = [word for role, name in columns.items() for word in (f"--columns.{role}", name)]
    outcome = cli("segment", "score", truth, predicted, "--fps", "25", *options)
    assert outcome.out.count("100.0") == 6 and "von as start in frames" in outcome.err


def test_breakfasts_label_files_find_their_videos(tmp_path):
    names = {
        "P03_cam01_P03_tea": "P03/cam01/P03_tea.avi",
        "P03_stereo01_P03_tea": "P03/stereo/P03_tea_ch0.avi",
    }
    for name, video in names.items():
        for path in (tmp_path / "labels" / f"{name}.txt", tmp_path / "videos" / video):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("SIL\npour\n")
    _, paths = find_recordings(read_labels(tmp_path / "labels"), tmp_path / "videos")
    assert paths == {name: tmp_path / "videos" / video for name, video in names.items()}
