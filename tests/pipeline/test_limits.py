"""The limits of docs/formats.md, each met by a process that has little memory and time to spend."""

import resource
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.data.painted import write_numbered

PREPARE = ["prepare", "--videos", ".", "--out", "dataset", "--workers", "1"]
RUN = ["submit", "--dry-run"]
LAUGHS = "".join(f"    - &n{n + 1} [{', '.join([f'*n{n}'] * 9)}]\n" for n in range(12))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(5 << 30)


def unpacks_to_much(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("a", "w") as part,
    ):
        for _ in range(33):
            part.write(bytes(1 << 24))


def names_a_huge_frame(path):
    video = write_numbered(path.with_name("a.avi"), [0], "mjpeg", {"strict": "-1"})
    content = video.read_bytes().replace(np.uint32([160, 32]).tobytes(), np.uint32([16000, 16000]).tobytes())
    video.write_bytes(content.replace(b"\x08\x00\x20\x00\xa0", b"\x08\x3e\x80\x3e\x80"))
    path.write_text("video,caption\na,a dog sits\n")


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


@pytest.mark.parametrize(
    ("command", "name", "content", "message"),
    [
        (PREPARE, "large.csv", sparse, "larger than 4 GB"),
        (PREPARE, "packed.xlsx", unpacks_to_much, "unpacks to over 512 MB"),
        (PREPARE, "late.csv", "\n" * 50 + "video,caption\na,b\n", "no header"),
        (PREPARE, "long.csv", "video,caption\na," + "a" * 100_001, "longer than 100,000 characters"),
        (PREPARE, "longer.csv", "video,caption\na," + "a" * 10**7, "a cell is longer than"),
        (PREPARE, "wide.csv", "video,caption" + ",(" * 10**6 + "\na", "more than 5,000 columns"),
        (PREPARE, "brackets.json", '{"video": "a", "' + "(" * 10**6 + '": 1}', "name is longer than"),
        (PREPARE, "deep.json", "[" * 10**6, "nested too deeply"),
        (PREPARE, "frame.csv", names_a_huge_frame, "1 of 1 clips cannot be read"),
        (RUN, "large.yaml", sparse, "too large"),
        (RUN, "deep.yaml", "out: " + "[" * 10**5, "nested too deeply"),
        (RUN, "laughs.yaml", "out: a\nmodel: a\ncluster:\n  setup:\n    - &n0 ha\n" + LAUGHS, "aliases"),
        (
            RUN,
            "echo.yaml",
            "out: &a " + "x" * 400_000 + "\ncluster: {setup: [" + "*a," * 20_000 + "]}",
            "aliases",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[:12] else "",
)
def test_input_past_a_limit_is_refused(tmp_path, command, name, content, message):
    path = tmp_path / name
    content(path) if callable(content) else path.write_text(content)
    arguments = [sys.executable, "-m", "feint", *command, name]
    done = subprocess.run(arguments, cwd=tmp_path, preexec_fn=capped, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr[-500:]
    assert name in done.stderr and message in done.stderr and len(done.stderr) < 1000
