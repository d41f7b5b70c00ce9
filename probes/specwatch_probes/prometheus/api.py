"""Prometheus's HTTP API, by the standard library's client, since loading httpx outlasts a short audit."""

import json
import os
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.errors import InputError, RejectedError, ServerError
from specwatch_probes.text import printable

TOKEN_VARIABLE = "PROMETHEUS_TOKEN"
# Prometheus itself gives a query two minutes.
SILENCE_SECONDS = 130
MAX_ANSWER_BYTES = 64 << 20

_MATCHER = re.compile(
    r"""\s*([A-Za-z_]\w*)\s*(?:=~|!~|!=|=)\s*(?:"(?:[^"\\\n]|\\.)*"|'[^'\\\n]*')\s*(?:,|$)"""
)
_HEADER = re.compile(r"([\w-]+):\s*([ -~]*)", re.ASCII)
# What people copy from the address bar, or from another tool's settings.
_NOT_A_PREFIX = re.compile(r"/(graph|query|targets|api(/v1(/query(_range)?)?)?)$")
_OVER_A_LIMIT = re.compile(r"too many|too large|exceed|limit|timed out|timeout", re.IGNORECASE)


class TooMuchError(RejectedError):
    """A query met a limit on points, samples or time, so a shorter range may pass."""


class Answer(NamedTuple):
    data: Any
    # With any, the data may be partial.
    warnings: list[str]


def parse_matchers(text: str) -> list[tuple[str, str]]:
    """Each label with its matcher. Nothing else is let through, so the text cannot change a query."""
    text = text.strip().removeprefix("{").removesuffix("}").strip()
    found = list(_MATCHER.finditer(text))
    if "".join(each[0] for each in found) != text or any(each[1] == "__name__" for each in found):
        raise InputError("""--match takes label matchers, such as 'job="vllm",namespace=~"prod-.*"'""")
    return [(each[1], each[0].strip().removesuffix(",").strip()) for each in found]


def selector(name: str, matchers: Sequence[str]) -> str:
    return f"{name}{{{','.join(matchers)}}}"


def any_of(label: str, values: Sequence[str]) -> str:
    pattern = "|".join(re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", value) for value in values)
    return f"{label}=~{json.dumps(pattern, ensure_ascii=False)}"


class _Login(Endpoint):
    def key(self) -> str:
        """Never VLLM_API_KEY, which is not Prometheus's to see."""
        key = Endpoint.key(self) if self.key_file else os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} must be one line of ASCII characters")
        return key


class Prometheus:
    """Safe to call from several threads."""

    def __init__(
        self, url: str, key_file: Path | None = None, headers: Sequence[str] = (), ca_file: Path | None = None
    ) -> None:
        address = parse_address(url)
        parts = urlsplit(address.url)
        self._host, self._prefix = parts.netloc, _NOT_A_PREFIX.sub("", parts.path)
        self.url = f"{parts.scheme}://{self._host}{self._prefix}"
        pairs = [_HEADER.fullmatch(header.strip()) for header in headers]
        if not all(pairs):
            # It may hold a secret, so it is not repeated.
            raise InputError("a header is not usable: write it like 'X-Scope-OrgID: team-a'")
        named = {pair[1].title(): pair[2] for pair in pairs if pair}
        self._login = _Login(replace(address, url=self.url), key_file=key_file, headers=named)
        self._login.key()
        try:
            self._tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "https" else None
        except OSError as error:
            raise InputError(f"cannot use the CA file {ca_file}: {error.strerror}") from error

    def get(self, path: str, parameters: Mapping[str, object], *, seconds: float = SILENCE_SECONDS) -> Answer:
        status, body = self._exchange(path, parameters, seconds)
        try:
            answer = json.loads(body)
            if status == 200 and answer["status"] == "success":
                warnings = [self._shown(each) for each in answer.get("warnings") or ()]
                partial = ["the answer is marked as partial"] if answer.get("isPartial") else []
                return Answer(answer["data"], warnings + partial)
            reason = self._shown(answer["error"])
        except (ValueError, TypeError, KeyError, RecursionError):
            reason = ""
        if status in (401, 403):
            raise ServerError(
                f"{self.url} refused the login (HTTP {status}): give a token in {TOKEN_VARIABLE} or a key "
                "file, user:password@ in the URL, or a header"
            )
        if 300 <= status < 400:
            raise ServerError(
                f"{self.url} redirects (HTTP {status}), which is not followed: give its own URL"
            )
        if status in (413, 504) or _OVER_A_LIMIT.search(reason):
            raise TooMuchError(f"{self.url} refused a query (HTTP {status}): {reason}")
        if status in (200, 404, 405) and not reason:
            raise InputError(
                f"{self.url} has no Prometheus API at /api/v1. Mimir's is under /prometheus; "
                "for a vLLM server, use `specwatch check`"
            )
        raise ServerError(f"{self.url} failed a query (HTTP {status}){reason and ': '}{reason}")

    def _exchange(self, path: str, parameters: Mapping[str, object], seconds: float) -> tuple[int, bytes]:
        address, headers = self._login.address, {"User-Agent": "specwatch"}
        if address.login:
            headers["Authorization"] = f"Basic {b64encode(':'.join(address.login).encode()).decode()}"
        elif key := self._login.key():
            headers["Authorization"] = f"Bearer {key}"
        query = "&".join(filter(None, (urlencode(parameters, doseq=True), address.query)))
        try:
            with closing(
                HTTPSConnection(self._host, timeout=seconds, context=self._tls)
                if self._tls
                else HTTPConnection(self._host, timeout=seconds)
            ) as connection:
                connection.request(
                    "GET", f"{self._prefix}/api/v1/{path}?{query}", headers={**headers, **self._login.headers}
                )
                response = connection.getresponse()
                body = response.read(MAX_ANSWER_BYTES + 1)
        except TimeoutError as error:
            raise ServerError(f"{self.url} timed out: no answer within {seconds:.0f} s") from error
        except (OSError, HTTPException, UnicodeError) as error:
            raise ServerError(f"cannot read from {self.url}: {self._shown(error)}") from error
        if len(body) > MAX_ANSWER_BYTES:
            raise TooMuchError(f"an answer of {self.url} is over {MAX_ANSWER_BYTES >> 20} MiB")
        if response.length:
            raise ServerError(f"an answer of {self.url} was cut short")
        return response.status, body

    def _shown(self, text: object) -> str:
        return printable(self._login.redact(str(text)), 300)
