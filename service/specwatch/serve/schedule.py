"""When each measurement is repeated, on a server that gives no cause for concern."""

import math
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.conditions import CONDITIONS
from specwatch.engine.budget import Budget
from specwatch.model.result import Need, ProbeKind


class Routine(NamedTuple):
    shortest_interval: float
    # Its part of the routine budget. On a slow server the interval grows until the probe fits in that.
    weight: float


ROUTINES: dict[ProbeKind, Routine] = {
    "cold": Routine(300, 0.14),
    "fixed": Routine(900, 0.56),
    "sampled": Routine(1800, 0.03),
    "batched": Routine(3600, 0.03),
    "warm": Routine(3600, 0.04),
    "long-lived": Routine(1800, 0.02),
    "keep-cached": Routine(30, 0.07),
    "grid": Routine(1800, 0.04),
    "reuse": Routine(7200, 0.03),
    "long-context": Routine(21_600, 0.04),
}
JITTER = 0.2
# The long-lived prompt is sent again well before users have turned the cache over.
FILLS_BETWEEN_SENDS = 0.3
RETRY_SECONDS = 120.0

_Topic = tuple[ProbeKind, str | None]


class Schedule:
    def __init__(self, random: Random) -> None:
        self._random = random
        # When each was last tried, and the factor on its next interval.
        self._last: dict[_Topic, tuple[float, float]] = {}
        self._retry_at: dict[_Topic, float] = {}

    def ran(self, kind: ProbeKind, engine: str | None, now: float) -> None:
        self._last[kind, engine] = (now, 1 + self._random.random() * JITTER)

    def paced(self, at: float, need: Need, gap_seconds: float) -> tuple[float, Need]:
        """Rounds of fixed prompts are kept short and apart."""
        if need.probe != "fixed":
            return at, need
        last = max((ran for (kind, _), (ran, _) in self._last.items() if kind == "fixed"), default=-math.inf)
        return max(at, last + gap_seconds), replace(need, may_batch=True)

    def postpone(self, need: Need, now: float) -> None:
        self._retry_at[need.probe, need.engine] = now + RETRY_SECONDS

    def is_postponed(self, need: Need, now: float) -> bool:
        return now < self._retry_at.get((need.probe, need.engine), now)

    def seconds_since(self, need: Need, now: float) -> float:
        return now - self._last.get((need.probe, need.engine), (now, 1))[0]

    def next(self, evidence: Evidence, budget: Budget) -> tuple[float, Need] | None:
        """The repeat that is due first, and when."""
        due = []
        for need in repeatable_probes(evidence):
            topic, routine = (need.probe, need.engine), ROUTINES[need.probe]
            engines = len(evidence.engines) if need.probe in ("cold", "grid") else 1
            affordable = (
                budget.usual_seconds(need.probe) * engines / (budget.limits.routine_share * routine.weight)
            )
            last, factor = self._last.setdefault(topic, (evidence.now, 1.0))
            at = last + max(routine.shortest_interval, affordable) * factor
            due.append((max(at, self._retry_at.get(topic, at)), need))
        return min(due, key=lambda each: each[0], default=None)


def repeatable_probes(evidence: Evidence) -> list[Need]:
    return [need for need in _measured(evidence) if not evidence.refusal(need.probe)]


def _measured(evidence: Evidence) -> Iterator[Need]:
    text, first = evidence.followed_text, evidence.engines[0]
    for engine in evidence.engines:
        if attempts := evidence.attempts.get(("cold", engine)):
            yield Need("cold", engine, text or attempts[0].text, afresh=True)
        if engine in evidence.grids:
            yield Need("grid", engine, afresh=True)
    hits = first in evidence.grids and evidence.grids[first].alignment
    for condition in CONDITIONS if text else ():
        if (condition, first) in evidence.attempts and (hits or condition != "warm"):
            yield Need(condition, first, text, afresh=True)
    if (kept := evidence.long_lived) and not evidence.refusal("long-lived"):
        yield Need("long-lived", first, kept.prompt.text, afresh=True)
        if FILLS_BETWEEN_SENDS < evidence.cache_fills - kept.fills_when_sent < 1:
            yield Need("keep-cached", first)
    if evidence.reuses and hits:
        yield Need("reuse", first, afresh=True)
    if evidence.rounds:
        yield Need("fixed", first)
