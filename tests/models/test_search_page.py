"""The search page, in real browsers."""

import json

import numpy as np
import pytest

from feint.cli import main
from tests.browsers import wait_for
from tests.data.painted import write_numbered
from tests.tiny import tiny_folder

FORMATS = {"day1/a.MOV": "mpeg4", "day2/a.avi": "mpeg4", "<b>.MTS": "libx264", "part2.mp4": "mpeg4"}
# The frame on show, by the ten bars that its number is painted in.
FRAME_NUMBER = """(() => {
    const video = document.querySelectorAll("video")[%d], canvas = document.createElement("canvas");
    const pen = canvas.getContext("2d");
    pen.drawImage(video, 0, 0, 160, 32);
    const isSet = (bit) => pen.getImageData(16 * bit + 8, 16, 1, 1).data[1] > 127;
    return [...Array(10).keys()].reduce((sum, bit) => sum + (isSet(bit) << bit), 0);
})()"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """A page that was sent away from its videos, and its hits: both halves of each."""
    folder = tmp_path_factory.mktemp("page")
    (folder / "videos").mkdir()
    for name, codec in FORMATS.items():
        write_numbered(folder / "videos" / name, np.arange(50) * 40, codec)
    for command in [
        (
            "embed",
            tiny_folder(folder / "model"),
            folder / "videos",
            "--out",
            folder / "index",
            "--window",
            1,
            "--stride",
            1,
        ),
        (
            "search",
            folder / "index",
            "<i>bars",
            "--html",
            folder / "found.html",
            "--json",
            folder / "found.json",
        ),
    ]:
        assert main(list(map(str, command))) == 0
    (folder / "videos").rename(folder / "gone")
    hits = json.loads((folder / "found.json").read_text())
    return folder / "found.html", [hit | {"video": hit["video"].partition("/videos/")[2]} for hit in hits]


def test_every_hit_is_named_by_its_path_and_plays_from_its_start_to_its_end(tab, found):
    page, hits = found
    tab.open(page)
    assert tab.text("h1") == "<i>bars"
    assert tab.texts("li a") == [hit["video"] for hit in hits]
    assert sorted(hit["video"] for hit in hits) == sorted([*FORMATS] * 2)
    for number, hit in enumerate(hits):
        video = f"document.querySelectorAll('video')[{number}]"
        wait_for(lambda video=video: tab.value(f"{video}.readyState") >= 2)
        assert tab.value(FRAME_NUMBER % number) == pytest.approx(25 * hit["start"], abs=2)
        tab.click("video", number)
        wait_for(lambda video=video: tab.value(f"{video}.ended"))
        assert tab.value(FRAME_NUMBER % number) == pytest.approx(25 * hit["end"] - 1, abs=2)


def test_the_page_fits_a_phone(page, found):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(found[0].as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
