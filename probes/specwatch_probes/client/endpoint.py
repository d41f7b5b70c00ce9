"""Where a server is, and how to be let in."""

import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

from specwatch_probes.client.address import Address
from specwatch_probes.errors import InputError

MAX_KEY_CHARS = 16_384


@cache
def _usual(uses_tls: bool) -> ssl.SSLContext:
    """One for all servers. Plain HTTP needs no CA bundle, so its context trusts nobody."""
    if not uses_tls:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    import httpx

    return httpx.create_ssl_context(trust_env=False)


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: Address
    # Where prompts go instead, such as the proxy of a prefill/decode pair.
    probe_address: Address | None = None
    key_file: Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None

    def key(self) -> str:
        """Read at each use, so that a rotated file takes effect."""
        key = os.environ.get("VLLM_API_KEY", "")
        if self.key_file:
            try:
                with self.key_file.open(encoding="utf-8-sig", errors="replace") as file:
                    key = file.read(MAX_KEY_CHARS + 1)
            except OSError as error:
                raise InputError(f"cannot read the key file {self.key_file}: {error.strerror}") from error
        key = key.strip()
        if not (key.isascii() and key.isprintable()) or len(key) > MAX_KEY_CHARS:
            raise InputError(f"the API key must be one line of up to {MAX_KEY_CHARS:,} ASCII characters")
        return key

    def verify(self) -> None:
        """Raises `InputError` if the key or the CA file cannot be used."""
        self.key()
        if self.ca_file:
            self.certificates()

    def certificates(self) -> ssl.SSLContext:
        uses_tls = any(each.url.startswith("https") for each in (self.address, self.probe_address) if each)
        try:
            return ssl.create_default_context(cafile=self.ca_file) if self.ca_file else _usual(uses_tls)
        except OSError as error:
            raise InputError(f"cannot use the CA file {self.ca_file}: {error.strerror}") from error

    def redact(self, text: str) -> str:
        """A server or a proxy can echo what it was sent."""
        secrets = [self.key(), *(word for value in self.headers.values() for word in value.split())]
        for address in filter(None, (self.address, self.probe_address)):
            secrets += [*(address.login or ()), address.query, *dict(parse_qsl(address.query)).values()]
            secrets.append(b64encode(":".join(address.login or ()).encode()).decode())
        # A value this short is no secret, and would blot out ordinary words and numbers.
        for secret in sorted((each for each in secrets if len(each) > 5), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text
