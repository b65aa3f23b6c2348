"""`--push`, through the real hub client to a mock of the hub on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from tests.tiny import tiny_folder

TOKEN = "hf_testtoken"


class Hub(BaseHTTPRequestHandler):
    def do_POST(self):
        body, seen = self.rfile.read(int(self.headers["Content-Length"])), self.server.seen
        url, status, reply = f"{constants.ENDPOINT}/ada/kitchen", 200, {}
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            status = 401
        elif self.path == "/api/repos/create":
            seen["repository"], reply = json.loads(body), {"url": url}
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            reply = {
                "files": [
                    {"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files
                ]
            }
        elif "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            seen["files"] = {file["path"]: base64.b64decode(file["content"]) for file in files}
            reply = {"commitUrl": f"{url}/commit/0", "commitOid": "0"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def source(tmp_path):
    return tiny_folder(tmp_path / "source")


@pytest.fixture
def hub(source, monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.seen = {}
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.seen
        server.shutdown()


def test_the_whole_folder_goes_to_a_private_repository(cli, hub, source, tmp_path):
    assert cli("export", source, "--out", tmp_path / "out", "--push", "ada/kitchen").status == 0
    assert hub["repository"].get("private") or hub["repository"].get("visibility") == "private"
    assert hub["files"] == {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert not any(TOKEN.encode() in content for content in hub["files"].values())


def test_no_token_stops_at_once_and_a_refused_one_keeps_the_folder(cli, hub, source, tmp_path, monkeypatch):
    command = ("export", source, "--out", tmp_path / "out", "--push", "ada/kitchen")
    monkeypatch.delenv("HF_TOKEN")
    assert "HF_TOKEN" in cli(*command).err
    assert not (tmp_path / "out").exists()
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    outcome = cli(*command)
    assert (outcome.status, hub) == (2, {})
    assert "hf upload" in outcome.err
    assert (tmp_path / "out/model.safetensors").exists()
