"""One reading of `/metrics`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from specwatch_probes.metrics.counters import Counters
from specwatch_probes.versions import Release


class Engine(NamedTuple):
    counters: Counters
    running: int = 0
    waiting: int = 0
    kv_usage: float = 0.0
    awake: bool = True


@dataclass(frozen=True, slots=True)
class CacheConfig:
    """The labels of `cache_config_info`."""

    # The smallest block of any cache group from 0.23. Before that it can be stale.
    block_size: int | None = None
    attention_block_size: int | None = None
    prefix_caching: bool | None = None
    has_mamba: bool | None = None
    prefix_match_unit: int | None = None
    dtype: str | None = None
    # Of one engine.
    capacity_tokens: int | None = None
    capacity_blocks: int | None = None
    # 0.8 counts whole blocks, so a lookup adds less than the prompt's length.
    counts_blocks: bool = False


@dataclass(frozen=True, slots=True)
class Lifetime:
    """The old engine has no usable counters, only these averages since it started."""

    accept_length: float | None
    hit_rate: float | None


@dataclass(slots=True)
class Scrape:
    engines: Mapping[str, Engine]
    cache: CacheConfig
    model: str | None = None
    started: float | None = None
    # None while the page cannot tell: the Rust frontend before it has decoded, and V0 without figures.
    speculates: bool | None = False
    k: int | None = None
    counts_hits: bool = False
    # What its series say of a KV connector. One that transfers joins a prefill and a decode server.
    connector: Literal["transfers", "offloads", "unknown"] | None = None
    v0: Lifetime | None = None
    # For `versions.release`.
    releases_shown: tuple[Release, ...] = ()
    # Of all engines since the start: each bucket's upper bound in tokens, and the requests up to it.
    prompt_lengths: tuple[tuple[float, int], ...] = ()

    def counters(self, engine: str | None = None) -> Counters:
        if engine is not None and engine in self.engines:
            return self.engines[engine].counters
        return Counters.total(each.counters for each in self.engines.values())

    def running(self, engine: str | None = None) -> int:
        return sum(each.running for rank, each in self.engines.items() if engine in (rank, None))

    @property
    def is_federated(self) -> bool:
        """Whether its engines are those of several pods, each named by its instance."""
        return len(self.engines) > 1 and not all(map(str.isdecimal, self.engines))

    @property
    def totals(self) -> dict[str, Counters]:
        return {rank: engine.counters for rank, engine in self.engines.items()}

    @property
    def ranks(self) -> list[str | None]:
        """What to pin probes to: each engine has its own drafter and cache, but a lone one needs no pin."""
        return list(self.engines) if len(self.engines) > 1 else [None]

    @property
    def awake(self) -> bool:
        return all(engine.awake for engine in self.engines.values())
