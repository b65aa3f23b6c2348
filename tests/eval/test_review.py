"""The review page and its quiz, from a file, by mouse and keyboard, in Chromium and Firefox."""

import json

import av
import numpy as np
import pytest
from scipy import stats

from feint.data.annotations.reader import read_annotations
from feint.data.video.decoding import decode, duration_seconds
from feint.data.video.writer import write_video
from feint.eval.bootstrap import Bootstrap
from feint.eval.review import page as review
from feint.files import digest
from feint.records import Clip
from tests.browsers import wait_for

MARKUP = """</script><img src=x onerror="alert(1)"> <!-- {{ x }} &amp; 🙂"""
ROWS = [
    {"video": "v0", "caption": "a ball rises", "counterfactual": ["a ball falls", "a ball grows"]},
    {"video": "v1", "caption": "a ball falls", "counterfactual": ["a ball hops", "a ball spins"]},
]
ROW, EDIT, DONE = "#options li span", "#options li button", "[data-key=Enter]"


@pytest.fixture
def opened(world, jsonl, cli, tab, tmp_path, monkeypatch):
    """Write a page and open it. Converting clips takes seconds, so only tests with `videos` do it."""

    def blank_clips(jobs):
        for _, _, out in jobs:
            write_video(out, np.zeros((2, 32, 32, 3), np.uint8))
            yield None

    def open_page(rows, *options, videos=None, name="rows.jsonl"):
        if videos is None:
            monkeypatch.setattr(review, "write_clips", blank_clips)
        out, source = tmp_path / "my #1 review.html", jsonl(rows, name) if isinstance(rows, list) else rows
        outcome = cli(
            "review", source, "--videos", videos or world.videos, "--out", out, "--overwrite", *options
        )
        assert outcome.status == 0, outcome.err
        tab.open(out)
        return outcome

    return open_page


def saved(tab, key="s"):
    return [json.loads(line) for line in tab.saved(lambda: tab.press(key))[1].splitlines()]


def counterfactuals(tab):
    return [question["counterfactual"] for question in saved(tab)]


def test_questions_are_written_by_keyboard_and_survive_reloads(opened, tab, jsonl):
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
    assert tab.text("#caption") == rows[0]["caption"] and not tab.texts("img")
    tab.press("1 3 3 ArrowUp e")
    tab.type("spins")  # replaces the changed word; s and n are no commands while typing
    tab.press("Enter Enter Space x w Enter w")
    tab.type("undone")
    tab.press("Escape w")
    tab.type("melts")
    tab.reload()  # in mid-edit
    assert (tab.text("#position"), tab.text("#count")) == ("3 / 3", "2 of 3 done")
    opened(rows[::-1])  # a page made again, in another order

    written, edited = read_annotations(jsonl(saved(tab), "saved.jsonl"))
    assert (written.clip, written.counterfactuals) == (Clip("v2", 0.5, 1.5), ("a ball melts slowly",))
    assert edited.counterfactuals == (f"{MARKUP} it falls", f"{MARKUP} it spins")
    assert (written.origins, edited.origins) == (("written",), ("accepted", "edited"))


def test_a_click_counts_while_an_editor_is_open(opened, tab):
    opened(ROWS)
    tab.click(EDIT, 0)
    tab.type("sinks")
    tab.click(EDIT, 0)  # the other row's, since the open one has none
    tab.type("explodes")  # e, x and s would be commands
    tab.click("#caption")  # a click on nothing leaves the editor open
    tab.type(" now")
    tab.click(DONE)
    assert tab.text("#position") == "2 / 2"
    tab.click("[data-key=w]")
    tab.click(ROW, 1)  # the untouched row goes, and the click still counts
    tab.click("[data-key=w]")
    tab.type("waits")
    _, text = tab.saved(lambda: tab.click("[data-key=s]"))
    assert [json.loads(line)["counterfactual"] for line in text.splitlines()] == [
        ["a ball sinks", "a ball explodes now"],
        ["a ball spins", "a ball waits"],
    ]


def test_work_on_a_skipped_question_takes_the_skip_back(opened, tab):
    opened(ROWS)
    tab.click("#skip")
    tab.click("[data-key=ArrowLeft]")
    tab.click(ROW, 1)
    tab.click(DONE)
    tab.press("1 x")
    assert counterfactuals(tab) == [["a ball grows"]]
    tab.press("ArrowLeft Enter")
    assert counterfactuals(tab) == [["a ball grows"], ["a ball hops"]]


def test_another_file_with_the_same_clips_shows_its_own_rows(opened, tab):
    opened(ROWS)
    tab.press("1 Enter 1")
    for name in ("other.jsonl", "rows.jsonl"):
        opened([ROWS[0] | {"counterfactual": ["a ball bursts"]}], name=name)
        assert tab.texts(ROW) == ["a ball bursts"] and not tab.texts(".chosen")
        tab.press("1")
        assert counterfactuals(tab) == [["a ball bursts"]]
    opened(ROWS)
    assert counterfactuals(tab) == [["a ball falls"], ["a ball hops"]]


