import json
import multiprocessing
import shutil

import numpy as np
import pytest

from feint.config.data import PrepareConfig
from feint.data.rendered import random_scenes, write_scenes
from feint.data.sampler import Sampler
from feint.data.shards import cache as shard_cache
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.errors import InputError
from tests.cluster.served import served


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    write_scenes(folder / "clips.jsonl", folder / "videos", random_scenes(36, 0))
    settings = PrepareConfig(frames=2, clips_per_shard=3, workers=1)
    return prepare(folder / "clips.jsonl", folder / "videos", folder / "dataset", settings)


@pytest.fixture
def copy(local, tmp_path):
    return shutil.copytree(local.store.folder, tmp_path / "copy")


@pytest.fixture(autouse=True)
def cache(local, tmp_path, monkeypatch):
    """Room for four of the twelve shards."""
    largest = max(shard["bytes"] for shard in local.manifest["clips"]["shards"])
    monkeypatch.setenv("FEINT_SHARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FEINT_SHARD_CACHE_GB", str(4.01 * largest / 1e9))
    monkeypatch.setattr(shard_cache, "RETRY_DELAYS_SECONDS", [0])
    return shard_cache.ShardCache.of_this_machine()


def held(cache):
    return sum(path.stat().st_size for path in cache.folder.iterdir() if path.is_file())


def test_an_epoch_fetches_each_shard_once_within_the_limit(local, cache):
    with served(local.store.folder) as (url, downloads):
        remote = Dataset(url)
        remote.verify()
        assert list(downloads) == ["manifest.json"]
        sampler = Sampler(np.arange(36), remote.shard_starts, batch_size=4, window=2, seed=0)
        for step in range(sampler.steps_per_epoch):
            for number in sampler.batch(step)[1]:
                assert remote.sample(number) == local.sample(number)
                assert np.array_equal(remote.frames(number, 2), local.frames(number, 2))
                assert held(cache) <= cache.limit_bytes
    assert [count for name, count in downloads.items() if name.endswith(".tar")] == [1] * 12


def read_all(dataset, numbers):
    return [dataset.frames(number, 2) for number in numbers]


def test_processes_share_downloads_and_survive_each_others_evictions(local, cache):
    with served(local.store.folder) as (url, downloads):
        remote = Dataset(url)
        with multiprocessing.get_context("fork").Pool(3) as pool:
            pool.starmap(read_all, [(remote, range(9))] * 3)
            assert set(downloads.values()) == {1}
            orders = [np.random.default_rng(seed).permutation(36) for seed in range(3)]
            results = pool.starmap(read_all, [(remote, order) for order in orders])
    for order, frames in zip(orders, results, strict=True):
        assert np.array_equal(frames, read_all(local, order))
    assert held(cache) <= cache.limit_bytes


def test_a_server_error_is_tried_again(local):
    with served(local.store.folder, fail_once={"clips-000000.tar"}) as (url, downloads):
        assert Dataset(url).sample(0) == local.sample(0)
    assert downloads["clips-000000.tar"] == 2


def test_a_changed_byte_is_caught_and_not_kept(copy, cache):
    content = bytearray((copy / "clips-000000.tar").read_bytes())
    content[2000] ^= 1
    (copy / "clips-000000.tar").write_bytes(content)
    with served(copy) as (url, _), pytest.raises(InputError, match=r"clips-000000\.tar .* checksum"):
        Dataset(url).sample(0)
    assert held(cache) == 0


def test_an_unfinished_upload_is_found_at_the_start(copy):
    with served(copy) as (url, _):
        (copy / "clips-000011.tar").write_bytes(b"short")
        with pytest.raises(InputError, match=r"clips-000011\.tar has 5 bytes"):
            Dataset(url).verify()
        (copy / "clips-000011.tar").unlink()
        with pytest.raises(InputError, match=r"Cannot read .*clips-000011\.tar"):
            Dataset(url).verify()
        with pytest.raises(InputError, match=r"Cannot read .*elsewhere/manifest\.json"):
            Dataset(f"{url}/elsewhere")


@pytest.mark.parametrize("key", ["file", "sha256"])
def test_a_manifest_cannot_point_outside(copy, key):
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["clips"]["shards"][0][key] = "../outside"
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with served(copy) as (url, _), pytest.raises(InputError, match=r"outside the dataset|no valid checksum"):
        Dataset(url).sample(0)


def test_what_a_remote_dataset_refuses(local):
    with served(local.store.folder) as (url, _):
        remote = Dataset(url)
        remote.store.require_room(remote.manifest["clips"]["shards"], window=2)
        with pytest.raises(InputError, match="FEINT_SHARD_CACHE_GB"):
            remote.store.require_room(remote.manifest["clips"]["shards"], window=3)
        with pytest.raises(InputError, match="upload that"):
            CorpusWriter(remote, "new", {})
        with pytest.raises(InputError, match="no password") as refused:
            Dataset(url.replace("//", "//me:secret@"))
    assert "secret" not in str(refused.value)
