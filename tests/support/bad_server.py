"""A loopback server that passes requests on to a real one, and misbehaves as its first path segment says."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import httpx

from tests.support.pages import page

# Longer than any time-out of specwatch's, and bounded all the same.
PATIENCE_SECONDS = 90


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, habit, where, path = [*self.path.split("/", 3), "", ""][:4]
        where = where.removeprefix("on-")
        self.server.seen.append((self.path, self.headers.get("Authorization")))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(OSError):
            if not self.server.mended.is_set() and where in (
                "all",
                path.rpartition("/")[2].partition("?")[0],
            ):
                getattr(self, habit.replace("-", "_"))()
            else:
                answer = self.server.upstream.request(
                    self.command, f"/{path}", content=body, headers={"Content-Type": "application/json"}
                )
                self.answer(answer.content, answer.status_code)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def hangs(self):
        self.server.mended.wait(PATIENCE_SECONDS)

    def drips(self):
        self.answer("")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.server.mended.wait(0.5) and time.monotonic() < deadline:
            self.wfile.write(b"#")

    def endless(self):
        self.answer("")
        for _ in range(1000):
            self.wfile.write(b"#" * (1 << 20))

    def cuts(self):
        self.answer('data: {"choices": [{"text": " one", "token_ids": [1]}]}\n\n')

    def errs(self):
        self.answer('data: {"error": {"message": "out of luck", "code": 500}}\n\ndata: [DONE]\n\n')

    def says_401(self):
        self.answer('{"error": "Unauthorized"}', 401)

    def says_404(self):
        self.answer("Not here", 404)

    def says_429(self):
        self.answer("Slow down", 429)

    def says_503(self):
        self.answer('{"error": {"message": "overloaded"}}', 503)

    def echoes(self):
        told = f"{self.path} {' '.join(self.headers.values())} \x1b[2J<script>"
        self.answer(json.dumps({"error": {"message": told}}), 500)

    def redirects(self):
        self.answer("", 307, Location=f"http://127.0.0.1:{self.server.server_port}/followed/all/")

    def html(self):
        self.answer("<html><body>Sign in</body></html>")

    def nan(self):
        self.answer(re.sub(r"(drafts_total\{.*\}) .*", r"\1 NaN", page()))

    def replicas(self):
        turn = next(self.server.turns) % 2
        self.answer(page(drafts=5000 + 4000 * turn, started=1e9 + turn))


@contextmanager
def bad_server(upstream_url, tls=None):
    """At the base URL `.url + "/hangs/on-completions"` only completions hang; `on-all` is every path."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.upstream = httpx.Client(base_url=upstream_url, trust_env=False, verify=False, timeout=30)
    server.mended, server.seen, server.turns = threading.Event(), [], count()
    server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server
    finally:
        server.mended.set()
        server.shutdown()
        server.server_close()
        server.upstream.close()