def test_work_that_the_first_release_kept_in_the_browser_is_taken_up(opened, tab, world):
    key = digest([(world.videos / "v0.mp4").resolve(), {"video": "v0", "caption": "a ball rises"}, 1, False])
    options = [
        {"text": text, "suggested": text, "kept": "grows" in text} for text in ROWS[0]["counterfactual"]
    ]
    opened(ROWS)
    tab.value(
        f"localStorage.setItem('feint:{key}', {json.dumps(json.dumps({'options': options, 'done': True}))})"
    )
    assert counterfactuals(tab) == [["a ball grows"]]
    opened([ROWS[0] | {"counterfactual": "a ball bursts"}])
    assert tab.texts(ROW) == ["a ball bursts"]


def test_a_saved_file_opens_as_it_was_left_and_is_saved_unchanged(opened, tab, tmp_path):
    (table := tmp_path / "clips.csv").write_text(
        "video,start,end,caption,split,aspect,counterfactual\n"
        "v0,0,1.25,a ball rises,test,Direction,a ball falls\nv1,,,a ball falls,test,,a ball hops\n"
    )
    opened(table)
    tab.press("1 w")
    tab.type("rolls é")
    tab.press("Enter Enter e")
    tab.type("skips")
    tab.press("Enter")
    name, text = tab.saved(lambda: tab.press("s"))
    assert name == "clips.questions.jsonl" and json.loads(text.splitlines()[0]) == {
        **{"video": "v0", "start": 0, "end": 1.25, "caption": "a ball rises", "aspect": "Direction"},
        **{
            "split": "test",
            "counterfactual": ["a ball falls", "a ball rolls é"],
            "origin": ["accepted", "written"],
        },
    }
    text = text.replace('"split"', '"shift": "night", "split"')
    (tmp_path / name).write_text(text, "utf-8")
    for options in ["--limit", 1], []:
        opened(tmp_path / name, *options)
        assert tab.saved(lambda: tab.press("s")) == (name, text)
    assert tab.text("#count") == "2 of 2 done" and len(tab.texts(".chosen")) == 2

    tab.press("ArrowDown e")
    tab.type("drifts")
    tab.press("Enter")
    first, second = saved(tab)
    assert (first["origin"], first["shift"], second["origin"]) == (
        ["accepted", "written"],
        "night",
        ["edited"],
    )


def test_no_true_caption_and_no_repeat_is_saved_as_a_counterfactual(opened, tab):
    false = ["It rises.", "it falls", "It falls", "It goes up!", "it climbs"]
    question = {"video": "v0", "caption": "it rises", "counterfactual": false, "paraphrase": "it climbs"}
    opened([question, {"video": "v0.mp4", "caption": "it goes up"}])
    tab.press("1 2 3 4 5")
    assert counterfactuals(tab) == [["it falls"]]
    assert tab.texts(EDIT) == [
        "same as the true caption",
        "edit",
        "repeated",
        *["also true of this clip"] * 2,
    ]


@pytest.mark.parametrize("options", [[], ["--quiz"]])
def test_saving_nothing_says_so_and_writes_no_file(opened, tab, options):
    opened(ROWS, *options)
    tab.click("[data-key=s]")
    assert "Nothing was saved" in tab.text("#warning")
    tab.press("1")
    assert not tab.text("#warning") and "a ball" in tab.saved(lambda: tab.press("s"))[1]


def test_the_editor_shows_all_of_a_long_caption(opened, tab):
    opened(
        [{"video": "v0", "caption": "a person opens the drawer" + " and looks at what is in it" * 9}],
        "--suggestions",
        0,
    )
    tab.press("w")
    tab.type("does not even try to open")
    sizes = ("scrollHeight", "scrollWidth", "clientHeight", "clientWidth")
    text_height, text_width, height, width = (tab.value(f"document.activeElement.{size}") for size in sizes)
    assert (text_height, text_width) == (height, width) and height > 60


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(opened, tab):
    opened(ROWS)
    tab.value("void (Storage.prototype.setItem = () => { throw new Error('full'); })")
    tab.press("2 ArrowDown")
    assert "Save it before" in tab.text("#warning")
    assert counterfactuals(tab) == [["a ball grows"]]


def test_the_quiz_measures_a_baseline_and_drops_only_flagged_questions(world, opened, tab):
    rows = [row | {"origin": ["written"] * 3, "side": "up"} for row in world.questions[:12]] + world.captions[
        :1
    ]
    opened(rows, "--quiz", "--limit", 9)
    places = []
    for number in range(9):
        options = tab.texts(ROW)
        (row,) = (row for row in rows[:12] if {row["caption"], *row["counterfactual"]} == set(options))
        assert row["video"] not in tab.text("body")
        places.append(options.index(row["caption"]))
        if number == 0:
            flagged = row
        tab.press("f" if number == 0 else str((places[-1] + (number < 3)) % 4 + 1))
        if number == 4:
            tab.reload()
    assert len(set(places)) > 1 and tab.text("#figure") == "75.0%"
    rcad = json.loads(tab.saved(lambda: tab.press("s"))[1])["rcad"]
    assert (rcad["r1"], rcad["questions"], rcad["flagged"]) == (75, 8, 1)
    exact = stats.binomtest(6, 8).proportion_ci()
    assert rcad["intervals"]["r1"] == pytest.approx([100 * exact.low, 100 * exact.high], abs=1)
    assert saved(tab, "q") == [row for row in rows if row is not flagged]

    videos = [(3, 4), (0, 1), (9, 9), (1, 6), (2, 2)]
    hits = [at < right for right, asked in videos for at in range(asked)]
    expected = Bootstrap(np.repeat(range(5), [asked for _, asked in videos])).percent(hits).interval
    assert tab.value(f"interval({json.dumps(videos)})") == pytest.approx(expected, abs=1.5)


