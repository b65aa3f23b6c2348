import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

MASKED_MODEL = "distilbert/distilbert-base-uncased"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    from feint import journal

    original = journal.cache_folder
    for module in ("feint.llm", "feint.negatives.parsers.amr", "feint.negatives.corpus"):
        monkeypatch.setattr(f"{module}.cache_folder", lambda chosen: original(chosen or tmp_path / "cache"))
    monkeypatch.delenv("FEINT_API_KEY", raising=False)


def write_captions(path, clips, **columns):
    """One clip for each entry, which is a caption or a list of them."""
    rows = [
        {"video": f"v{n}", "captions": [c] if isinstance(c, str) else c, **columns}
        for n, c in enumerate(clips)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def completion(text, finish="stop"):
    return (
        200,
        {},
        {
            "choices": [
                {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}
            ]
        },
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**body, "key": self.headers["Authorization"], "time": time.monotonic()})
        status, headers, answer = self.server.answer(body["messages"][-1]["content"])
        content = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """A chat endpoint on loopback. Set its `answer` to a function of the prompt."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.url = [], f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()
