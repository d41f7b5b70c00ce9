"""The dated measurements of one process. A check sees only those that still hold."""

from collections import deque
from typing import Any, NamedTuple

from specwatch.model.result import ProbeKind

MOST_KEPT = 32

# A kind of probe, and the engine that it went to.
Topic = tuple[ProbeKind, str | None]


class Measurement(NamedTuple):
    at: float
    repeat_at: float
    holds_until: float
    value: Any


class Store:
    def __init__(self) -> None:
        # The newest of each topic, however old: a hint for the next probe, and no proof.
        self.latest: dict[Topic, Measurement] = {}
        # The newest of each topic that a check has been shown. Its result holds as long as they all do.
        self.shown: dict[Topic, Measurement] = {}
        self._series: dict[Topic, deque[Measurement]] = {}

    def add(self, topic: Topic, measurement: Measurement) -> None:
        self._series.setdefault(topic, deque(maxlen=MOST_KEPT)).append(measurement)
        self.latest[topic] = measurement

    def withdraw(self, kind: ProbeKind | None = None, engine: str | None = None) -> None:
        """Ends the hold of one kind's measurements, or of all."""
        for topic in list(self._series):
            if kind is None or (topic[0] == kind and engine in (topic[1], None)):
                del self._series[topic]

    def fresh(self, topic: Topic, now: float) -> list[Measurement]:
        fresh = [each for each in self._series.get(topic, ()) if now < each.holds_until]
        if fresh:
            self.shown[topic] = fresh[-1]
        return fresh
