import torch

from feint.data.text_features import TextFeatures


def features(text):
    return torch.arange(3.0 * len(text)).view(-1, 3) + ord(text[0])


def store(cache, texts):
    cache.put(texts, [features(text) for text in texts])


def test_texts_are_found_whoever_stored_them_and_in_any_order(tmp_path):
    ours, theirs = TextFeatures(tmp_path, "model"), TextFeatures(tmp_path, "model")
    store(ours, ["open", "close it"])
    assert ours.missing(["x", "open", "y", "x"]) == ["x", "y"]
    store(theirs, ["x", "open", "fold"])
    asked = ["fold", "open", "x", "close it", "open"]
    assert all(torch.equal(found, features(text)) for found, text in zip(ours.get(asked), asked, strict=True))
    assert TextFeatures(tmp_path, "other model").missing(["open"]) == ["open"]


def test_a_damaged_file_counts_as_absent(tmp_path):
    store(TextFeatures(tmp_path, "model"), ["open", "close"])
    (file,) = tmp_path.rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:-4] + b"oops")
    cache = TextFeatures(tmp_path, "model")
    store(cache, missing := cache.missing(["open", "close"]))
    assert missing == ["open", "close"] and torch.equal(cache.get(["close"])[0], features("close"))
