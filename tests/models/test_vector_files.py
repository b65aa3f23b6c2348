"""What `feint embed` writes is read by NumPy, pyarrow and safetensors themselves."""

import csv
import shutil

import numpy as np
import pytest
from pyarrow import parquet

import feint
from feint.search.index import Index
from tests.manual import ROOT, blocks
from tests.models.test_search import render
from tests.tiny import EMBEDDING, tiny_folder

WINDOWS = [("-a.mp4", 0, 4), ("b, é.mp4", 0, 4), *(("more/long.mp4", t, t + 10) for t in (0, 5, 10))]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    place = tmp_path_factory.mktemp("source")
    for seed, (name, seconds) in enumerate({"-a.mp4": 4, "b, é.mp4": 4, "more/long.mp4": 20}.items()):
        render(place / "videos" / name, seconds, seed)
    tiny_folder(place / "model")
    return place


@pytest.fixture
def embed(source, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(source / "videos", "videos")
    return lambda out, *more, videos="videos": cli("embed", source / "model", videos, "--out", out, *more)


@pytest.fixture(scope="module")
def expected(source):
    model = feint.load(source / "model")
    clips = [feint.read_frames(source / "videos" / name, 4, *span) for name, *span in WINDOWS]
    return np.concatenate([model.encode_frames(model.preprocessing.normalise(c)[None]) for c in clips])


def test_numpy_reads_the_array_and_a_table_names_its_rows(embed, expected, tmp_path):
    assert "e.rows.csv" in embed("e.npy").out
    np.testing.assert_allclose(np.load("e.npy", mmap_mode="r"), expected, atol=1e-5)
    with (tmp_path / "e.rows.csv").open(encoding="utf-8") as file:
        rows = [(row["video"], float(row["start"]), float(row["end"])) for row in csv.DictReader(file)]
    assert rows == [("./-a.mp4", 0, 4), *WINDOWS[1:]]


def test_pyarrow_reads_the_table(embed, expected):
    assert embed("e.parquet").status == 0
    table = parquet.read_table("e.parquet")
    assert table.schema.field("vector").type.list_size == EMBEDDING
    np.testing.assert_allclose(table["vector"].to_pylist(), expected, atol=1e-5)
    assert [(row["video"], row["start"], row["end"]) for row in table.to_pylist()] == WINDOWS
    assert len(set(table["id"].to_pylist())) == len(WINDOWS)


def test_the_documented_reading_of_an_index(embed, expected):
    assert embed("kitchen.index").status == 0
    example = next(block for block in blocks(ROOT / "docs/using.md", "python") if "load_file" in block)
    exec(example, found := {})
    assert found["rows"] == WINDOWS
    np.testing.assert_allclose(found["vectors"], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["e.npy", "e.PARQUET"])
def test_each_form_is_updated_and_searched_like_an_index(embed, cli, name, tmp_path):
    embed(name)
    render(tmp_path / "videos/c.mp4", 2, seed=9)
    assert "(1 encoded, 3 unchanged" in embed(name).out
    embed("e.index")
    assert cli("search", name, "a dog").out == cli("search", "e.index", "a dog").out != ""
    assert Index.read(tmp_path / name).videos == Index.read(tmp_path / "e.index").videos


def test_an_index_that_an_earlier_version_named_npy_is_converted(embed, expected, tmp_path):
    embed("e.index")
    (tmp_path / "e.index").rename("e.npy")
    assert "(0 encoded, 3 unchanged" in embed("e.npy").out
    np.testing.assert_allclose(np.load("e.npy"), expected, atol=1e-5)


def test_one_video_makes_a_file_but_does_not_empty_a_folders(embed, expected):
    assert embed("one.npy", videos="videos/more/long.mp4").status == 0
    np.testing.assert_allclose(np.load("one.npy"), expected[2:], atol=1e-5)
    embed("all.npy")
    assert "other videos" in embed("all.npy", videos="videos/-a.mp4").err


def test_a_users_own_arrays_and_tables_are_never_replaced(embed, tmp_path):
    embed("changed.npy")
    embed("wider.parquet")
    for name in ("changed.npy", "mine.npy"):
        np.save(name, np.ones((len(WINDOWS), EMBEDDING), np.float32))
    table = parquet.read_table("wider.parquet")
    parquet.write_table(table.append_column("note", table["video"]), "wider.parquet")
    parquet.write_table(table.replace_schema_metadata(), "mine.parquet")
    (tmp_path / "other.rows.csv").write_text("video,caption\n")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    for name in ("changed.npy", "mine.npy", "mine.parquet", "other.npy", "e.csv", "e.npz"):
        assert embed(name, "--overwrite").status == 2, name
    assert "columns" in embed("wider.parquet").err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before
