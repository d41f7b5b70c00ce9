"""Makes up a fleet's history, as the series that Prometheus would have scraped."""

import time
from dataclasses import dataclass, field
from math import inf

import numpy as np

HOUR, DAY = 3600, 86_400


@dataclass
class Life:
    """One vLLM process. Times are seconds from the start of the history."""

    instance: str
    start: float = -DAY
    end: float = inf
    k: int = 4
    alignment: int = 1536
    caching: bool = True
    # Requests, as a share of what its peers get.
    load: float = 1.0
    # (from, until, factor) on accept length, hit rate and prompt length.
    accept: list = field(default_factory=list)
    hit: list = field(default_factory=list)
    prompt: list = field(default_factory=list)
    # Every request hits just this much.
    one_prefix: int = 0
    preempted_from: float = inf
    labels: dict = field(default_factory=dict)


@dataclass
class History:
    seconds: float
    pods: int = 40
    interval: int = 300
    seed: int = 0
    # Requests of each pod in a minute.
    rate: float = 12
    # Standard deviations: of a pod's own offset, its wander over hours, each scrape, and shifts of traffic.
    offset: float = 0.015
    wander: float = 0.01
    jitter: float = 0.02
    shifts: float = 0.12
    job: str = "vllm"
    # Times with no scrapes, and (from, until, factor) on every pod's accept length and hit rate.
    gaps: list = field(default_factory=list)
    accept: list = field(default_factory=list)
    hit: list = field(default_factory=list)
    start_times: bool = True
    prefix: str = "vllm:"

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.began = (time.time() - self.seconds) // self.interval * self.interval
        self.lives = [Life(self._address(number)) for number in range(self.pods)]

    def _address(self, number):
        return f"{self.job}-{number}.example:8000"

    def running(self, at):
        return [life for life in self.lives if life.start <= at < life.end]

    def replace(self, old, at, *, same_name=False, **changes):
        old.end = at
        name = old.instance if same_name else self._address(len(self.lives))
        self.lives.append(Life(name, at + 90, **({"k": old.k, "load": old.load} | changes)))
        return self.lives[-1]

    def roll(self, at, seconds, pods=None, **changes):
        olds = self.running(at)[:pods]
        return [self.replace(old, at + seconds * n / len(olds), **changes) for n, old in enumerate(olds)]

    def series(self):
        """Each series as its name, labels, Unix times and values."""
        times = np.arange(0, self.seconds + 1, self.interval)
        steps = self.random.normal(0, self.shifts, 1 + int(self.seconds // (DAY / 2)))
        edges = np.sort(self.random.uniform(0, self.seconds, len(steps) - 1))
        daily = np.sin(2 * np.pi * times / DAY)
        mix = np.clip(steps, -0.25, 0.25)[np.searchsorted(edges, times)] + self.shifts / 2 * daily
        scraped = _factor([(*gap, 0) for gap in self.gaps], times) > 0
        for life in self.lives:
            alive = (times >= life.start) & (times < life.end)
            if not (seen := scraped[alive]).any():
                continue
            target = {"job": self.job, "instance": life.instance, **life.labels}
            at = (times[alive] + self.began)[seen]
            for name, labels, gains in self._gains(life, times[alive], mix[alive], daily[alive]):
                labels = {**target, "model_name": "m", "engine": "0", **labels}
                yield f"{self.prefix}{name}_total", labels, at, np.cumsum(gains)[seen]
            config = {"block_size": "1536", "enable_prefix_caching": str(life.caching), "engine": "0"}
            yield f"{self.prefix}cache_config_info", target | config, at, np.ones(len(at))
            if self.start_times:
                yield "process_start_time_seconds", target, at, np.full(len(at), self.began + life.start)

    def _gains(self, life, times, mix, daily):
        random, count = self.random, len(times)
        minutes = np.minimum(times - life.start, self.interval) / 60
        requests = random.poisson(self.rate * life.load * minutes * (1 + 0.6 * daily))
        luck = 1 / np.sqrt(np.maximum(requests, 1))
        knots = np.arange(times[0], times[-1] + 6 * HOUR, 3 * HOUR)

        def own():
            wander = np.interp(times, knots, random.normal(0, self.wander, len(knots)))
            return random.normal(0, self.offset) + wander + self.jitter * random.standard_t(4, count) / 1.4

        generated = requests * 300
        yield "request_success", {"finished_reason": "stop"}, requests
        yield "generation_tokens", {}, generated
        yield "num_preemptions", {}, requests // 5 * (times >= life.preempted_from)
        if life.k:
            length = (1 + 0.45 * life.k) * np.exp(mix + own() + random.normal(0, 0.2, count) * luck)
            length = np.clip(length * _factor(life.accept + self.accept, times), 1.02, life.k + 1)
            drafts = np.round((generated - requests) / length)
            accepted = np.round(drafts * (length - 1))
            yield "spec_decode_num_drafts", {}, drafts
            yield "spec_decode_num_draft_tokens", {}, drafts * life.k
            yield "spec_decode_num_accepted_tokens", {}, accepted
            for position in range(life.k):
                yield (
                    "spec_decode_num_accepted_tokens_per_pos",
                    {"position": str(position)},
                    accepted // life.k,
                )
        queries = np.round(requests * 40_000 * _factor(life.prompt, times)) * life.caching
        warmth = 1 - np.exp(-(times - life.start) / 900)
        rate = 0.6 * warmth * np.exp(mix + 3 * own() + random.normal(0, 0.5, count) * luck)
        shared = np.minimum(rate * _factor(life.hit + self.hit, times), 0.98) * queries
        hits = np.maximum(shared - requests * life.alignment / 2, 0) // life.alignment * life.alignment
        yield "prefix_cache_queries", {}, queries
        yield "prefix_cache_hits", {}, requests * life.one_prefix if life.one_prefix else hits


def _factor(spans, times):
    factor = np.ones(len(times))
    for start, end, value in spans:
        factor[(times > start) & (times <= end)] *= value
    return factor
