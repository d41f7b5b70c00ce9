"""A figure of one process over time, in cells that each hold enough traffic to mean something."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import exp, log
from typing import NamedTuple

from specwatch_probes.prometheus.processes import Process

ENOUGH_REQUESTS = 20
# Traffic that is thinner than one cell in this time cannot be held against its peers'.
LONGEST_CELL_SECONDS = 6 * 3600


class Figure(NamedTuple):
    """`offset` + `part` / `whole`, which is never 0, so that its logarithm exists."""

    part: str
    whole: str
    offset: float
    # Of `offset`, what is not the figure's own.
    padding: float
    # So much of `whole` fills a cell where requests are not counted, or are few and long.
    enough: int
    # A new process starts cold, and its first seconds do not count.
    warm_up: int

    def of(self, logarithm: float) -> float:
        return max(exp(logarithm) - self.padding, 0.0)


ACCEPT_LENGTH = Figure("accepted", "drafts", 1.0, 0.0, enough=2000, warm_up=0)
HIT_RATE = Figure("cached_tokens", "prompt_tokens", 0.05, 0.05, enough=1_000_000, warm_up=900)


def _floats() -> "array[float]":
    return array("d")


@dataclass(slots=True, eq=False)
class Track:
    """Each array has one entry for each cell. Figures are logarithms."""

    process: Process
    # The same pod's process before this one.
    predecessor: "Track | None" = None
    firsts: "array[int]" = field(default_factory=lambda: array("q"))
    lasts: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=_floats)
    # Above the peers of the same time, as they are and with the rollouts' effects taken out. NaN if alone.
    plain: "array[float]" = field(default_factory=_floats)
    standing: "array[float]" = field(default_factory=_floats)
    # What the rollouts up to its own have done to the figure.
    level: float = 0.0

    def cells(self, first: int, last: int) -> slice:
        return slice(bisect_left(self.lasts, first), bisect_right(self.firsts, last))


def track_of(process: Process, figure: Figure, step: int) -> Track:
    track, gains = Track(process), process.gains
    if figure.whole not in gains:
        return track
    warm = ((process.started or 0) + figure.warm_up) / step
    requests = gains.get("requests") or [0.0] * len(process.steps)
    first, part, whole, count = 0, 0.0, 0.0, 0.0
    for at, more_part, more_whole, more_requests in zip(
        process.steps, gains[figure.part], gains[figure.whole], requests, strict=True
    ):
        if not more_whole or at < warm:
            continue
        if not whole or (at - first) * step > LONGEST_CELL_SECONDS:
            first, part, whole, count = at, 0.0, 0.0, 0.0
        part, whole, count = part + more_part, whole + more_whole, count + more_requests
        if count >= ENOUGH_REQUESTS or whole >= figure.enough:
            track.firsts.append(first)
            track.lasts.append(at)
            track.values.append(log(figure.offset + part / whole))
            whole = 0.0
    return track


def middle(values: Iterable[float]) -> float | None:
    """The median of those that are not NaN."""
    known = sorted([value for value in values if value == value])
    return (known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2 if known else None


def lowest_stretch(values: Sequence[float], line: float) -> slice:
    """The run of values whose shortfall below the line adds up to the most."""
    best, most, start, total = slice(0, 0), 0.0, 0, 0.0
    for index, value in enumerate(values):
        if value != value:
            continue
        if total <= 0:
            start, total = index, 0.0
        total += line - value
        if total > most:
            best, most = slice(start, index + 1), total
    return best
