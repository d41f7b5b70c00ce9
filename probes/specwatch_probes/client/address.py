"""A server's URL as people type it, split into what may be shown and what is secret."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from specwatch_probes.errors import InputError


@dataclass(frozen=True, slots=True)
class Address:
    # Without credentials or a query, so it is safe in a label, a report or a log.
    url: str
    login: tuple[str, str] | None = field(default=None, repr=False)
    query: str = field(default="", repr=False)


def parse_address(typed: str) -> Address:
    typed = typed.strip()
    try:
        parts = urlsplit(typed if "://" in typed else f"http://{typed}")
        # Reading the port is what validates it.
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not typed.isprintable() or " " in typed or "@" in parts.path + parts.fragment:
        # It may hold a password, so it is not repeated.
        raise InputError("the server's URL is not usable: write it like http://host:8000 or host:8000")
    path = re.sub(r"(/v1(/models|/completions|/chat/completions)?|/metrics)?/*$", "", parts.path)
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username is not None else None
    return Address(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", login, parts.query)
