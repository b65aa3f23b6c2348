"""sentence-transformers gives feint's own vectors."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from torch.testing import assert_close

import feint
from feint import InputError
from feint.data.video.writer import write_video
from tests.models.snippets import snippet
from tests.tiny import FRAMES, tiny_folder

CLOSE = {"atol": 1e-5, "rtol": 0}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    from feint.cli import main

    place = tmp_path_factory.mktemp("outside")
    command = ["export", str(tiny_folder(place / "source")), "--out", str(place / "model")]
    for _ in range(2):
        assert main([*command, "--format", "sentence-transformers", "--overwrite"]) == 0
    write_video(
        place / "clip.mp4", np.random.default_rng(0).integers(256, size=(12, 32, 48, 3), dtype=np.uint8)
    )
    return place


@pytest.fixture
def theirs(place):
    return SentenceTransformer(str(place / "model"), trust_remote_code=True, local_files_only=True)


def test_texts_paths_and_frames_in_one_list(place, theirs):
    ours, clip = feint.load(place / "model"), place / "clip.mp4"
    text, video = ours.encode_text(["a dog"])[0], ours.encode_video([clip])[0]
    frames = feint.read_frames(clip, 12)
    as_video = [str(clip), clip, str(shutil.copy(clip, place / "clip.WEBM")), {"video": str(clip)}]
    as_video += [{"video": frames}, frames.permute(0, 2, 3, 1).numpy()]  # the first is how MTEB gives them
    found = theirs.encode(["a dog", *as_video, {"text": "a dog", "video": frames}], convert_to_tensor=True)
    both = torch.nn.functional.normalize(text + video, dim=0)
    assert_close(found, torch.stack([text, *[video] * len(as_video), both]), **CLOSE)
    assert_close(theirs.encode("dog", prompt="a ", convert_to_tensor=True), text, **CLOSE)
    assert theirs.get_embedding_dimension() == len(text)


def test_what_is_no_readable_video_is_not_embedded_as_a_text(place, theirs):
    with pytest.raises(InputError, match=r"absent\.mp4 is not a file"):
        theirs.encode([str(place / "absent.mp4")])
    with pytest.raises(InputError, match="must be uint8"):
        theirs.encode([torch.zeros(FRAMES, 3, 32, 32)])
    assert len(theirs.encode({"text": "absent.mp4"})) == theirs.get_embedding_dimension()


def test_it_learns_and_saves_there_and_feint_reads_the_result(place, theirs, tmp_path):
    inputs = ["a dog", str(place / "clip.mp4")]
    optimizer, before = torch.optim.SGD(theirs.parameters(), 0.01), theirs.encode(inputs)
    text, video = theirs.train()(theirs.preprocess(inputs))["sentence_embedding"]
    (-text @ video).backward()
    optimizer.step()
    theirs.save(str(tmp_path), create_model_card=False)
    saved = feint.load(tmp_path)
    after = torch.cat([saved.encode_text(inputs[:1]), saved.encode_video(inputs[1:])]).numpy()
    assert after[0] @ after[1] > before[0] @ before[1]
    assert np.abs(after - before).max(1).min() > 1e-5


@pytest.mark.slow
def test_the_documented_example_runs_outside_the_checkout(place):
    script = snippet("sentence-transformers and MTEB") + "print(scores.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=place)
    ours = feint.load(place / "source")
    expected = ours.encode_video([place / "clip.mp4"]) @ ours.encode_text(["a dog sits", "a dog jumps"]).T
    assert_close(torch.tensor(json.loads(printed)), expected, **CLOSE)
