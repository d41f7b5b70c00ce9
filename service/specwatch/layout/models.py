"""What a model keeps in its cache, before tensor parallelism and data types are applied."""

from dataclasses import dataclass
from typing import Literal

from specwatch.layout import versions


@dataclass(frozen=True)
class Attention:
    """Layers that keep values for every token. An MLA layer has one head, shared by all ranks."""

    count: int
    kv_heads: int
    key_size: int
    value_size: int
    window: int | None = None
    mla: bool = False
    # Whether the window is a fixed chunk of the text, as in Llama 4.
    chunked: bool = False
    # Whether an indexer chooses the tokens that it reads.
    sparse: bool = False


@dataclass(frozen=True)
class Indexer:
    """The keys by which sparse attention chooses its tokens. Every rank keeps them all."""

    count: int
    entry_bytes: int
    # The smallest block that its kernel runs.
    step: int
    tokens_per_entry: int = 1
    # Where an entry pools tokens, those of an unfinished one wait in a ring, with this many bytes each.
    ring_bytes: int = 0
    # Whether that ring holds a power of two of entries on every release.
    ring_doubles: bool = False


@dataclass(frozen=True)
class Recurrent:
    """Layers that keep one state per sequence. vLLM calls them all mamba layers."""

    count: int
    family: Literal["GDN", "KDA", "Mamba2", "convolution"]
    heads: int
    state_per_head: int
    conv_channels: int
    conv_kernel: int
    state_dtype: str | None = None
    # Only Mamba2 has these.
    groups: int = 0
    channels_per_group: int = 0
    chunk: int = 1
    # Whether every rank keeps the whole state.
    replicated: bool = False


@dataclass(frozen=True)
class Compressed:
    """DeepSeek-V4's layers: each keeps a window, and some a compressed past too."""

    # Of each layer that keeps a past.
    ratios: tuple[int, ...]
    layers: int
    window: int
    dspark_layers: int
    # V4.1 shares each past among layers, and compresses it less.
    shares_past: bool = False


@dataclass(frozen=True)
class Model:
    # In the order of their first layers, which is the order of vLLM's groups.
    layers: tuple[Attention | Recurrent, ...]
    query_heads: int
    max_length: int | None = None
    mtp_layers: int = 0
    # Default: like the last attention layer.
    mtp_head: Attention | None = None
    indexer: Indexer | None = None
    compressed: Compressed | None = None
    # A quantised checkpoint can decide what `--kv-cache-dtype auto` means.
    kv_dtype: str = "auto"
    is_kimi_k3: bool = False
    # The first release whose rules for this model are known.
    since: versions.Version = versions.OLDEST

    @property
    def attention(self) -> list[Attention]:
        return [layer for layer in self.layers if isinstance(layer, Attention)]

    @property
    def states(self) -> list[Recurrent]:
        return [layer for layer in self.layers if isinstance(layer, Recurrent)]

    @property
    def recurrent(self) -> Recurrent | None:
        return next(iter(self.states), None)

    @property
    def packs_pages(self) -> bool:
        """Whether its groups keep pages of different sizes, and so each its own block."""
        return bool(self.indexer and self.indexer.ring_bytes)
