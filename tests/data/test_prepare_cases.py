"""`feint prepare` on annotations that need more than reading: bad rows, cut clips, options and advice."""

import io
import json
import re
import shlex
import shutil
import tarfile

import numpy as np
import pytest

from feint.data.shards.dataset import Dataset
from tests.data.painted import write_numbered
from tests.data.reading import advice, written

SMALL = ("--workers", 1, "--size", 32, "--frames", 2)
TWO = [(2, 6, 1), (20, 27.5, 1)]


def clips(out):
    return [(sample.clip.start, sample.clip.end, len(sample.captions)) for sample in Dataset(out).samples()]


@pytest.mark.parametrize(
    ("case", "expected"),
    {
        "activitynet-dict": TWO,
        "charades-semicolons": [(None, None, 2)],
        "column-narration": TWO[:1],
        "msvd-ids": [(None, None, 1)],
        "panda70m-lists": TWO,
        "six-captions-as-feint6k": [(None, None, 6)],
        "subtitles": TWO[:1],
        "times-dropped-didemo": [(0, 5, 1), (20, 30, 1)],
        "times-dropped-elan": TWO,
        "times-dropped-pair": [(1.5, 6, 1), TWO[1]],
        "txt-beside-video": [(None, None, 1)],
        "videofolder": [(None, None, 1)],
        "zero-length-row": [(second, second + 1, 1) for second in range(24)],
    }.items(),
)
def test_files_that_were_misread_or_refused(cli, shared, tmp_path, monkeypatch, case, expected):
    monkeypatch.chdir(shutil.copytree(shared / "data/annotations/cases" / case, tmp_path / "case"))
    command = re.search(r"^feint (.*)", (tmp_path / "case/expected.txt").read_text(), re.MULTILINE)[1]
    outcome = cli(*shlex.split(command))
    assert outcome.status == 0, outcome.err
    assert clips("OUT") == expected


@pytest.fixture
def videos(tmp_path):
    return write_numbered(tmp_path / "videos/a.mp4", np.arange(100) * 40).parent


def test_bad_rows_and_unreadable_clips_share_one_allowance(cli, tmp_path, videos):
    rows = "".join(f"a,it moves,{n / 4},{n / 4 + 1}\n" for n in range(8))
    table = written(tmp_path, f"video,caption,start,end\n{rows}a,x,2,1\ngone,x,0,1\n")
    command = ("prepare", table, "--videos", videos, "--out", tmp_path / "out", *SMALL, "--max-unreadable")
    assert "1 of 9 clips cannot be read beside 1 bad rows" in cli(*command, 0.15).err
    assert cli(*command, 0.25).out.endswith("8 clips, 8 captions, 2 left out\n")
    gone, swapped = Dataset(tmp_path / "out").manifest["left_out"]
    assert (gone["video"], swapped["video"]) == ("gone", "a") and "line 10" in swapped["reason"]


def test_times_past_the_videos_ends_bring_the_option_for_their_unit(cli, tmp_path, videos):
    table = written(tmp_path, "video,caption,start,end\na,it moves,1000,2500\n")
    command = ("prepare", table, "--videos", videos, "--out", tmp_path / "out", *SMALL)
    assert cli(*command, *advice(cli(*command).err)[0].split()).status == 0
    assert clips(tmp_path / "out") == [(1, 2.5, 1)]
    checked = cli(
        "run", "xclip-cpu", "--data.annotations", table, "--data.videos", videos, "--out", tmp_path / "run"
    )
    assert "--data.columns.unit ms" in checked.err
    assert "at most 1,024" in cli(*command, "--frames", 100_000_000).err


def test_subtitles_may_lie_apart_from_their_videos(cli, tmp_path, videos):
    written(tmp_path, "1\n00:00:01,000 --> 00:00:02,000\nit moves\n", "subtitles/a.en.srt")
    assert (
        cli("prepare", tmp_path / "subtitles", "--videos", videos, "--out", tmp_path / "out", *SMALL).status
        == 0
    )
    assert clips(tmp_path / "out") == [(1, 2, 1)]


def test_failed_downloads_in_a_tar_are_counted_and_are_no_unreadable_clips(cli, tmp_path, videos):
    members = {
        "0.json": json.dumps({"caption": "gone", "status": "failed_to_download"}).encode(),
        "1.json": json.dumps({"caption": "cut off \ud83d", "status": "success"}).encode(),
        "1.mp4": (videos / "a.mp4").read_bytes(),
    }
    with tarfile.open(tmp_path / "0.tar", "w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    outcome = cli("prepare", tmp_path / "0.tar", "--out", tmp_path / "out", *SMALL)
    assert "skipped 1 records" in outcome.err and "0 left out" in outcome.out
    assert Dataset(tmp_path / "out").sample(0).captions == ("cut off \ufffd",)
