"""A generation request, and the ways in which the server can fail it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Sequence[int]
    max_tokens: int = 16
    temperature: float = 0.0
    seed: int | None = None
    cache_salt: str | None = None
    engine: int | None = None  # None lets the server choose.
    ignore_eos: bool = False
    min_tokens: int = 0
    only_reply: str | None = None  # What a grammar or a tool call leaves the model to write.


class Rejected(Exception):
    """The server answers with an error, and lives on."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class ServerDown(Exception):
    """The server is not running, or it went away under a request."""
