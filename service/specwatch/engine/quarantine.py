"""Keeps a probe off once vLLM has really died under it. An ordinary restart can fall on any probe."""

from dataclasses import dataclass, field
from typing import NamedTuple

from specwatch.model.result import ProbeKind
from specwatch_probes.metrics.scrape import Scrape

LASTING_OUTAGE_SECONDS = 60.0
BUILDS_KEPT = 8

# By build, the sets that `Quarantine` has, in its order.
Builds = dict[str, tuple[set[ProbeKind], set[ProbeKind], set[ProbeKind], set[ProbeKind]]]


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
    # A server has just gone down under these, and it is not yet known what that means.
    in_doubt: set[ProbeKind] = field(default_factory=set)
    flight: Flight | None = None
    # The pods of a deployment share these, or a probe that kills one would go on to kill them all.
    builds: Builds = field(default_factory=dict)

    def meet(self, build: str) -> None:
        own = (self.kinds, self.passed, self.died_once)
        shared = self.builds[build] = self.builds.pop(build, (set(), set(), set(), set()))
        for known, more in zip(shared, own if self.build in (None, build) else (), strict=False):
            known.update(more)
        self.build, (self.kinds, self.passed, self.died_once, self.in_doubt) = build, shared
        for oldest in list(self.builds)[:-BUILDS_KEPT]:
            del self.builds[oldest]

    def sent(self, kind: ProbeKind, scrape: Scrape) -> None:
        self.flight = Flight(kind, scrape.started, scrape.counters().generated)

    def survived(self, *, answered: bool) -> None:
        if self.flight:
            self.in_doubt.discard(self.flight.kind)
        if self.flight and answered:
            self.passed.add(self.flight.kind)
            self.died_once.discard(self.flight.kind)
        self.flight = None

    def died(self) -> None:
        assert self.flight
        kind, self.flight = self.flight.kind, None
        self.in_doubt.discard(kind)
        if kind in self.died_once or kind not in self.passed:
            self.kinds.add(kind)
        self.died_once.add(kind)
