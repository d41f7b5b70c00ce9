"""The figures, probe time, starts and outages of one server between two moments."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import inf, prod
from typing import Any, NamedTuple

from specwatch.history.figures import (
    FIXED_ACCEPT_LENGTH,
    HIT_ALIGNMENT,
    PROBE_ACCEPT_LENGTH,
    USERS_ACCEPT_LENGTH,
    USERS_HIT_RATE,
    fixed_prompt,
)
from specwatch.history.outages import Watch, read_watch
from specwatch.history.server_history import ServerHistory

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
    watch: Watch = field(default_factory=Watch)

    @property
    def extent(self) -> tuple[float, float] | None:
        """The first and the last moment of which anything is known."""
        series: list[Sequence[Sample]] = [*self.samples.values(), self.probes]
        ends = [rows[end][0] for rows in series if rows for end in (0, -1)] + [*(self.watch.extent or ())]
        return (min(ends), max(ends)) if ends else None

    def start_before(self, at: float) -> Start | None:
        running = bisect_right(self.starts, at, key=lambda start: start.at)
        return self.starts[running - 1] if running else None

    def by_process(self, figure: str) -> Iterator[Sequence[Sample]]:
        return (samples for _, samples in self._split(figure, [start.at for start in self.starts]))

    def unbroken(self, figure: str) -> Iterator[tuple[float, Sequence[Sample]]]:
        """The samples between one restart or outage and the next, with the time of that next one."""
        breaks = [*(start.at for start in self.starts), *(each.began + 1e-3 for each in self.watch.outages)]
        return self._split(figure, sorted(breaks))

    def _split(self, figure: str, times: Sequence[float]) -> Iterator[tuple[float, Sequence[Sample]]]:
        samples, first = self.samples.get(figure, []), 0
        for at in [*times, inf]:
            end = bisect_left(samples, (at,))
            if end > first:
                yield at, samples[first:end]
            first = end


def stretches(samples: Sequence[Sample], seconds: float) -> list[list[Sample]]:
    by_stretch = groupby(samples, lambda sample: (sample[0] - samples[0][0]) // seconds)
    return [list(stretch) for _, stretch in by_stretch]


def pooled(samples: Sequence[Sample]) -> Sample:
    """Timed by the first, and weighted by volume."""
    volume = sum([sample[2] for sample in samples])
    return samples[0][0], sum([value * weight for _, value, weight in samples]) / volume, volume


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
    if rounds := _rounds(samples):
        samples[FIXED_ACCEPT_LENGTH] = rounds
    for name, (formula, volume) in _USERS_FIGURES.items():
        if found := rows("windows", f"{formula}, {volume}", f"{volume} > 0"):
            samples[name] = found
    probes = rows("probes", "seconds, prompt_tokens + output_tokens", "seconds >= 0")
    starts = [start for start in _starts(history) if start.at <= until]
    running = max(sum(start.at <= since for start in starts) - 1, 0)
    period = Period(samples, probes, starts[running:], read_watch(history, since, until))
    if engines := dict(rows("probes", "engine", "engine IS NOT NULL")):
        for name in samples.keys() & {PROBE_ACCEPT_LENGTH, HIT_ALIGNMENT}:
            samples[name] = list(_of_worst_engine(period, name, engines))
    return period


def _rounds(samples: Mapping[str, Sequence[Sample]]) -> list[Sample]:
    """Each round's geometric mean. A prompt that came or went is left out, as it would make a step."""
    of_prompts = [each for name, each in samples.items() if fixed_prompt(name)]
    most = max(map(len, of_prompts), default=0)
    usual = [each for each in of_prompts if len(each) >= 0.9 * most]
    by_round = defaultdict(list)
    for each in usual:
        for at, length, _ in each:
            by_round[at].append(length)
    whole = ((at, lengths) for at, lengths in by_round.items() if len(lengths) == len(usual))
    return sorted((at, prod(lengths) ** (1 / len(lengths)), 1) for at, lengths in whole)


def _of_worst_engine(period: Period, figure: str, engines: Mapping[float, str]) -> Iterator[Sample]:
    """Engines are probed in turn, and the checks go by the worst."""
    worst = max if figure == HIT_ALIGNMENT else min
    for samples in period.by_process(figure):
        latest = {}
        for at, value, volume in samples:
            latest[engines.get(at)] = value
            yield at, worst(latest.values()), volume


def _starts(history: ServerHistory) -> list[Start]:
    query = "SELECT at, started, model, version, k FROM starts WHERE server = ? ORDER BY at"
    starts, last_seen, before = [], 0.0, None
    for seen, started, model, version, k in history.database.read(query, history.server):
        # vLLM's own time is better when specwatch was away, but its clock may differ from ours.
        at = started if started and last_seen < started < seen - MOST_CLOCK_SKEW_SECONDS else seen
        starts.append(Start(at, model, version, k, before))
        last_seen, before = seen, (model, version, k)
    return starts
