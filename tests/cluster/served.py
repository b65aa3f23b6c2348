"""A folder behind a real HTTP server on loopback, which counts the downloads."""

import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def served(folder, fail_once=(), count_heads=False):
    downloads = Counter()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            downloads[name] += 1
            if name in fail_once and downloads[name] == 1:
                self.send_error(503)
            else:
                super().do_GET()

        def do_HEAD(self):
            downloads.update([f"HEAD {self.path}"] * count_heads)
            super().do_HEAD()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", downloads
        server.shutdown()
