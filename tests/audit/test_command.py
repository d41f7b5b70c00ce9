"""`audit` against a stand-in that answers wrongly, and with options that cannot be used."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from specwatch.cli import main
from tests.support.processes import free_port


@contextmanager
def answering(status, body):
    """Yields its URL, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def refusal(*arguments, **environment):
    done = CliRunner().invoke(main, ["audit", *map(str, arguments)], env=environment, catch_exceptions=False)
    assert done.exit_code == 2 and not done.stdout
    return done.stderr


NOTHING = {"status": "success", "data": []}


@pytest.mark.parametrize(
    ("status", "body", "told"),
    [
        (200, NOTHING, "gave no vLLM series"),
        (200, NOTHING | {"warnings": ["store eu-1 is down"]}, "store eu-1 is down"),
        (200, {"status": "success", "data": [7]}, "not Prometheus's"),
        (200, "<html>", "has no Prometheus API"),
        (404, {"detail": "Not Found"}, "use `specwatch check`"),
        (401, "", "refused the login"),
        (302, "", "not followed"),
        (500, {"status": "error", "error": "broken \x1b[31m"}, "HTTP 500): broken"),
    ],
)
def test_a_wrong_answer_is_named(status, body, told):
    with answering(status, body) as (url, _):
        error = refusal(url)
    assert told in error and "\x1b" not in error


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--match", 'job="a"} or vector(1) or {job="b"'], "--match takes label matchers"),
        (["--match", "job=vllm"], "--match takes label matchers"),
        (["--since", "soon"], "neither an age"),
        (["--since", "1h", "--until", "2h"], "is not before"),
        (["--header", "secret-without-a-name"], "a header is not usable"),
        (["--key-file", "absent"], "cannot read the key file"),
        (["-o", "absent/page.html"], "cannot write"),
        ([], "cannot read from"),
    ],
)
def test_an_unusable_option_is_named(options, told):
    error = refusal(f"127.0.0.1:{free_port()}", *options)
    assert told in error and "secret" not in error


def test_a_token_headers_and_a_prefix_reach_prometheus_and_vllms_key_does_not():
    with answering(500, {"status": "error", "error": "who is token-of-ours?"}) as (url, requests):
        options = ["--header", "X-Scope-OrgID: team-a"]
        error = refusal(f"{url}/mimir/prometheus/graph", *options, PROMETHEUS_TOKEN="token-of-ours")
        sent = requests[0]
        assert sent.path.startswith("/mimir/prometheus/api/v1/") and "token-of-ours" not in error
        assert (sent.headers["Authorization"], sent.headers["X-Scope-OrgID"]) == (
            "Bearer token-of-ours",
            "team-a",
        )
    with answering(200, NOTHING) as (url, requests):
        refusal(url, VLLM_API_KEY="vllms-own-key")
        assert "Authorization" not in requests[0].headers


def test_a_login_in_the_url_is_sent_and_never_shown():
    with answering(401, "") as (url, requests):
        assert "password1" not in refusal(f"me:password1@{url}")
    assert requests[0].headers["Authorization"] == f"Basic {b64encode(b'me:password1').decode()}"
