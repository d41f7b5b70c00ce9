"""The figures, probe time and starts of one server between two moments."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from specwatch.history.server_history import ServerHistory
from specwatch.model.report import PREDICTABLE

USERS_ACCEPT_LENGTH, USERS_HIT_RATE = "users_accept_length", "users_hit_rate"
PROBE_PREFIX = "accept_length:"
PROBE_ACCEPT_LENGTH, HIT_ALIGNMENT = PROBE_PREFIX + PREDICTABLE, "hit_alignment"
MOST_CLOCK_SKEW_SECONDS = 600

# Each figure's formula, and the volume that it rests on.
_USERS_FIGURES = {
    USERS_ACCEPT_LENGTH: ("1 + 1.0 * accepted / drafts", "drafts"),
    USERS_HIT_RATE: ("min(1.0 * cached_tokens / prompt_tokens, 1.0)", "prompt_tokens"),
}

# Time, value and volume. Plain tuples, because a month has a hundred thousand.
Sample = tuple[float, float, float]


class Start(NamedTuple):
    at: float
    model: str | None
    version: str | None
    k: int | None
    # What the process before it ran. The first one that specwatch saw has none, and is no restart.
    before: tuple[str | None, str | None, int | None] | None


@dataclass(frozen=True, slots=True)
class Period:
    # By figure, in order of time. A figure that was never measured is absent.
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    # Each probe's end, seconds in flight, and computed tokens.
    probes: list[tuple[float, float, int]] = field(default_factory=list)
    # From the process that ran when the period began.
    starts: list[Start] = field(default_factory=list)

    @property
    def extent(self) -> tuple[float, float] | None:
        """When the first and the last measurement were made."""
        series: list[Sequence[Sample]] = [*self.samples.values(), self.probes]
        ends = [rows[end][0] for rows in series if rows for end in (0, -1)]
        return (min(ends), max(ends)) if ends else None

    def by_process(self, figure: str) -> Iterator[tuple[int, Sequence[Sample]]]:
        """The samples between one start and the next, with the number of starts before them."""
        samples, first = self.samples.get(figure, []), 0
        ends = [bisect_right(samples, (start.at,)) for start in self.starts]
        for process, end in enumerate([*ends, len(samples)]):
            if end > first:
                yield process, samples[first:end]
            first = end


def pool(samples: Sequence[Sample], seconds: float) -> list[Sample]:
    """One sample for each stretch that has any, timed by its first and weighted by volume."""
    pooled = []
    for _, stretch in groupby(samples, lambda sample: (sample[0] - samples[0][0]) // seconds):
        members = list(stretch)
        volume = sum([member[2] for member in members])
        pooled.append((members[0][0], sum([value * weight for _, value, weight in members]) / volume, volume))
    return pooled


def read_period(history: ServerHistory, since: float, until: float, *, tail_only: bool = False) -> Period:
    """`tail_only` stops at the last row older than `since`: quick, but blind past a clock that fell back."""

    def rows(table: str, columns: str, condition: str) -> list[Any]:
        if tail_only:
            last_older = f"SELECT rowid FROM {table} WHERE server = ?1 AND at < ?2 ORDER BY rowid DESC"
            condition += f" AND rowid > coalesce(({last_older} LIMIT 1), 0)"
        query = (
            f"SELECT at, {columns} FROM {table} WHERE server = ?1 AND at BETWEEN ?2 AND ?3 AND {condition}"
        )
        return sorted(history.database.read(query, history.server, since, until))

    samples: dict[str, list[Sample]] = {}
    for at, name, value in rows("figures", "name, value", "value > 0"):
        samples.setdefault(name, []).append((at, value, 1))
    for name, (formula, volume) in _USERS_FIGURES.items():
        if found := rows("windows", f"{formula}, {volume}", f"{volume} > 0"):
            samples[name] = found
    probes = rows("probes", "seconds, prompt_tokens + output_tokens", "seconds >= 0")
    starts = [start for start in _starts(history) if start.at <= until]
    running = max(sum(start.at <= since for start in starts) - 1, 0)
    return Period(samples, probes, starts[running:])


def _starts(history: ServerHistory) -> list[Start]:
    query = "SELECT at, started, model, version, k FROM starts WHERE server = ? ORDER BY at"
    starts, last_seen, before = [], 0.0, None
    for seen, started, model, version, k in history.database.read(query, history.server):
        # vLLM's own time is better when specwatch was away, but its clock may differ from ours.
        at = started if started and last_seen < started < seen - MOST_CLOCK_SKEW_SECONDS else seen
        starts.append(Start(at, model, version, k, before))
        last_seen, before = seen, (model, version, k)
    return starts
