"""All that specwatch asks of a server. `HttpClient` implements it; a simulation can too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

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
    messages: Sequence[Mapping[str, Any]] = ()
    max_tokens: int = 1
    temperature: float = 0.0
    seed: int | None = None
    salt: str | None = None
    ignore_eos: bool = False
    # More of the request's body, such as `tools` or `response_format`.
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def estimated_tokens(self) -> int:
        if not isinstance(self.prompt, str):
            return len(self.prompt)
        parts = [
            each.get(key)
            for each in (*self.messages, self.fields)
            for key in ("content", "tool_calls", "tools")
        ]
        return (len(self.prompt) + sum(len(str(part)) for part in parts if part)) // 2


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
    # vLLM gave up on this request alone, as when its grammar refused a token. Only one with `fields` can.
    failed: bool = False
    # The start of `text` that a reasoning parser set apart.
    thought: str = ""
    # The name and the arguments of each, by its index.
    tool_calls: dict[int, tuple[str, str]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(chunk.text for chunk in self.chunks)


class Client(Protocol):
    """Each method raises `ServerError` when it gets no usable answer."""

    async def scrape(self) -> Scrape: ...

    async def close(self) -> None: ...

    async def version(self) -> str | None: ...

    async def is_healthy(self) -> bool: ...

    async def model(self) -> Model: ...

    async def tokenize(self, model: str, text: str) -> list[int]:
        """With the start token, if the model has one."""

    async def generate(
        self, model: str, request: Request, engine: str | None, on_token: Callable[[], None] = lambda: None
    ) -> Reply:
        """`on_token` is called from the first token on."""

    def shown(self, text: str, limit: int = 300) -> str:
        """The server's text as it may be shown: one short line, with no credential in it."""
