"""Turns a run of scrapes into windows of users' traffic."""

from collections import deque
from collections.abc import Callable
from math import gcd

from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.scrape import Scrape

# What each engine's counters gained.
Window = dict[str, Counters]
# Takes a probe's share out of what one engine gained.
Subtraction = Callable[[str, Counters], Counters]


class TrafficMeter:
    def __init__(self) -> None:
        self.last: Scrape | None = None
        self.restarts = 0
        # Every hit is a multiple of the grid, so this is one too. 0 until there has been a hit.
        self._hit_gcds: dict[str, int] = {}
        # Start times that have been replaced. One that comes back is another process behind the same URL.
        self._former_starts: deque[float] = deque(maxlen=64)
        self.saw_replicas = False

    def gcd_of_hits(self, engine: str | None = None) -> int:
        return self._hit_gcds.get(engine, 0) if engine else gcd(*self._hit_gcds.values())

    def observe(self, scrape: Scrape, less_probe: Subtraction | None = None) -> Window:
        """What users did since the last scrape; nothing for the first."""
        last, self.last = self.last, scrape
        gained = None if last is None else self._gain(last, scrape)
        if gained is None:
            totals = scrape.totals
            self._hit_gcds = {rank: counters.hits for rank, counters in totals.items()}
            if last is None:
                return {}
            self.restarts += 1
            self.saw_replicas = scrape.started != last.started and scrape.started in self._former_starts
            if last.started is not None:
                self._former_starts.append(last.started)
            return {} if less_probe or self.saw_replicas else totals
        for rank, counters in gained.items():
            self._hit_gcds[rank] = gcd(self._hit_gcds.get(rank, 0), counters.hits)
        if less_probe:
            return {rank: less_probe(rank, counters) for rank, counters in gained.items()}
        return gained

    @staticmethod
    def _gain(last: Scrape, scrape: Scrape) -> Window | None:
        """None after a restart."""
        moved = scrape.started != last.started and None not in (scrape.started, last.started)
        if (
            moved
            or last.model not in (None, scrape.model)
            or not scrape.engines.keys() >= last.engines.keys()
        ):
            return None
        gained = {
            rank: engine.counters.minus(last.engines[rank].counters)
            for rank, engine in scrape.engines.items()
            if rank in last.engines
        }
        return None if any(counters.fell for counters in gained.values()) else gained
