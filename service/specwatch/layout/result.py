"""What a prediction consists of."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from specwatch.layout.backends import Backend
from specwatch.layout.reuse import Rules


class Kind(StrEnum):
    FULL = "full attention"
    WINDOW = "sliding window"
    CHUNKED = "chunked attention"
    MLA = "MLA"
    MAMBA = "mamba"
    INDEXER = "indexer"
    RING = "ring buffer"
    COMPRESSOR = "compressor state"


GROUPED_QUERY = (Kind.FULL, Kind.WINDOW)
# vLLM cannot pad their pages.
UNPADDED = (Kind.MLA, Kind.INDEXER)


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
    # Heads, key size, value size and bytes of a head. Equal pages of another shape get their own group.
    shape: tuple[int, ...] = ()
    # False for what vLLM computes again after every hit.
    is_reused: bool = True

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
    rules: Rules | None = None
    fine_grained_disabled: bool = False
    crash: Crash | None = None
    working: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def hit_alignment(self) -> int | None:
        return self.rules.alignment if self.rules else None

    @property
    def mostly_padding(self) -> list[Cache]:
        """Attention caches that fill under a quarter of each page, and so hold far fewer tokens."""
        return [cache for cache in self.caches if cache.backend and cache.page > 4 * cache.content]
