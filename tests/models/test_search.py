"""embed, search and rank, on rendered files and a tiny model."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feint
from feint.data.video.writer import write_video
from feint.search import indexing
from feint.search.index import Index, Origin, Video
from feint.search.indexing import windows
from tests.tiny import tiny_folder


def render(path, seconds, seed):
    colours = np.random.default_rng(seed).integers(256, size=(2 * seconds, 1, 1, 3), dtype=np.uint8)
    path.parent.mkdir(exist_ok=True, parents=True)
    write_video(path, [np.tile(colour, (32, 32, 1)) for colour in colours], rate=2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_folder(tmp_path_factory.mktemp("search") / "model")


@pytest.fixture
def videos(tmp_path):
    for seed, (name, seconds) in enumerate({"a.mp4": 4, "<b>.mp4": 4, "more/long.mp4": 30}.items()):
        render(tmp_path / "videos" / name, seconds, seed)
    return tmp_path / "videos"


@pytest.fixture
def index(cli, model, videos, tmp_path):
    assert "7 clips of 3 videos (3 encoded" in cli("embed", model, videos, "--out", tmp_path / "index").out
    return tmp_path / "index"


def test_search_gives_the_models_own_scores_and_an_escaped_page(cli, model, index, tmp_path):
    text = "a <i>dog</i>"
    outcome = cli("search", index, text, "--json", tmp_path / "hits.json", "--html", tmp_path / "hits.html")
    hits, encoder = json.loads((tmp_path / "hits.json").read_text()), feint.load(model)
    assert len(outcome.out.splitlines()) == len(hits) >= 4
    for hit in hits:
        frames = encoder.preprocessing.normalise(feint.read_frames(hit["video"], 4, hit["start"], hit["end"]))
        assert hit["score"] == pytest.approx(
            (encoder.encode_frames(frames[None]) @ encoder.encode_text(text).T).item(), abs=1e-5
        )
    page = (tmp_path / "hits.html").read_text()
    assert page.count("data:image/jpeg") == 4 * len(hits)
    assert "<i>" not in page
    assert "<b>" not in page
    assert cli("search", index, text, "--html", tmp_path / "hits.html").status == 2


def test_a_rerun_encodes_only_what_changed(cli, model, videos, index, tmp_path):
    assert "(0 encoded, 3 unchanged" in cli("embed", model, videos, "--out", index).out
    render(videos / "a.mp4", 6, seed=7)
    render(videos / "new.mp4", 2, seed=8)
    (videos / "<b>.mp4").unlink()
    (videos / "broken.mp4").write_text("no video")
    videos = videos.rename(tmp_path / "moved")
    outcome = cli("embed", model, videos, "--out", index)
    assert "(2 encoded, 1 unchanged, 1 removed, 1 unreadable)" in outcome.out
    assert "broken.mp4" in outcome.err
    cli("embed", model, videos, "--out", tmp_path / "fresh")
    updated, fresh = Index.read(index), Index.read(tmp_path / "fresh")
    assert updated.videos == fresh.videos
    np.testing.assert_allclose(updated.vectors, fresh.vectors, atol=1e-5)


def test_an_interrupted_run_keeps_what_it_finished(cli, model, videos, tmp_path, monkeypatch):
    def one_video(*arguments, encode=indexing._encode):
        yield next(encode(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(indexing, "_encode", one_video)
        assert cli("embed", model, videos, "--out", tmp_path / "index").status == 130
    assert "(2 encoded, 1 unchanged" in cli("embed", model, videos, "--out", tmp_path / "index").out


def test_an_index_is_never_mixed_with_or_replaced_by_another(cli, model, videos, index, tmp_path):
    other, before = tiny_folder(tmp_path / "other", seed=1), index.read_bytes()
    assert "other weights" in cli("embed", other, videos, "--out", index).err
    assert "--window 10" in cli("embed", model, videos, "--out", index, "--window", 4).err
    assert "another folder" in cli("embed", model, videos / "more", "--out", index).err
    assert "does not have the weights" in cli("search", index, "a dog", "--model", other).err
    assert cli("search", index, "a dog", "--model", shutil.copytree(model, tmp_path / "copy")).status == 0
    assert index.read_bytes() == before
    index.write_bytes(before[:-9])
    assert "damaged" in cli("search", index, "a dog").err
    index.write_bytes(before)
    assert cli("embed", other, videos, "--out", index, "--overwrite").status == 0


def test_an_index_cannot_choose_an_import(cli, index):
    opened = Index.read(index)
    dataclasses.replace(
        opened, origin=dataclasses.replace(opened.origin, model="tests.tiny:OwnEncoder")
    ).write(index)
    assert "--trust-model" in cli("search", index, "a dog").err


def test_rank_orders_the_captions(cli, model, videos):
    captions, encoder = ["a dog sits", "a dog jumps", "rain"], feint.load(model)
    cosines = (encoder.encode_text(captions) @ encoder.encode_video([videos / "a.mp4"])[0]).tolist()
    lines = [
        line.split(maxsplit=2) for line in cli("rank", model, videos / "a.mp4", *captions).out.splitlines()
    ]
    assert [(line[0], line[2]) for line in lines] == [
        (f"{c:.3f}", t) for c, t in sorted(zip(cosines, captions, strict=True))[::-1]
    ]
    assert sum(float(line[1].rstrip("%")) for line in lines) == pytest.approx(100, abs=0.2)
    assert cli("rank", model, videos / "absent.mp4", "a dog").status == 2


@given(st.floats(0.1, 200), st.floats(1, 20), st.floats(0.1, 1), st.integers(1, 8))
def test_windows_cover_a_video_and_the_best_are_those_of_a_full_sort(duration, window, share, count):
    spans = windows(duration, window, share * window)
    assert (spans[0, 0], spans[-1, 1]) == (0, pytest.approx(duration))
    assert (np.diff(spans[:, 0]) <= share * window + 1e-9).all()

    scores = np.sin(spans[:, 0] / 7).astype(np.float32)  # smooth, so that neighbours crowd the top
    expected = []
    for start, end in spans[np.argsort(-scores, kind="stable")]:
        if all(end <= other[0] or start >= other[1] for other in expected):
            expected.append((start, end))
    origin = Origin(
        model="", model_digest="", videos="", window_seconds=window, stride_seconds=share * window
    )
    parts = {
        "owners": np.zeros(len(spans), int),
        "spans": spans,
        "vectors": scores[:, None],
        "probe": np.ones(1),
    }
    hits = Index(origin=origin, videos=[Video("a", 0, 0)], **parts).best(np.ones(1, np.float32), count)
    assert [(hit.start, hit.end) for hit in hits] == expected[:count]
