import io
import json
import tarfile
import tempfile

import numpy as np
import pytest
import webdataset

from feint.config.data import PrepareConfig
from feint.data.rendered import random_scenes, write_scenes
from feint.data.shards import prepare_tars as module
from feint.data.shards.clip_writer import ClipWriter
from feint.data.shards.prepare import prepare
from feint.errors import InputError
from feint.records import WHOLE, Clip, Part
from tests.cluster.served import served

SETTINGS = PrepareConfig(frames=3, workers=1, max_unreadable=0.9)


def prepare_tars(source, out, settings, part=WHOLE):
    return ClipWriter(out, module.TarClips(source, settings)).complete(part)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Twelve clips as files, and as three tars that the webdataset library wrote."""
    folder = tmp_path_factory.mktemp("webdataset")
    scenes = random_scenes(12, 0)
    write_scenes(folder / "clips.jsonl", folder / "videos", scenes)
    (folder / "tars").mkdir()
    with webdataset.ShardWriter(str(folder / "tars/%05d.tar"), maxcount=4, verbose=0) as writer:
        for number, (scene, video) in enumerate(zip(scenes, sorted(folder.glob("videos/*")), strict=True)):
            metadata = {"key": f"{number:09d}", "status": "success"}
            writer.write(
                {
                    "__key__": metadata["key"],
                    "mp4": video.read_bytes(),
                    "txt": scene.caption,
                    "json": metadata,
                }
            )
    (folder / "tars/00000_stats.json").write_text("{}")
    return folder


@pytest.fixture(scope="module")
def from_files(source):
    return prepare(source / "clips.jsonl", source / "videos", source / "from-files", SETTINGS)


@pytest.fixture(scope="module")
def video(source):
    return next(source.glob("videos/*")).read_bytes()


def assert_same_clips(dataset, reference):
    assert [sample.captions for sample in dataset.samples()] == [s.captions for s in reference.samples()]
    for number in range(len(reference)):
        assert np.array_equal(dataset.frames(number, 3), reference.frames(number, 3))


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
                tar.addfile(member)
    return str(path)


@pytest.mark.parametrize("pattern", ["", "/{00000..00002}.tar", "/*.tar"])
def test_tars_give_the_clips_that_files_do(source, from_files, tmp_path, pattern):
    assert_same_clips(prepare_tars(f"{source}/tars{pattern}", tmp_path / "local", SETTINGS), from_files)
    with served(source) as (url, downloads):
        for _ in range(2):
            dataset = prepare_tars(f"{url}/tars{pattern}", tmp_path / "remote", SETTINGS)
    assert_same_clips(dataset, from_files)
    assert dataset.sample(5).clip == Clip("000000005")
    assert downloads["tars/00001.tar"] == 1


@pytest.mark.parametrize("stretch", [3000, 25000])
def test_parts_cut_large_tars_into_shards(source, from_files, tmp_path, monkeypatch, stretch):
    monkeypatch.setattr(module, "ASSUMED_VIDEO_BYTES", stretch / SETTINGS.clips_per_shard)
    assert prepare_tars(f"{source}/tars", tmp_path, SETTINGS, Part(0, 2)) is None
    (tmp_path / ".clips.work/clips-000001.tar").unlink()  # as after a kill
    assert prepare_tars(f"{source}/tars", tmp_path, SETTINGS, Part(1, 2)) is None
    dataset = prepare_tars(f"{source}/tars", tmp_path, SETTINGS, Part(0, 2))
    assert dataset.shard_count > 3
    assert_same_clips(dataset, from_files)


def test_odd_samples_are_kept_apart_or_left_out_with_a_reason(video, tmp_path):
    cut = json.dumps({"caption": "cut", "clips": [[2.0, 4.0]], "split": "val"}).encode()
    members = [
        *[("a.1.mp4", video), ("._a.1.mp4", b"resource fork"), ("a.1.txt", "é one".encode())],
        *[("a.2.txt", b"two"), ("a.2.MP4", video), ("007_00001.json", cut), ("007_00001.mp4", video)],
        *[("silent.mp4", video), ("blind.txt", b"x"), ("broken.mp4", b"no"), ("broken.txt", b"x")],
        *[("garbled.mp4", video), ("garbled.json", b"{")],
    ]
    dataset = prepare_tars(write_tar(tmp_path / "a.tar", members), tmp_path / "out", SETTINGS)
    assert [(sample.clip, sample.captions, sample.split) for sample in dataset.samples()] == [
        (Clip("a.1"), ("é one",), ""),
        (Clip("a.2"), ("two",), ""),
        (Clip("007", 2.0, 4.0), ("cut",), "validation"),
    ]
    reasons = {entry["video"]: entry["reason"] for entry in dataset.manifest["left_out"]}
    assert list(reasons) == ["silent", "blind", "broken", "garbled"]
    assert (reasons["silent"], reasons["blind"]) == ("it has no caption", "it has no video")


def test_member_names_write_nowhere(video, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (tmp_path / "private.txt").write_text("private")
    members = [("link.mp4", video), ("link.txt", tmp_path / "private.txt")]
    for key in ["../../escaped", f"{tmp_path}/absolute"]:
        members += [(f"{key}.mp4", video), (f"{key}.txt", b"caption")]
    dataset = prepare_tars(write_tar(tmp_path / "a.tar", members), tmp_path / "out", SETTINGS)
    assert [sample.captions for sample in dataset.samples()] == [("caption",)] * 2
    outside = {path.name for path in tmp_path.rglob("*") if path.parent.name != "out"}
    assert outside == {"temporary", "private.txt", "a.tar", "out"}


@pytest.mark.parametrize("past_boundary", [0, 100, 700])
def test_a_tar_cut_short_is_refused(source, tmp_path, past_boundary):
    with tarfile.open(source / "tars/00000.tar") as tar:
        boundary = tar.getmembers()[6].offset
    (tmp_path / "a.tar").write_bytes((source / "tars/00000.tar").read_bytes()[: boundary + past_boundary])
    for _ in range(2):
        with pytest.raises(InputError, match=r"a\.tar"):
            prepare_tars(str(tmp_path / "a.tar"), tmp_path / "out", SETTINGS)
    assert not (tmp_path / "out/manifest.json").exists()


def test_a_folder_without_tars(tmp_path):
    with pytest.raises(InputError, match=r"no \.tar files"):
        prepare_tars(str(tmp_path), tmp_path / "out", SETTINGS)
