import pytest
import torch

from feint.data.features import FeatureCache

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
