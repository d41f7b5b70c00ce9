"""All that is known about one run of one server. Checks read it and never change it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from specwatch.checks.users import UsersTraffic
from specwatch.model.report import Report
from specwatch.model.result import ProbeKind, Result
from specwatch.model.settings import Thresholds
from specwatch_probes.client.protocol import Model
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.metrics.scrape import CacheConfig, Scrape
from specwatch_probes.prompts.alignment import LARGEST_STARTING_BLOCK, Grid
from specwatch_probes.prompts.fixed import FixedRound
from specwatch_probes.prompts.noise import NoisePrompt
from specwatch_probes.prompts.partial_hit import PartialHit
from specwatch_probes.prompts.predictable import Condition, Prepared, Text, TextRun
from specwatch_probes.prompts.reuse import Reuse
from specwatch_probes.versions import release

NO_LOG = LogFacts()
SMALLEST_HYBRID_BLOCK = 256
_T = TypeVar("_T")


class Attempt(NamedTuple):
    """One predictable-text probe. It has no runs when its condition cannot be set up on this server."""

    at: float
    text: Text
    runs: list[TextRun]


class Recall(NamedTuple):
    at: float
    # None when the canary did not hit even at once.
    survived: bool | None
    # Users', at the time.
    hit_rate: float | None


class LongLived(NamedTuple):
    prompt: Prepared
    computed_at: float
    # `Evidence.cache_fills` when it was last sent.
    fills_when_sent: float


@dataclass(slots=True)
class Evidence:
    thresholds: Thresholds
    users: UsersTraffic = field(default_factory=UsersTraffic)
    baseline: Report | None = None
    risky: bool = False
    # Monotonic seconds, like every time here.
    now: float = 0.0

    scrape: Scrape | None = None
    log: LogFacts = NO_LOG
    served_version: str | None = None
    model: Model | None = None
    # A multiple of the grid, from the hit counter; 0 before any hit.
    hit_gcd: int = 0

    attempts: dict[tuple[Condition, str | None], list[Attempt]] = field(default_factory=dict)
    # A text that this server has been seen to continue.
    followed_text: Text | None = None
    long_lived: LongLived | None = None
    grids: dict[str | None, Grid] = field(default_factory=dict)
    reuses: list[Reuse | None] = field(default_factory=list)
    canary: tuple[float, NoisePrompt] | None = None
    recalls: list[Recall] = field(default_factory=list)
    # Replaced, never changed in place.
    rounds: list[FixedRound] = field(default_factory=list)
    rounds_run: int = 0
    rounds_seconds: float = 0.0
    step_seconds: float | None = None
    partial_hit: PartialHit | None = None
    died_under: ProbeKind | None = None

    # Why no probe can go, or one kind cannot: the result of any check that needs it.
    no_probes: Result | None = None
    refusals: dict[ProbeKind, Result] = field(default_factory=dict)

    _from_rounds: dict[object, tuple[object, object, Any]] = field(default_factory=dict)

    def from_rounds(self, compute: Callable[[Sequence[FixedRound], Sequence[FixedRound]], _T]) -> _T:
        """Of the baseline's rounds and ours. Rounds come far more seldom than judgements, so it is kept."""
        assert self.baseline
        baseline, rounds, value = self._from_rounds.get(compute, (None, None, None))
        if baseline is not self.baseline or rounds is not self.rounds:
            value = compute(self.baseline.probes.rounds, self.rounds)
            self._from_rounds[compute] = (self.baseline, self.rounds, value)
        return cast(_T, value)

    def refusal(self, probe: ProbeKind) -> Result | None:
        return self.no_probes or self.refusals.get(probe)

    @property
    def version(self) -> str | None:
        return self.served_version or self.log.version

    @property
    def release(self) -> tuple[int, int, int] | None:
        return release(self.version)

    @property
    def cache(self) -> CacheConfig:
        return self.scrape.cache if self.scrape else CacheConfig()

    @property
    def engines(self) -> list[str | None]:
        # Older releases ignore the header that pins a request to an engine.
        if not self.scrape or (self.release and self.release < (0, 11, 1)):
            return [None]
        return self.scrape.ranks

    @property
    def k(self) -> int | None:
        if self.scrape and not self.scrape.speculates:
            return None
        return (self.scrape and self.scrape.k) or self.log.k

    @property
    def speculates(self) -> bool | None:
        if self.scrape:
            return self.scrape.speculates
        return True if self.log.drafting else self.log.speculates

    @property
    def prefix_caching(self) -> bool | None:
        stated = self.cache.prefix_caching
        return self.log.prefix_caching if stated is None else stated

    @property
    def has_mamba(self) -> bool | None:
        return self.log.has_mamba if self.cache.has_mamba is None else self.cache.has_mamba

    @property
    def attention_block(self) -> int | None:
        """The target's own block, where a source that can be trusted gives it."""
        label = self.cache.block_size
        label_is_sound = label and label > LARGEST_STARTING_BLOCK and self.release and self.release >= (0, 23)
        stated = self.log.attention_block_size or self.cache.attention_block_size
        return stated or (label if label_is_sound else None)

    @property
    def capacity_tokens(self) -> int | None:
        """Of one engine's KV cache."""
        cache = self.cache
        if stated := cache.capacity_tokens or self.log.kv_cache_tokens:
            return stated
        if not (cache.capacity_blocks and cache.block_size):
            return None
        # A hybrid's label can be a stale starting block, a small part of what each block holds.
        stale = self.has_mamba and cache.block_size <= LARGEST_STARTING_BLOCK
        return cache.capacity_blocks * (SMALLEST_HYBRID_BLOCK if stale else cache.block_size)

    @property
    def cache_fills(self) -> float:
        """How many times the first engine has filled its cache. A block left unused for one is evicted."""
        if not (self.scrape and (capacity := self.capacity_tokens)):
            return 0.0
        totals = self.scrape.counters(self.engines[0])
        return (totals.prompt_tokens - totals.cached_tokens + totals.generated) / capacity

    @property
    def grid(self) -> Grid | None:
        """The coarsest of any engine."""
        return max(self.grids.values(), key=lambda grid: grid.alignment or 0, default=None)

    @property
    def hit_rate(self) -> float | None:
        """Of users' traffic."""
        if self.prefix_caching is False:
            return None
        if self.scrape:
            return self.scrape.v0.hit_rate if self.scrape.v0 else self.users.pooled.hit_rate
        return self.log.last_hit_rate

    @property
    def accept_length(self) -> float | None:
        """Of users' traffic."""
        logged = self.log.drafting.accept_length if self.log.drafting else None
        if self.scrape:
            return (
                logged or self.scrape.v0.accept_length if self.scrape.v0 else self.users.pooled.accept_length
            )
        return logged
