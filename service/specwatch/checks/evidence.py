"""All that is known about one process of vLLM. The inspection writes it, and checks and probes read it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from specwatch.checks.reasoning.track import Track
from specwatch.checks.speedup import UsersSpeed
from specwatch.checks.store import Store
from specwatch.checks.users import RECENT_SECONDS, UsersTraffic
from specwatch.model.report import Report, Server
from specwatch.model.result import CheckId, ProbeKind, Result
from specwatch.model.settings import Thresholds
from specwatch_probes.client.protocol import Model
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.scrape import CacheConfig, Scrape
from specwatch_probes.prompts.alignment import LARGEST_STARTING_BLOCK, Grid
from specwatch_probes.prompts.fixed import FixedRound
from specwatch_probes.prompts.predictable import Prepared, Text, TextRun
from specwatch_probes.prompts.reuse import Reuse
from specwatch_probes.text import printable
from specwatch_probes.versions import release

NO_LOG = LogFacts()
SMALLEST_HYBRID_BLOCK = 256


class LongLived(NamedTuple):
    prompt: Prepared
    computed_at: float
    # When it was last sent, and `Evidence.cache_fills` then.
    sent_at: float
    fills_when_sent: float


class Attempt(NamedTuple):
    """One predictable-text probe. It has no runs when its condition cannot be set up on this server."""

    at: float
    text: Text
    runs: list[TextRun]
    # For later probes: the text that has gone best so far, and a prompt that this one left in the cache.
    followed: Text | None = None
    cached: LongLived | None = None
    # A cold run lies between it and the attempt before.
    after_control: bool = False


@dataclass(slots=True)
class Evidence:
    thresholds: Thresholds
    risky: bool = False
    # Whether it comes from a running server, and not from files.
    live: bool = False
    # Seconds on a clock that never jumps, like every time here. It begins at the Unix time.
    now: float = 0.0

    # These outlast a process.
    users: UsersTraffic = field(default_factory=UsersTraffic)
    baseline: Report | None = None
    track: Track | None = None
    log: LogFacts = NO_LOG
    # For each check, the server as it was when it last passed.
    last_right: dict[CheckId, Server] = field(default_factory=dict)

    scrape: Scrape | None = None
    served_version: str | None = None
    model: Model | None = None
    # A multiple of the hit alignment, from the hit counter; 0 before any hit.
    hit_gcd: int = 0
    speed: UsersSpeed = field(default_factory=UsersSpeed)
    store: Store = field(default_factory=Store)
    # The checks that this process has passed at some time.
    passed: set[CheckId] = field(default_factory=set)

    # Why a probe cannot go, as the result of any check that needs it. Under None, why none can.
    refusals: dict[ProbeKind | None, Result] = field(default_factory=dict)
    unread_log: str | None = None
    died_under: ProbeKind | None = None

    def measured(self, kind: ProbeKind, engine: str | None) -> list[Any]:
        """What that probe has found and still holds, the oldest first."""
        return [each.value for each in self.store.fresh((kind, engine), self.now)]

    def hint(self, kind: ProbeKind, engine: str | None) -> Any:
        """What it found last, however long ago. This may guide a probe, and never a verdict."""
        latest = self.store.latest.get((kind, engine))
        return latest.value if latest else None

    def refusal(self, kind: ProbeKind) -> Result | None:
        return self.refusals.get(None) or self.refusals.get(kind)

    @property
    def version(self) -> str | None:
        return self.served_version or self.log.version

    @property
    def release(self) -> tuple[int, int, int] | None:
        stated = release(self.version, self.scrape.releases_shown if self.scrape else ())
        return max(filter(None, (stated, self.log.least_release)), default=None)

    @property
    def server(self) -> Server:
        scrape, model, log = self.scrape, self.model, self.log
        logged: dict[str, Any] = {
            name: printable(value, 200)
            for name in ("method", "drafter", "quantization", "attention_backend", "graph_mode")
            if (value := getattr(log, name))
        }
        return Server(
            model=(scrape and scrape.model) or (model and model.root) or log.model,
            version=self.version,
            weights=model.root if model else log.model,
            k=self.k,
            speculates=self.speculates,
            prefix_caching=self.prefix_caching,
            engines=len(scrape.engines) if scrape else None,
            started=scrape.started if scrape else None,
            kv_cache_dtype=self.cache.dtype or log.kv_cache_dtype,
            **logged,
        )

    @property
    def cache(self) -> CacheConfig:
        return self.scrape.cache if self.scrape else CacheConfig()

    @property
    def engines(self) -> list[str | None]:
        # Older releases ignore the header that pins a request to an engine.
        if not self.scrape or len(self.scrape.engines) == 1 or (self.release or (1,)) < (0, 11, 1):
            return [None]
        return self.scrape.ranks

    @property
    def k(self) -> int | None:
        if self.speculates is False:
            return None
        return (self.scrape and self.scrape.k) or self.log.k

    @property
    def speculates(self) -> bool | None:
        if self.scrape and self.scrape.speculates is not None:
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
    def stated_capacity(self) -> int | None:
        return self.cache.capacity_tokens or self.log.kv_cache_tokens

    @property
    def capacity_tokens(self) -> int | None:
        """Of one engine's KV cache."""
        cache = self.cache
        if stated := self.stated_capacity:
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
    def grids(self) -> dict[str | None, Grid]:
        return {engine: found[-1] for engine in self.engines if (found := self.measured("grid", engine))}

    @property
    def grid(self) -> Grid | None:
        """The coarsest of any engine."""
        return max(self.grids.values(), key=lambda grid: grid.alignment or 0, default=None)

    @property
    def reuses(self) -> list[Reuse | None]:
        return self.measured("reuse", self.engines[0])

    @property
    def rounds(self) -> list[FixedRound]:
        return self.measured("fixed", self.engines[0])

    @property
    def followed_text(self) -> Text | None:
        """A text that this process has been seen to continue."""
        attempts = (self.hint("cold", engine) for engine in self.engines)
        return next((each.followed for each in attempts if each and each.followed), None)

    @property
    def traffic(self) -> tuple[float | None, Counters]:
        """Users' latest, and the seconds that it spans. None is all of the input."""
        if self.users.seconds is None or not self.live:
            return None, self.users.pooled
        spans = (
            (seconds, Counters.total(window.values())) for seconds, window in self.users.windows(self.now)
        )
        return next((span for span in spans if span[1].requests), (RECENT_SECONDS, Counters()))

    @property
    def hit_rate(self) -> float | None:
        """Of users' traffic."""
        if self.prefix_caching is False:
            return None
        if self.scrape:
            return self.scrape.v0.hit_rate if self.scrape.v0 else self.traffic[1].hit_rate
        return self.log.last_hit_rate

    @property
    def accept_length(self) -> float | None:
        """Of users' traffic."""
        logged = self.log.drafting.accept_length if self.log.drafting else None
        if self.scrape:
            return logged or self.scrape.v0.accept_length if self.scrape.v0 else self.traffic[1].accept_length
        return logged
