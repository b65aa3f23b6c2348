import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import simplejpeg

from feint.data.video.writer import write_video


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("feint.llm.cache_folder", lambda chosen: chosen or tmp_path / "cache")


@pytest.fixture(scope="session")
def ball(tmp_path_factory):
    """Write a clip of a ball that is at each of these x in turn, at 10 frames a second."""
    folder = tmp_path_factory.mktemp("balls")

    def write(name, positions, colour=(250, 250, 250)):
        y, x = np.indices((64, 96))
        covers = [np.clip(9 - np.hypot(x - position, y - 32), 0, 1)[..., None] for position in positions]
        write_video(folder / f"{name}.mp4", [(cover * colour).astype(np.uint8) for cover in covers], 10)
        return folder / f"{name}.mp4"

    return write


@pytest.fixture
def serve():
    """Start a chat server on loopback, whose reply is `answer(last text, pictures)`; return its options."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1][
                    "content"
                ]
                parts = [{"text": content}] if isinstance(content, str) else content
                urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
                pictures = [simplejpeg.decode_jpeg(base64.b64decode(url.partition(",")[2])) for url in urls]
                message = {"role": "assistant", "content": answer(parts[-1]["text"], pictures)}
                body = json.dumps(
                    {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}
                ).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return (
            "--chat.endpoint",
            f"http://127.0.0.1:{server.server_port}/v1",
            "--model",
            f"served{len(servers)}",
        )

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
