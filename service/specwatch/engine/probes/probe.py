"""What a row of the table of probes holds."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from specwatch.checks.evidence import Evidence
from specwatch.model.result import Need
from specwatch.model.settings import ServerSettings
from specwatch_probes.prober import Prober


class Job(NamedTuple):
    """A probe reads these, and changes none."""

    prober: Prober
    need: Need
    evidence: Evidence
    settings: ServerSettings


class Reading(NamedTuple):
    # For the store.
    value: Any
    # For the history's charts.
    figures: Mapping[str, float] = {}
    # It neither clears nor confirms what came before, so it never replaces that.
    adds_nothing: bool = False


class Probe(NamedTuple):
    run: Callable[[Job], Awaitable[Reading]]
    title: str
    # The shortest time between repeats. A result holds for a few such intervals.
    every: float
    # Its part of the routine budget: on a slow server the interval grows until it fits. 0 is never routine.
    weight: float = 0.0
    # Why it would harm this server, or mislead about it.
    guard: Callable[[Evidence], str | None] = lambda _: None
    # Whether `serve` should send it at its time. By default, once a check has asked for it.
    is_wanted: Callable[[Evidence], bool] | None = None
    # Its result shows that the server answers at all. Part of the budget is kept for it.
    vital: bool = False
    # A repeat is one more round of the same measurement, and waits a little after the last.
    in_rounds: bool = False
