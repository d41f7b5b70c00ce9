"""All that specwatch asks of a server. `HttpClient` implements it; a simulation can too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from specwatch_probes.metrics.scrape import Scrape


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    # The weights behind the served name.
    root: str
    max_length: int | None


@dataclass(frozen=True, slots=True)
class Request:
    """Either `prompt` or `messages`. A last message from the assistant is continued."""

    prompt: str | Sequence[int] = ""
    messages: Sequence[Mapping[str, str]] = ()
    max_tokens: int = 1
    temperature: float = 0.0
    seed: int | None = None
    salt: str | None = None

    @property
    def estimated_tokens(self) -> int:
        if not isinstance(self.prompt, str):
            return len(self.prompt)
        return (len(self.prompt) + sum(len(message["content"]) for message in self.messages)) // 2


class Chunk(NamedTuple):
    # None when the server says neither which tokens a chunk holds nor how many.
    tokens: int | None
    text: str
    seconds: float


class DraftStats(NamedTuple):
    """vLLM's own figures for one request. Entry j of the histogram counts steps that accepted j tokens."""

    histogram: tuple[int, ...]
    drafted: int


@dataclass(slots=True)
class Reply:
    chunks: list[Chunk] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int | None = None
    draft_stats: DraftStats | None = None
    seconds: float = 0.0

    @property
    def text(self) -> str:
        return "".join(chunk.text for chunk in self.chunks)


class Client(Protocol):
    """Each method raises `ServerError` when it gets no usable answer."""

    async def scrape(self) -> Scrape: ...

    async def version(self) -> str | None: ...

    async def is_healthy(self) -> bool: ...

    async def model(self) -> Model: ...

    async def tokenize(self, model: str, text: str) -> list[int]:
        """With the start token, if the model has one."""

    async def generate(self, model: str, request: Request, engine: str | None) -> Reply: ...

    def shown(self, text: str, limit: int = 300) -> str:
        """The server's text as it may be shown: one short line, with no credential in it."""
