"""Keeps a probe off once vLLM has really died under it. An ordinary restart can fall on any probe."""

from dataclasses import dataclass, field
from typing import NamedTuple

from specwatch.model.result import ProbeKind
from specwatch_probes.metrics.scrape import Scrape

LASTING_OUTAGE_SECONDS = 60.0


class Flight(NamedTuple):
    """A probe that has not been seen to end well, and enough to know its process again."""

    kind: ProbeKind
    started: float | None
    generated: int = 0

    def outlived_by(self, scrape: Scrape) -> bool:
        return scrape.started == self.started and scrape.counters().generated >= self.generated


@dataclass(slots=True)
class Quarantine:
    kinds: set[ProbeKind] = field(default_factory=set)
    # A version, a model and its settings. The sets are of this build.
    build: str | None = None
    passed: set[ProbeKind] = field(default_factory=set)
    died_once: set[ProbeKind] = field(default_factory=set)
    flight: Flight | None = None

    def meet(self, build: str) -> None:
        if self.build not in (None, build):
            self.kinds, self.passed, self.died_once = set(), set(), set()
        self.build = build

    def sent(self, kind: ProbeKind, scrape: Scrape) -> None:
        self.flight = Flight(kind, scrape.started, scrape.counters().generated)

    def survived(self, *, answered: bool) -> None:
        if self.flight and answered:
            self.passed.add(self.flight.kind)
            self.died_once.discard(self.flight.kind)
        self.flight = None

    def died(self) -> None:
        assert self.flight
        kind, self.flight = self.flight.kind, None
        if kind in self.died_once or kind not in self.passed:
            self.kinds.add(kind)
        self.died_once.add(kind)
