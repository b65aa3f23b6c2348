"""With its models cached, feint asks nothing of the hub, which on many clusters cannot answer."""

import json
import os
import subprocess
import sys

import pytest
from huggingface_hub import constants

import feint
from feint.hub import is_cached, model_folder
from feint.text_models import load_text_model
from tests.cluster.served import served
from tests.tiny import tiny_source

SCRIPT = """
import sys
from feint.cli import main
from feint.config.negatives import ChatConfig
from feint.hub import tokenizer_folder
from feint.llm import ChatClient
from feint.tools.backbone import ImageBackbone
from feint.tools.motion.networks import StackedFlow

recipe = [sys.argv[1], "--out", "run", "--data.dataset", "dataset"]
assert main(["check", *recipe]) == main(["run", *recipe]) == 0
assert main(["audit", "dataset", "--pairs", "2", "--entailment-model", "null"]) == 0
ImageBackbone("timm/resnet18.a1_in1k"), StackedFlow("resnet18.a1_in1k", 2, pretrained=True)
assert (tokenizer_folder("distilbert/distilgpt2") / "tokenizer.json").exists()
chat = ChatClient("HuggingFaceTB/SmolLM2-135M-Instruct", ChatConfig(max_reply_tokens=1), cache=None)
chat.complete([[{"role": "user", "content": "Hi"}]])
"""
MODELS = [
    "distilbert/distilbert-base-uncased",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "timm/resnet18.a1_in1k",
]


def test_a_whole_run_and_the_tools_models_send_no_request(project, tmp_path):
    for name in MODELS:
        model_folder(name)
    model_folder("sentence-transformers/all-MiniLM-L6-v2", needs="modules.json")
    with served(tmp_path, count_heads=True) as (url, requests):
        places = {"HF_ENDPOINT": url, "HF_HOME": constants.HF_HOME, "XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-c", SCRIPT, project / "recipe.yaml"]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | places, capture_output=True, text=True)
    assert (done.returncode, dict(requests)) == (0, {}), done.stderr
    assert "Loading weights" not in done.stderr


@pytest.mark.parametrize(
    ("files", "whole"),
    [
        (["tokenizer.json", "model.safetensors"], True),
        (["vocab.txt", "pytorch_model.bin"], True),
        (["spiece.model", "model.safetensors.index.json", "1.safetensors", "2.safetensors"], True),
        (["spiece.model", "model.safetensors.index.json", "1.safetensors"], False),
        (["tokenizer.json"], False),
        (["tokenizer_config.json", "model.safetensors"], False),
    ],
)
def test_a_download_that_was_cut_off_is_not_taken_for_a_model(tmp_path, monkeypatch, files, whole):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    (snapshot := tmp_path / "models--a--b/snapshots" / ("0" * 40)).mkdir(parents=True)
    (tmp_path / "models--a--b/refs").mkdir()
    (tmp_path / "models--a--b/refs/main").write_text(snapshot.name)
    for name in ["config.json", *files]:
        (snapshot / name).write_text(json.dumps({"weight_map": {"x": "1.safetensors", "y": "2.safetensors"}}))
    assert is_cached("a/b") == whole
    (snapshot / "config.json").write_text('{"vision_config": {}}')
    assert not is_cached("a/b")
    (snapshot / "preprocessor_config.json").write_text("{}")
    assert is_cached("a/b") == whole


def test_no_model_would_fetch_kernels_for_a_gpu(monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    _, masked = load_text_model("AutoModelForMaskedLM", MODELS[0], "masked language model")
    siglip = feint.load(tiny_source("siglip"))
    assert not masked.use_kernels and not siglip.video.backbone.use_kernels
    assert "USE_HUB_KERNELS" not in os.environ
