import pytest

from feint.journal import cache_folder
from feint.progress import printable


@pytest.mark.parametrize(
    "command",
    [
        "eval model mine.json",
        "score mine.json scores.npy",
        "search mine.json text",
        "segment train mine.json --videos . --out model",
        "segment score mine.json found.csv",
        "temporal search model . --labels mine.json",
        "temporal order model . --truth mine.json",
        "motion train mine.json --out model",
        "diff mine.json b.mp4 --action waving",
        "diff-benchmark mine.json",
    ],
)
@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("mine.json", "named twice"),
        ("mine.csv", "not a .csv file"),
        ("NOTES", "not replaced"),
        ("other.json", "not replaced"),
    ],
)
def test_figures_replace_neither_an_input_nor_another_kind_of_file(
    cli, tmp_path, monkeypatch, command, target, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / target).write_text("mine")
    outcome = cli(*command.split(), "--json", target)
    assert outcome.status == 2 and message in outcome.err
    assert (tmp_path / target).read_text() == "mine"


def test_caches_follow_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder(None, "features") == tmp_path / "feint/features"
    assert cache_folder(tmp_path / "chosen", "features") == tmp_path / "chosen"


def test_text_cannot_steer_the_terminal():
    assert printable("café\x1b[2J\tnext\n") == r"café\x1b[2J\tnext\n"
