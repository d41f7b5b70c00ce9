"""The `/metrics` page, with the names and labels of the profile's version."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest

from specwatch.simulator.cache_labels import cache_labels
from specwatch.simulator.counters import Counters, EngineReading
from specwatch.simulator.server import Simulator

_SECONDS = (
    0.001,
    0.005,
    0.01,
    0.02,
    0.04,
    0.08,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    20.0,
    40.0,
    160.0,
    640.0,
)
_TOKENS = tuple(float(digit * 10**power) for power in range(6) for digit in (1, 2, 5))
_V0_LOG_SECONDS = 5


class _Histogram:
    """Engines keep only sums and counts, so what is new since the last page goes in its mean's bucket."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds, self._counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def buckets(self, count: int, total: float) -> list[tuple[str, float]]:
        if new := count - sum(self._counts):
            self._counts[bisect_left(self._bounds, (total - self.total) / new)] += new
            self.total = total
        return list(zip([*map(str, self._bounds), "+Inf"], accumulate(self._counts), strict=True))


class MetricsPage:
    """Serves one start of the server."""

    def __init__(self, simulator: Simulator) -> None:
        self.start = simulator.starts
        self._simulator = simulator
        self._histograms: dict[tuple[str, int], _Histogram] = {}
        self._families: dict[str, Metric] = {}
        self._engine = 0
        self._labels: dict[str, str] = {}
        self._v0_intervals = 0
        self._v0_sums: defaultdict[str, int] = defaultdict(int)

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        profile, readings = self._simulator.profile, self._simulator.read()
        if not (profile.v0 or profile.rust_frontend):
            started = self._simulator.process_start_time
            yield GaugeMetricFamily("process_start_time_seconds", "Start of the process, Unix time.", started)
        self._families = {}
        for engine, reading in enumerate(readings if profile.log_stats else ()):
            self._engine = profile.first_rank + engine
            self._labels = {"model_name": profile.model}
            labels = cache_labels(profile, self._engine)
            if profile.v0:
                labels.pop("engine", None)
            elif self._since(0, 8, 5):
                self._labels["engine"] = str(self._engine)
            info = self._family("gauge", "cache_config_info", "The engine's CacheConfig.")
            info.add_sample(info.name, labels, 1)
            # V0 creates a series at its first use.
            if profile.old_engine and not (reading.counters.first_tokens or reading.running):
                continue
            self._load(reading)
            self._requests(reading.counters)
            if profile.v0:
                self._v0(reading.counters)
            else:
                self._speculation(reading.counters)
                self._cache(reading.counters)
        yield from self._families.values()

    def _load(self, reading: EngineReading) -> None:
        self._gauge("num_requests_running", "Requests in the running batch.", reading.running)
        self._gauge("num_requests_waiting", "Requests that wait to be scheduled.", reading.waiting)
        if self._since(0, 9, 2) and not self._simulator.profile.v0:
            self._gauge("kv_cache_usage_perc", "KV cache in use, from 0 to 1.", reading.kv_usage)
        if not self._since(0, 11):
            self._gauge("gpu_cache_usage_perc", "KV cache in use, from 0 to 1.", reading.kv_usage)
        if self._since(0, 11, 1):
            asleep = self._simulator.asleep
            for state, value in (
                ("awake", not asleep),
                ("weights_offloaded", asleep),
                ("discard_all", False),
            ):
                self._gauge("engine_sleep_state", "Whether the engine sleeps.", value, sleep_state=state)

    def _requests(self, counters: Counters) -> None:
        self._counter("num_preemptions", "Requests preempted.", 0)
        self._counter("prompt_tokens", "Prompt tokens processed.", counters.prompt_tokens)
        self._counter("generation_tokens", "Tokens generated.", counters.generation_tokens)
        endings = {"stop": counters.finished_by_stop, "length": counters.finished_by_length, "abort": 0}
        for reason, count in endings.items():
            self._counter("request_success", "Requests finished.", count, finished_reason=reason)
        finished = sum(endings.values())
        first, decode, queue = counters.first_token_seconds, counters.decode_seconds, counters.queue_seconds
        self._histogram("time_to_first_token_seconds", counters.first_tokens, first)
        self._histogram("e2e_request_latency_seconds", finished, first + decode)
        self._histogram("request_prompt_tokens", finished, counters.prompt_tokens)
        if self._since(0, 10, 2):
            self._histogram("inter_token_latency_seconds", counters.decode_steps, decode)
        if not self._since(0, 12):
            self._histogram("time_per_output_token_seconds", counters.decode_steps, decode)
        if self._since(0, 6, 4):
            self._histogram("request_queue_time_seconds", finished, queue)
            self._histogram("request_prefill_time_seconds", finished, first - queue)
            self._histogram("request_decode_time_seconds", finished, decode)
        if self._since(0, 13):
            computed = counters.prompt_tokens - counters.cached_prompt_tokens
            self._histogram("request_prefill_kv_computed_tokens", finished, computed)

    def _speculation(self, counters: Counters) -> None:
        profile = self._simulator.profile
        if not ((profile.method or profile.rust_frontend) and self._since(0, 8, 5)):
            return
        drafts, drafted = counters.drafts, counters.draft_tokens
        if profile.adaptive_verification:
            drafts = max(drafts, counters.decode_steps)
            drafted = drafts * profile.k
        self._counter("spec_decode_num_drafts", "Drafts made.", drafts)
        self._counter("spec_decode_num_draft_tokens", "Tokens drafted.", drafted)
        self._counter("spec_decode_num_accepted_tokens", "Draft tokens accepted.", counters.accepted_tokens)
        # The Rust frontend learns of the positions from the first draft.
        known = counters.accepted_per_position if drafts or not profile.rust_frontend else ()
        for position, count in enumerate(known):
            name = "spec_decode_num_accepted_tokens_per_pos"
            self._counter(name, "Draft tokens accepted, by position.", count, position=str(position))
        if self._since(0, 35):
            self._counter("spec_decode_num_verified_tokens", "Draft tokens verified.", counters.draft_tokens)
            if known:
                # Engines do not count the later positions.
                name = "spec_decode_num_verified_tokens_per_pos"
                self._counter(name, "Draft tokens verified, by position.", counters.drafts, position="0")

    def _cache(self, counters: Counters) -> None:
        profile, cached = self._simulator.profile, counters.cached_prompt_tokens
        unit = 1 if self._since(0, 9) else profile.groups[0].block
        for prefix, present in (("", self._since(0, 9, 2)), ("gpu_", not self._since(0, 11))):
            if present:
                self._counter(f"{prefix}prefix_cache_queries", "Looked up.", counters.cache_queries // unit)
                self._counter(f"{prefix}prefix_cache_hits", "Found cached.", counters.cache_hits // unit)
        computed = counters.prompt_tokens - cached
        if self._since(0, 11, 1):
            asked = computed if profile.kv_connector else 0
            self._counter("external_prefix_cache_queries", "Tokens asked of a KV connector.", asked)
            self._counter("external_prefix_cache_hits", "Tokens that a KV connector had.", 0)
            if profile.kv_connector == "NixlConnector":
                self._counter("nixl_num_failed_transfers", "NIXL transfers that failed.", 0)
                self._histogram("nixl_xfer_time_seconds", 0, 0.0)
        if self._since(0, 16):
            self._counter("prompt_tokens_cached", "Prompt tokens that were not computed.", cached)
            sources = {"local_compute": computed, "local_cache_hit": cached, "external_kv_transfer": 0}
            for source, count in sources.items():
                self._counter("prompt_tokens_by_source", "Prompt tokens, by source.", count, source=source)

    def _v0(self, counters: Counters) -> None:
        profile = self._simulator.profile
        hit_rate = counters.cache_hits / max(1, counters.cache_queries) if profile.prefix_caching else -1
        if not self._since(0, 9):
            self._gauge("gpu_prefix_cache_hit_rate", "Hit rate since the start.", hit_rate)
        if profile.method is None or not counters.drafts:
            return
        accepted, drafted = counters.accepted_tokens, counters.draft_tokens
        emitted = accepted + counters.drafts
        self._gauge("spec_decode_draft_acceptance_rate", "Acceptance since the start.", accepted / drafted)
        efficiency = emitted / (drafted + counters.drafts)
        self._gauge("spec_decode_efficiency", "Tokens emitted, of the most possible.", efficiency)
        # V0's own bug: every logging interval adds the lifetime totals again.
        intervals = int(self._simulator.uptime() // _V0_LOG_SECONDS)
        for name, total in (("accepted", accepted), ("draft", drafted), ("emitted", emitted)):
            self._v0_sums[name] += total * (intervals - self._v0_intervals)
            self._counter(f"spec_decode_num_{name}_tokens", f"Tokens: {name}.", self._v0_sums[name])
        self._v0_intervals = intervals

    def _since(self, *release: int) -> bool:
        return self._simulator.profile.release >= release

    def _family(self, kind: str, name: str, meaning: str) -> Metric:
        if name not in self._families:
            self._families[name] = Metric(f"vllm:{name}", meaning, kind)
        return self._families[name]

    def _gauge(self, name: str, meaning: str, value: float, **labels: str) -> None:
        family = self._family("gauge", name, meaning)
        family.add_sample(family.name, self._labels | labels, value)

    def _counter(self, name: str, meaning: str, value: float, **labels: str) -> None:
        family = self._family("counter", name, meaning)
        family.add_sample(f"{family.name}_total", self._labels | labels, value)
        self._created(family, self._labels | labels)

    def _histogram(self, name: str, count: int, total: float) -> None:
        family = self._family("histogram", name, f"Histogram of {name.replace('_', ' ')}.")
        bounds = _SECONDS if name.endswith("_seconds") else _TOKENS
        histogram = self._histograms.setdefault((name, self._engine), _Histogram(bounds))
        for bound, below in histogram.buckets(count, total):
            family.add_sample(f"{family.name}_bucket", self._labels | {"le": bound}, below)
        family.add_sample(f"{family.name}_count", self._labels, count)
        family.add_sample(f"{family.name}_sum", self._labels, histogram.total)
        self._created(family, self._labels)

    def _created(self, family: Metric, labels: dict[str, str]) -> None:
        # V0 runs Prometheus in multiprocess mode, which has neither these nor the process's start.
        if not (self._simulator.profile.v0 or self._simulator.profile.rust_frontend):
            family.add_sample(f"{family.name}_created", labels, self._simulator.process_start_time)
