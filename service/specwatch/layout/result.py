"""What a prediction consists of."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from specwatch.layout.backends import Backend
from specwatch.layout.grid import is_blowup, tokens_lost


class Kind(StrEnum):
    FULL = "full attention"
    WINDOW = "sliding window"
    MLA = "MLA"
    MAMBA = "mamba"
    INDEXER = "indexer"
    COMPRESSOR = "compressor state"


GROUPED_QUERY = (Kind.FULL, Kind.WINDOW)


class Patch(StrEnum):
    SCALE_THEN_PAD = "scale-then-pad"
    WINDOW_PAGES = "deepseek-window-pages"
    ASCEND_ALIGNMENT = "ascend-alignment"
    COMMENSURATE_BLOCKS = "commensurate-blocks"


@dataclass(frozen=True)
class Cache:
    """Layers of one model with the same page. Bytes are per layer and rank."""

    owner: str
    kind: Kind
    layers: int
    block: int
    content: int
    padded_to: int | None = None
    window: int | None = None
    backend: Backend | None = None
    # Heads, key size, value size and element size. Equal pages of another shape get their own group.
    shape: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.owner} {self.kind}"

    @property
    def page(self) -> int:
        return self.padded_to or self.content

    @property
    def token_bytes(self) -> int:
        return self.content // self.block

    def with_block(self, block: int) -> "Cache":
        """A mamba state is as large whatever its block."""
        content = self.content if self.kind is Kind.MAMBA else self.token_bytes * block
        return replace(self, block=block, content=content)

    def padded(self, page: int) -> "Cache":
        return replace(self, padded_to=page if page > self.content else None)


class Crash(Exception):
    """vLLM stops here. Raised to end a prediction, and kept as its result."""

    def __init__(self, signature: str, cause: str) -> None:
        super().__init__(cause)
        self.signature = signature
        self.cause = cause


@dataclass
class Layout:
    """Filled in step by step, as vLLM starts. What lies beyond a crash stays None."""

    attention_block: int | None = None
    mamba_page: int | None = None
    mamba_padding_percent: float | None = None
    caches: list[Cache] = field(default_factory=list)
    group_blocks: list[int] | None = None
    scheduler_block: int | None = None
    # Also None when prefix caching is off.
    hit_alignment: int | None = None
    fine_grained_disabled: bool = False
    drops_last_block: bool = False
    # No prompt that the model accepts is long enough to hit.
    never_hits: bool = False
    crash: Crash | None = None
    working: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.crash:
            return "crash"
        if (
            self.hit_alignment
            and self.attention_block
            and is_blowup(self.hit_alignment, self.attention_block)
        ):
            return "blow-up"
        return "no-hits" if self.never_hits else "sound"

    @property
    def mostly_padding(self) -> list[Cache]:
        """Attention caches that fill under a quarter of each page, and so hold far fewer tokens."""
        return [cache for cache in self.caches if cache.backend and cache.page > 4 * cache.content]

    @property
    def tokens_lost(self) -> int | None:
        return tokens_lost(self.hit_alignment, self.drops_last_block) if self.hit_alignment else None

    def replay_hit(self, prompt_tokens: int) -> int | None:
        """Cached tokens when a prompt is sent again. Its last token is always computed."""
        if self.hit_alignment is None:
            return None
        blocks = (prompt_tokens - 1) // self.hit_alignment - self.drops_last_block
        return max(blocks, 0) * self.hit_alignment

    def points_lost(self, prompt_tokens: int) -> float | None:
        """Percentage points of hit rate that the grid costs on prompts of this length."""
        if self.tokens_lost is None:
            return None
        return 100.0 if self.never_hits else 100 * min(self.tokens_lost / prompt_tokens, 1.0)
