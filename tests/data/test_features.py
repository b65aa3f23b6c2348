import os

import pytest
import torch

from feint.data.features import FeatureCache, file_key

ENTRY = {"rows": torch.arange(64).bfloat16().view(8, 8), "count": torch.tensor(8), "none": torch.zeros(0, 3)}


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:40], lambda data: data[:-1], lambda data: data[:-16] + bytes(16)],
)
def test_a_damaged_entry_is_absent_until_it_is_put_again(tmp_path, damage):
    cache = FeatureCache(tmp_path, "weights")
    assert "clip" not in cache
    cache.put("clip", ENTRY)
    assert "clip" in cache
    (file,) = tmp_path.rglob("*.safetensors")
    file.write_bytes(damage(file.read_bytes()))
    assert "clip" not in cache
    cache.put("clip", ENTRY)
    torch.testing.assert_close(cache.get("clip"), ENTRY)


def test_a_file_that_is_replaced_at_the_same_size_and_time_gets_another_key(tmp_path):
    (path := tmp_path / "a.mp4").write_text("one")
    key, before = file_key(path), path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock is coarse
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file_key(path) != key
