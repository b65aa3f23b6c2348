import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st

from feint.config.data import DataConfig, PrepareConfig
from feint.data.identity import video_hashes
from feint.data.moments import jittered
from feint.data.sampler import Sampler, share
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.data.shards.shard_writer import ShardWriter
from feint.data.splits import split_clips
from feint.data.video.writer import write_video
from feint.errors import InputError
from feint.files import file_digest
from feint.records import WHOLE, Negative, Part
from tests.data.painted import numbers, write_numbered

IDS = ["007", "a.b", "NA", "café 1", "../out", "f"]
SETTINGS = PrepareConfig(frames=6, clips_per_shard=4, max_unreadable=0.2)


@pytest.fixture
def inputs(tmp_path):
    """Six videos with two clips each."""
    (videos := tmp_path / "videos").mkdir()
    for video in IDS:
        write_numbered(videos / f"{video}.mp4", np.arange(60) * 40)
    rows = [f"{video},{video} from {start},{start},{start + 1.2}\n" for start in (0, 1.2) for video in IDS]
    (tmp_path / "clips.csv").write_text("video,caption,start,end\n" + "".join(rows))
    return tmp_path / "clips.csv", videos


def files(folder):
    return {path.name: file_digest(path) for path in folder.iterdir() if path.name != ".lock"}


def test_stock_webdataset_reads_clips_and_negatives(inputs, tmp_path):
    dataset = prepare(*inputs, tmp_path / "d", SETTINGS)
    writer = CorpusWriter(dataset, "mine", {})
    for shard in writer.pending(WHOLE):
        negatives = [
            [[Negative(f"not {s.captions[0]}", 0, 1, "action", "test", 0.5)]] for s in dataset.samples(shard)
        ]
        writer.write(shard, negatives, {"kept": len(negatives)})
    assert writer.finish()
    clips, negatives = (
        list(
            webdataset.WebDataset(
                sorted(map(str, (tmp_path / "d").glob(pattern))), shardshuffle=False
            ).decode("rgb8")
        )
        for pattern in ("clips-*.tar", "negatives-*.tar")
    )
    assert [clip["json"]["video"] for clip in clips] == [video for video in IDS for _ in range(2)]
    assert [clip["__key__"] for clip in clips] == [sample["__key__"] for sample in negatives]
    assert numbers(clips[1][f"{n:03d}.jpg"] for n in range(6)) == [32, 37, 42, 47, 52, 57]
    assert negatives[5]["negatives.json"]["negatives"][0][0]["text"] == "not NA from 1.2"
    assert dataset.negatives(5, "mine")[0][0].text == "not NA from 1.2"
    assert dataset.corpora["mine"]["counts"] == {"kept": 12}


def test_stored_frames_jitter_within_their_part_of_the_clip(inputs, tmp_path):
    dataset = prepare(*inputs, tmp_path / "d", SETTINGS)
    assert [numbers(dataset.frames(0, moments)) for moments in (2, jittered(2, [0, 0.99]))] == [
        [7, 22],
        [2, 27],
    ]


def test_parts_and_reruns_give_the_same_files_as_one_job(inputs, tmp_path):
    prepare(*inputs, tmp_path / "whole", SETTINGS)
    assert prepare(*inputs, tmp_path / "parts", SETTINGS, Part(1, 2)) is None
    assert not list((tmp_path / "parts").glob("[!.]*"))
    prepare(*inputs, tmp_path / "parts", SETTINGS)
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    for shard in Dataset(tmp_path / "parts").manifest["clips"]["shards"]:
        assert shard["sha256"] == file_digest(tmp_path / "parts" / shard["file"])


def test_runs_that_share_a_dataset_write_each_shard_once(inputs, tmp_path, monkeypatch):
    written, write = [], ShardWriter.write
    monkeypatch.setattr(ShardWriter, "write", lambda *given: (written.append(given[1]), write(*given)))
    with ThreadPoolExecutor(3) as runs:
        datasets = list(runs.map(lambda _: prepare(*inputs, tmp_path / "d", SETTINGS), range(3)))
    assert written == [0, 1, 2] and [len(dataset) for dataset in datasets] == [12] * 3


def test_other_peoples_tars_are_not_replaced(inputs, tmp_path):
    (tmp_path / "clips-000000.tar").write_text("mine")
    with pytest.raises(InputError, match="not part of a dataset"):
        prepare(*inputs, tmp_path, SETTINGS)
    assert (tmp_path / "clips-000000.tar").read_text() == "mine"


