"""The diff page, in real browsers."""

import json
import shutil

import pytest

from feint.hub import model_folder
from tests.served_model import served_model

SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REPLY = "The ball in <b>Video {}</b> is brighter.\n<img src=x onerror=alert(1)>\n\n**Answer: {}**"
STATEMENTS = ["the ball is brighter", "the ball is rounder", "the ball is paler", "the ball is slower"]


def chatty(text, pictures):
    if "brighter" in text and pictures:
        letter = "a" if pictures[0].max() > pictures[-1].max() else "b"
        return REPLY.format(letter.upper(), letter)
    return "Answer: a" if "rounder" in text else "I cannot see. " + "x" * 300


@pytest.fixture
def days(quick, slow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day, video in {"day1": quick, "day2": slow}.items():
        (tmp_path / day).mkdir()
        shutil.copy(video, f"{day}/a.mp4")
    return "day1/a.mp4", "day2/a.mp4"


def test_each_answer_is_shown_with_its_videos_frames_and_replies(
    tab, diff, serve, days, no_large_models, tmp_path
):
    diff(*days, *STATEMENTS, options=serve(chatty))
    tab.open(tmp_path / "out.html")
    assert tab.texts("h2") == STATEMENTS
    assert tab.texts("mark") == ["More true of A", "No clear difference", "No answer", "More true of B"]
    assert tab.texts(".side small") == [*days] * 4
    assert tab.texts(".chosen small") == [*days]
    assert "the model chose a, and b with the videos swapped" in tab.texts("section")[1]
    assert tab.value("[...document.images].map((picture) => picture.naturalWidth)") == [96] * (3 * 2 + 6)
    assert "<b>" not in tab.text("main")
    for number, letter in enumerate("ab"):
        tab.click("summary", number)
        assert tab.texts("details")[number].endswith(REPLY.format(letter.upper(), letter))


def test_what_was_not_judged_says_why_and_the_page_fits_a_phone(
    page, diff, serve, days, no_large_models, tmp_path
):
    page.set_viewport_size({"width": 390, "height": 800})
    for sees_poses, verdict in [(True, "No answer"), (False, "Not judged")]:
        diff(*days, *STATEMENTS[2:], options=serve(chatty, sees_poses))
        page.goto((tmp_path / "out.html").as_uri())
        for summary in page.locator("summary").all():
            summary.click()
        assert page.locator("mark").all_inner_texts() == [verdict, "More true of B"]
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert "--model" in page.inner_text("section") and "is judged by" not in page.inner_text("header")


@pytest.mark.slow
def test_the_replies_of_a_real_served_model(page, diff, days, no_large_models, tmp_path, monkeypatch):
    model = shutil.copytree(model_folder(SMALL_MODEL), tmp_path / "model", symlinks=False)
    settings = model / "preprocessor_config.json"  # or each frame would become seventeen tiles
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_image_splitting": False}))
    with served_model(model) as endpoint:
        options = (
            "--model",
            model,
            "--chat.endpoint",
            endpoint,
            "--chat.concurrency",
            1,
            "--chat.max_reply_tokens",
            60,
        )
        refused = diff(*days, STATEMENTS[0], STATEMENTS[3], options=options)["differences"][0]
        monkeypatch.setattr("feint.tools.diff.comparing.unfitness", lambda chat: "")
        judged = diff(*days, STATEMENTS[0], STATEMENTS[3], options=options)["differences"][0]
    assert (refused["method"], judged["method"], judged["prediction"] in ("c", None)) == (
        "not judged",
        "model",
        True,
    )
    page.goto((tmp_path / "out.html").as_uri())
    assert any(judged["replies"])
    for details, reply in zip(page.locator("details").all(), judged["replies"], strict=True):
        details.locator("summary").click()
        assert details.inner_text().partition("\n")[2].split() == reply.split()
