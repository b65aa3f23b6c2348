import re
import time

import pytest

from feint import progress
from feint.progress import span, track, track_batches, working


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.2, "0 s"), (89, "89 s"), (150.5, "3 min"), (3599, "1 h 00 min"), (7500, "2 h 05 min")],
)
def test_spans(seconds, text):
    assert span(seconds) == text


def test_a_log_gets_units_and_time_left(monkeypatch, capsys):
    for _ in track_batches([range(500), range(1500)], "Encoding", "clips"):
        if progress._log.steps[-1].done == 0:  # the first batch takes 40 s
            later = time.monotonic() + 40
            monkeypatch.setattr(time, "monotonic", lambda later=later: later)
    assert capsys.readouterr() == ("", "Encoding: 500 of 2,000 clips in 40 s, about 2 min left\n")


def wait_for(pattern, capsys):
    log, deadline = "", time.monotonic() + 20
    while not re.search(pattern, log):
        assert time.monotonic() < deadline, log
        time.sleep(0.01)
        log += capsys.readouterr().err


def test_a_step_that_blocks_is_not_silent(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0.02)
    with working("Exporting"):
        wait_for(r"Exporting: still working after \d+ s\n", capsys)
        for _ in track([1], "Training", 1, "steps"):
            with working("Validating"):
                wait_for(r"Training: 0 of 1 steps after \d+ s; Validating: still working", capsys)


def test_a_bar_shows_units_and_takes_a_name_as_text(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert list(track("ab", "Encoding [/x].mp4", 2, "windows")) == ["a", "b"]
    shown = capsys.readouterr().err
    assert "Encoding [/x].mp4" in shown and "of 2 windows" in shown