@pytest.mark.parametrize("place", [0, 126, 1024 + 3, 1536])
def test_a_damaged_header_or_frame_names_its_shard(inputs, tmp_path, place):
    dataset = prepare(*inputs, tmp_path / "d", SETTINGS)
    with (tmp_path / "d/clips-000000.tar").open("r+b") as file:
        file.seek(place)
        file.write(b"??")
    with pytest.raises(InputError, match=r"clips-000000.tar is damaged at sample 0"):
        dataset.frames(0, 6)


def test_memory_stays_flat_over_thousands_of_clips(tmp_path):
    write_video(
        tmp_path / "a.mp4", np.random.default_rng(0).integers(256, size=(8, 64, 64, 3), dtype=np.uint8)
    )
    rows = "".join(f"a,clip {n},0,{0.5 + n / 1e4}\n" for n in range(2000))
    (tmp_path / "clips.csv").write_text("video,caption,start,end\n" + rows)
    tracemalloc.start()
    dataset = prepare(tmp_path / "clips.csv", tmp_path, tmp_path / "d", PrepareConfig(frames=4))
    assert sum(dataset.frames(number, 4).shape[0] for number in range(len(dataset))) == 8000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(shard["bytes"] for shard in dataset.manifest["clips"]["shards"]) / 3


def test_unreadable_clips_are_listed_and_fail_the_job_above_the_share(inputs, tmp_path):
    (inputs[1] / "NA.mp4").write_text("broken")
    manifest = prepare(*inputs, tmp_path / "d", SETTINGS).manifest
    assert manifest["counts"]["clips"] == 10
    assert [(entry["video"], "Invalid data" in entry["reason"]) for entry in manifest["left_out"]] == [
        ("NA", True)
    ] * 2
    (inputs[1] / "f.mp4").write_text("broken")
    with pytest.raises(InputError, match=r"4 of 12 clips cannot be read(.|\n)*f: Invalid data"):
        prepare(*inputs, tmp_path / "e", SETTINGS)
    assert not list((tmp_path / "e").glob("[!.]*"))


def test_another_dataset_is_replaced_only_when_asked(inputs, tmp_path):
    prepare(*inputs, tmp_path / "d", SETTINGS)
    with pytest.raises(InputError, match="--overwrite"):
        prepare(*inputs, tmp_path / "d", PrepareConfig(frames=2))
    assert prepare(*inputs, tmp_path / "d", PrepareConfig(frames=2), overwrite=True).stored_frames == 2
    assert len(list((tmp_path / "d").glob("*.tar"))) == 1


def test_a_cut_shard_and_a_newer_format_are_refused(inputs, tmp_path):
    dataset = prepare(*inputs, tmp_path / "d", SETTINGS)
    shard = tmp_path / "d/clips-000001.tar"
    shard.write_bytes(shard.read_bytes()[:10240])
    with pytest.raises(InputError, match="10240 bytes"):
        dataset.verify()
    (tmp_path / "d/manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Dataset(tmp_path / "d")


def test_validation_and_test_videos_are_never_trained_on(inputs, tmp_path):
    dataset = prepare(*inputs, tmp_path / "d", SETTINGS)
    splits = split_clips(dataset.index(), DataConfig(validation=0.4), {"t": video_hashes(["007"])}, None)
    train, held = ({dataset.sample(n).clip.video for n in part} for part in (splits.train, splits.validation))
    assert (len(splits.train), len(splits.validation), len(train), len(held)) == (6, 4, 3, 2)
    assert train | held == set(IDS[1:])
    (tmp_path / "ids.txt").write_text("a.b\nNA\n")
    listed = split_clips(dataset.index(), DataConfig(train_ids=tmp_path / "ids.txt"), {}, None)
    assert listed.train.tolist() == [2, 3, 4, 5]


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=12),
    st.integers(2, 9),
    st.integers(1, 5),
    st.integers(1, 4),
)
def test_an_epoch_sees_each_clip_once_whatever_the_ranks(sizes, batch_size, window, ranks):
    starts = np.cumsum([0, 4, *sizes])
    chosen = np.array([number for number in range(starts[-1]) if number % 5 != 3])
    sampler = Sampler(chosen, starts, batch_size, window, seed=1)
    batches = [sampler.batch(step)[1] for step in range(sampler.steps_per_epoch, 2 * sampler.steps_per_epoch)]
    seen = [
        number
        for batch in batches
        for rank in range(ranks)
        for number in batch[share(len(batch), rank, ranks)]
    ]
    assert len(seen) == len(set(seen)) == len(chosen) - len(chosen) % sampler.batch_size
    assert set(seen) <= set(chosen)


def test_shuffling_crosses_shards_and_changes_every_epoch():
    sampler = Sampler(np.arange(400), np.arange(0, 401, 50), 40, window=4, seed=0)
    first, later = sampler.batch(0)[1], sampler.batch(10)[1]
    assert len(set(first // 50)) == 4
    assert len(set(first) & set(later)) < 20
