import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import simplejpeg

from feint.data.video.writer import write_video
from feint.tools.diff import known_answers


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


def extent(picture, colour, axis):
    """The first and last row (axis 1) or column (axis 0) that shows a colour."""
    return np.flatnonzero((np.abs(picture.astype(int) - colour).max(2) < 20).sum(axis) > 3)[[0, -1]]


def judge_pose(text, pictures):
    """Answer a built-in comparison from the pixels alone, which also shows that its known answer is right."""
    skin, shirt, trousers = (222, 170, 130), (178, 34, 34), (40, 70, 140)
    measures = {
        ("hands are higher", "arms hang lower"): lambda picture: -extent(picture, skin, 1)[1],
        ("wider apart", "closer together"): lambda picture: np.ptp(extent(picture, trousers, 0)),
        ("leans further", "more upright"): lambda picture: np.ptp(extent(picture, shirt, 0)),
        ("knees are more bent", "hips are higher"): lambda picture: extent(picture, trousers, 1)[0],
        ("elbows are more bent", "straighter"): lambda picture: -np.ptp(extent(picture, skin, 0)),
    }
    ((is_more, measure),) = [
        (more in text, f) for (more, less), f in measures.items() if more in text or less in text
    ]
    return f"Answer: {'a' if (measure(pictures[0]) > measure(pictures[1])) == is_more else 'b'}"


@pytest.fixture
def serve():
    """Start a chat server on loopback, whose reply is `answer(last text, pictures)`; return its options."""
    servers = []

    def start(answer, sees_poses=True):
        def reply(text, pictures):
            return (judge_pose if sees_poses and known_answers.ACTION in text else answer)(text, pictures)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1][
                    "content"
                ]
                parts = [{"text": content}] if isinstance(content, str) else content
                urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
                pictures = [simplejpeg.decode_jpeg(base64.b64decode(url.partition(",")[2])) for url in urls]
                message = {"role": "assistant", "content": reply(parts[-1]["text"], pictures)}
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


@pytest.fixture
def no_large_models(monkeypatch):
    """Stand-ins for the entailment model and for SigLIP, which a slow test runs for real."""
    monkeypatch.setattr("feint.tools.diff.reading.Reader.margins", lambda self, text: {"speed": 0.0})
    monkeypatch.setattr("feint.tools.diff.comparing.Comparer._scorer", None)

    def stage_scores(model, footage, numbers, stages):
        return -np.abs(np.linspace(0, 1, len(numbers)) - np.linspace(0, 1, len(stages))[:, None])

    monkeypatch.setattr("feint.tools.diff.localising.stage_scores", stage_scores)


@pytest.fixture(scope="session")
def quick(ball):
    return ball("quick", np.linspace(15, 80, 12))


@pytest.fixture(scope="session")
def slow(ball):
    """Slower, longer, less far, and dimmer."""
    return ball("slow", np.linspace(15, 45, 24), colour=(110, 110, 110))


@pytest.fixture
def diff(cli, tmp_path):
    def run(a, b, *statements, options=()):
        stated = [word for statement in statements for word in ("--statement", statement)]
        outcome = cli(
            "diff", a, b, "--action", "a ball rolling", *stated, "--json", tmp_path / "out.json", *options
        )
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "out.json").read_text()) | {"printed": outcome.out}

    return run