def test_a_double_click_answers_one_question_and_one_answer_proves_little(opened, tab):
    opened(ROWS, "--quiz")
    (true,) = (row["caption"] for row in ROWS if row["counterfactual"][1] in tab.texts(ROW))
    tab.click(ROW, tab.texts(ROW).index(true), times=2)
    assert (tab.text("#position"), tab.text("#count")) == ("2 / 2", "1 of 2 done")
    tab.press("ArrowRight")
    assert tab.text("#figure") == "100.0%" and "2.5 to 100.0" in tab.text("#detail")


def test_a_double_click_on_done_skips_no_question(opened, tab):
    opened(ROWS)
    tab.click(DONE, times=2)
    assert (tab.text("#position"), tab.text("#count")) == ("2 / 2", "1 of 2 done")


def test_a_users_own_file_beside_the_clips_outlives_a_new_page(world, jsonl, cli, tmp_path):
    options = ["--videos", world.videos, "--out", tmp_path / "page.html"]
    assert cli("review", jsonl(ROWS), *options).status == 0
    (tmp_path / "page.clips/notes.txt").write_text("mine")
    assert cli("review", jsonl(ROWS[:1]), *options, "--overwrite").status == 0
    assert sorted(path.name for path in (tmp_path / "page.clips").iterdir()) == [
        "notes.txt",
        "span-00000.webm",
    ]


def test_a_codec_that_browsers_lack_plays_and_only_its_span(opened, tab, tmp_path):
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
    wait_for(lambda: tab.value("video.currentTime") > 0.1)
    assert tab.value("video.duration") == pytest.approx(2, abs=0.1)
    (copy,) = tmp_path.glob("*.clips/*")
    brightness = decode(copy, Clip("copy"), 40).mean(axis=(1, 2, 3))
    assert (brightness[0], brightness[-1]) == pytest.approx((100, 195), abs=4)


@pytest.mark.slow
def test_awkward_videos_play_upright_at_their_length(shared, opened, tab, tmp_path):
    folder = shared / "data/codecs"
    expected = json.loads((folder / "expected.json").read_text())
    opened([{"video": name, "caption": "it moves"} for name in expected], "--suggestions", 0, videos=folder)
    for name, facts in expected.items():
        wait_for(lambda: tab.value("video.readyState") >= 2)
        shape, seconds = tab.value("[video.videoWidth / video.videoHeight, video.duration]")
        assert shape == pytest.approx(facts["width"] / facts["height"], rel=0.01), name
        assert seconds == pytest.approx(duration_seconds(folder / name), abs=0.15), name
        tab.press("ArrowRight")


@pytest.mark.slow
@pytest.mark.parametrize("tab", ["chromium"], indirect=True)
def test_plain_captions_get_suggestions_from_a_masked_model(shared, opened, tab):
    lines = (shared / "data/msrvtt/captions.jsonl").read_text().splitlines()[:8]
    rows = [{"video": row["video"], "caption": row["caption"]} for row in map(json.loads, lines)]
    opened(rows, videos=shared / "data/msrvtt/clips")
    tab.press("1 Enter " * len(rows))
    questions = saved(tab)
    assert len(questions) > len(rows) / 2 and all(q["counterfactual"] != [q["caption"]] for q in questions)


def test_mistakes_end_in_one_message_and_write_nothing(world, jsonl, cli, tmp_path):
    rows, out = jsonl(world.captions[:2]), tmp_path / "review.html"
    (tmp_path / "mine.html").write_text("mine")
    (tmp_path / "own.clips").mkdir()
    (tmp_path / "own.clips/mine.webm").write_text("mine")
    many = jsonl([{"video": f"v{n}", "caption": "x"} for n in range(10_001)], "many.jsonl")
    before = set(tmp_path.iterdir())
    for arguments, message in [
        ([rows, "--videos", world.videos, "--out", out, "--quiz"], "holds no questions"),
        ([rows, "--videos", tmp_path, "--out", out], "None of the 2 clips"),
        ([many, "--videos", world.videos, "--out", out], "--limit"),
        ([rows, "--videos", world.videos, "--out", tmp_path / "mine.html"], "is not replaced"),
        ([rows, "--videos", world.videos, "--out", tmp_path / "own.html", "--overwrite"], "is not replaced"),
    ]:
        outcome = cli("review", *arguments)
        assert outcome.status == 2 and message in outcome.err
    assert set(tmp_path.iterdir()) == before
