"""An index whose project moves, whose videos change, or which is damaged."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from feint.search.index import Index
from tests.models.test_search import render
from tests.tiny import tiny_folder

EMBED = ("embed", "run/model", "videos", "--out", "indexes/index")


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for seed, name in enumerate(["day1/a.mp4", "day2/a.mp4", "b.mp4"]):
        render(folder / "videos" / name, 2 + seed, seed)
    tiny_folder(folder / "run/model")
    monkeypatch.chdir(folder)
    assert cli(*EMBED).status == 0
    return folder


def search(cli, *options):
    return cli("search", "indexes/index", "a dog", *options)


def test_a_project_that_is_moved_or_copied_is_searched_and_updated_where_it_is(cli, project, monkeypatch):
    before, moved = search(cli).out, project.parent / "elsewhere/renamed"
    shutil.copytree(project, moved)
    monkeypatch.chdir(shutil.copytree(project, project.parent / "copy"))
    assert "0 encoded, 3 unchanged" in cli(*EMBED).out
    shutil.rmtree(project)
    monkeypatch.chdir(moved)
    assert search(cli)[:2] == (0, before.replace(str(project), str(moved)))
    assert "0 encoded, 3 unchanged" in cli(*EMBED).out


def test_another_folder_does_not_replace_the_index_of_one_that_is_away(cli, project):
    before = Path("indexes/index").read_bytes()
    Path("videos").rename("unmounted")
    outcome = search(cli)
    assert len(outcome.out.splitlines()) == 3 and "The videos are not in" in outcome.err
    render(Path("videos/b.mp4"), 9, seed=9)
    assert "another folder" in cli("embed", "run/model", Path("videos").rename("new"), *EMBED[3:]).err
    assert Path("indexes/index").read_bytes() == before


def test_videos_that_changed_or_went_are_counted_and_are_no_hits(cli, project):
    first, second, third = (line.split()[-1] for line in search(cli).out.splitlines())
    Path(first).unlink()
    render(Path(second), 7, seed=7)
    outcome = search(cli, "--top", 1)
    assert outcome.out.split()[-1] == third and "2 of the 3 indexed videos" in outcome.err
    Path(third).unlink()
    assert search(cli).status == 2


def test_a_damaged_index_is_made_again(cli, project):
    path, before = Path("indexes/index"), search(cli).out
    for kept in (0, -9):
        path.write_bytes(path.read_bytes()[:kept])
        assert search(cli).status == 2
        assert "3 encoded" in cli(*EMBED).out
    whole = Index.read(path)
    dataclasses.replace(whole, vectors=whole.vectors * whole.owners.astype(bool)[:, None]).write(path)
    assert "1 encoded, 2 unchanged" in cli(*EMBED).out
    assert search(cli).out == before


def test_overwrite_replaces_no_input_and_no_other_kind_of_file(cli, project):
    Path("captions.csv").write_text("video,caption\n")
    for target in ("captions.csv", "videos/b.mp4", "run/model/model.safetensors", "run/model", "videos"):
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        assert cli(*EMBED[:4], target, "--overwrite").status == 2
        assert (
            search(cli, "--html", target, "--overwrite").status == search(cli, "--json", target).status == 2
        )
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
