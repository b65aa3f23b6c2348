"""The paper's weights: behind the hub's gate, and the manual's check of them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

import feint
from feint.data.rendered import random_scenes
from feint.data.video.writer import write_video
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.io.upstream_formats import write_upstream
from tests.manual import ROOT, blocks


class Gate(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(403 if self.headers["Authorization"] else 401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def gated_hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.parametrize("token", [None, "hf_testtoken"])
@pytest.mark.parametrize(
    ("name", "repository"), [("internvideo-l14", "OpenGVLab/InternVideo1.0"), ("ada/clip", "ada/clip")]
)
def test_a_gate_is_explained(gated_hub, monkeypatch, name, repository, token):
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(feint.InputError) as refusal:
        feint.load(name)
    message = str(refusal.value)
    assert (
        f"accept its terms at https://huggingface.co/{repository}" in message and "hf auth login" in message
    )
    assert ("has no access" in message) == bool(token)
    assert "Check the name" not in message and "hf_test" not in message


def test_the_manuals_check_of_the_weights_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("internvideo-l14").mkdir()
    write_upstream(
        random_internvideo(Sizes(width=32, layers=4, text_width=16, embedding=16)), Path("internvideo-l14")
    )
    write_video(Path("demo.mp4"), random_scenes(1, 0)[0].frames(16, 64))
    printed = []
    exec(blocks(ROOT / "docs/paper.md", "python")[0], {"print": printed.append})
    assert printed[0].shape == (1, 3) and float(printed[0].sum()) == pytest.approx(1)
