"""The review page and its quiz in a real browser, by keyboard, from a file."""

import json

import av
import numpy as np
import pytest

from feint.data.annotations.reader import read_annotations
from feint.data.video.decoding import decode, duration_seconds
from feint.records import Clip

MARKUP = """</script><img src=x onerror="alert(1)"> <!-- {{ x }} &amp; 🙂"""


@pytest.fixture
def opened(world, jsonl, cli, page, tmp_path):
    def open_page(rows, *options, videos=world.videos):
        out = tmp_path / "my #1 review.html"
        outcome = cli("review", jsonl(rows), "--videos", videos, "--out", out, "--overwrite", *options)
        assert outcome.status == 0, outcome.err
        page.goto(out.as_uri())
        return outcome

    return open_page


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def saved(page, key="s"):
    with page.expect_download() as download:
        press(page, key)
    return download.value.path().read_text()


def test_questions_are_written_by_keyboard_and_survive_reloads(opened, page, tmp_path):
    rows = [
        {
            "video": "v0",
            "caption": f"{MARKUP} it rises",
            "counterfactual": [f"{MARKUP} it {verb}" for verb in ("falls", "grows", "sways")],
        },
        {"video": "v1", "caption": "a ball falls down", "counterfactual": "a ball hops"},
        {"video": "v2", "start": 0.5, "end": 1.5, "caption": "a ball grows slowly"},
    ]
    opened(rows)
    assert page.locator("#caption").inner_text() == rows[0]["caption"] and page.locator("img").count() == 0
    press(page, "1 3 3 ArrowUp e")
    page.keyboard.type("spins")  # replaces the changed word; s and n are no commands while typing
    press(page, "Enter Enter")
    press(page, "Space x w Enter w")
    page.keyboard.type("undone")
    press(page, "Escape w")
    page.keyboard.type("melts")
    page.reload()  # in mid-edit
    assert (
        page.locator("#position").inner_text() == "3 / 3"
        and page.locator("#count").inner_text() == "2 of 3 done"
    )
    opened(rows[::-1])  # a page made again, in another order

    (tmp_path / "saved.jsonl").write_text(text := saved(page))
    written, edited = read_annotations(tmp_path / "saved.jsonl")
    assert (written.clip, written.counterfactuals) == (Clip("v2", 0.5, 1.5), ("a ball melts slowly",))
    assert (edited.caption, edited.counterfactuals) == (
        rows[0]["caption"],
        (f"{MARKUP} it falls", f"{MARKUP} it spins"),
    )
    assert [json.loads(line)["origin"] for line in text.splitlines()] == [["written"], ["accepted", "edited"]]


def test_the_true_caption_and_repeats_are_never_saved_as_counterfactuals(opened, page):
    opened([{"video": "v0", "caption": "it rises", "counterfactual": ["It rises.", "it falls", "It falls"]}])
    press(page, "1 2 3")
    assert json.loads(saved(page))["counterfactual"] == ["it falls"]
    assert page.locator("li button").all_inner_texts() == ["same as the true caption", "edit", "repeated"]


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(world, opened, page):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    opened(world.questions[:1])
    press(page, "2")
    assert "Save it before" in page.locator("#warning").inner_text()
    assert json.loads(saved(page))["counterfactual"] == world.questions[0]["counterfactual"][1:2]


def test_the_quiz_measures_a_baseline_and_drops_flagged_questions(world, opened, page):
    rows = world.questions[:9]
    opened(rows, "--quiz")
    places = []
    for number in range(len(rows)):
        options = page.locator("#options span").all_inner_texts()
        (row,) = (row for row in rows if {row["caption"], *row["counterfactual"]} == set(options))
        assert row["video"] not in page.locator("body").inner_text()
        places.append(options.index(row["caption"]))
        if number == 0:
            flagged = row
        press(page, "f" if number == 0 else str((places[-1] + (number < 3)) % 4 + 1))
        if number == 4:
            page.reload()
    assert len(set(places)) > 1 and page.locator("#figure").inner_text() == "75.0%"
    rcad = json.loads(saved(page))["rcad"]
    assert (rcad["r1"], rcad["questions"], rcad["flagged"]) == (75, 8, 1)
    assert rcad["intervals"]["r1"] in ([37.5, 100], [50, 100])  # 3 of 8 or fewer has probability 0.027
    kept = [json.loads(line) for line in saved(page, "q").splitlines()]
    assert sorted(kept, key=rows.index) == [row for row in rows if row is not flagged]


