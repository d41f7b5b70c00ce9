"""What a model keeps in its cache, before tensor parallelism and data types are applied."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Attention:
    """Layers that keep values for every token. An MLA layer has one head, shared by all ranks."""

    count: int
    kv_heads: int
    key_size: int
    value_size: int
    window: int | None = None
    mla: bool = False


@dataclass(frozen=True)
class Recurrent:
    """Layers that keep one state per sequence. vLLM calls them all mamba layers."""

    count: int
    family: Literal["GDN", "KDA", "Mamba2"]
    heads: int
    state_per_head: int
    conv_channels: int
    conv_kernel: int
    state_dtype: str | None = None
    # Only Mamba2 has these.
    groups: int = 0
    channels_per_group: int = 0
    chunk: int = 1


@dataclass(frozen=True)
class Compressed:
    """DeepSeek-V4's layers: each keeps a window, and those with a ratio above 1 a compressed past too."""

    ratios: tuple[int, ...]


@dataclass(frozen=True)
class Model:
    # In the order of their first layers, which is the order of vLLM's groups.
    layers: tuple[Attention | Recurrent, ...]
    query_heads: int
    max_length: int | None = None
    mtp_layers: int = 0
    compressed: Compressed | None = None
    # A quantised checkpoint can decide what `--kv-cache-dtype auto` means.
    kv_dtype: str = "auto"
    is_kimi_k3: bool = False

    @property
    def attention(self) -> list[Attention]:
        return [layer for layer in self.layers if isinstance(layer, Attention)]

    @property
    def recurrent(self) -> Recurrent | None:
        return next((layer for layer in self.layers if isinstance(layer, Recurrent)), None)