def test_a_codec_that_browsers_lack_plays_and_only_its_span(opened, page, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    with av.open(str(videos / "ramp.avi"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=45, height=31, pix_fmt="yuv444p")
        for number in range(50):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((31, 45, 3), 5 * number, np.uint8)))
            )
        container.mux(stream.encode())
    (videos / "damaged.mp4").write_bytes(b"no video")
    rows = [
        {"video": name, "start": 2, "end": 4, "caption": "it brightens"}
        for name in ("damaged", "ramp", "gone")
    ]
    assert "Left out 2 of 3" in opened(rows, "--suggestions", 0, videos=videos).err
    page.wait_for_function("() => document.querySelector('video').currentTime > 0.1")
    assert page.evaluate("document.querySelector('video').duration") == pytest.approx(2, abs=0.1)
    (copy,) = tmp_path.glob("*.clips/*")
    brightness = decode(copy, Clip("copy"), 40).mean(axis=(1, 2, 3))
    assert (brightness[0], brightness[-1]) == pytest.approx((100, 195), abs=4)


@pytest.mark.slow
def test_awkward_videos_play_upright_at_their_length(shared, opened, page, tmp_path):
    folder = shared / "data/codecs"
    expected = json.loads((folder / "expected.json").read_text())
    opened([{"video": name, "caption": "it moves"} for name in expected], "--suggestions", 0, videos=folder)
    for name, facts in expected.items():
        page.wait_for_function("() => document.querySelector('video').readyState >= 2")
        shape, seconds = page.locator("video").evaluate("v => [v.videoWidth / v.videoHeight, v.duration]")
        assert shape == pytest.approx(facts["width"] / facts["height"], rel=0.01), name
        assert seconds == pytest.approx(duration_seconds(folder / name), abs=0.15), name
        press(page, "ArrowRight")


@pytest.mark.slow
def test_plain_captions_get_suggestions_from_a_masked_model(shared, opened, page):
    lines = (shared / "data/msrvtt/captions.jsonl").read_text().splitlines()[:8]
    rows = [{"video": row["video"], "caption": row["caption"]} for row in map(json.loads, lines)]
    opened(rows, videos=shared / "data/msrvtt/clips")
    press(page, "1 Enter " * len(rows))
    questions = [json.loads(line) for line in saved(page).splitlines()]
    assert len(questions) > len(rows) / 2 and all(q["counterfactual"] != [q["caption"]] for q in questions)


def test_mistakes_end_in_one_message_and_write_nothing(world, jsonl, cli, tmp_path):
    rows, out = jsonl(world.captions[:2]), tmp_path / "review.html"
    (tmp_path / "mine.html").write_text("mine")
    (tmp_path / "own.clips").mkdir()
    many = jsonl([{"video": f"v{n}", "caption": "x"} for n in range(10_001)], "many.jsonl")
    before = set(tmp_path.iterdir())
    for arguments, message in [
        ([rows, "--videos", world.videos, "--out", out, "--quiz"], "holds no questions"),
        ([rows, "--videos", tmp_path, "--out", out], "None of the 2 clips"),
        ([many, "--videos", world.videos, "--out", out], "--limit"),
        ([rows, "--videos", world.videos, "--out", tmp_path / "mine.html"], "--overwrite"),
        (
            [rows, "--videos", tmp_path / "own.clips", "--out", tmp_path / "own.html", "--overwrite"],
            "its input",
        ),
    ]:
        outcome = cli("review", *arguments)
        assert outcome.status == 2 and message in outcome.err
    assert set(tmp_path.iterdir()) == before
