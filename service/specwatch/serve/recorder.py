"""Keeps what a monitor sees: running totals for the exporter, and everything else in the history."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from specwatch.engine.probes import PROBE_KINDS
from specwatch.history.server_history import Availability, ServerHistory
from specwatch.model.report import Probes, Report
from specwatch.model.result import CheckId, ProbeKind, ProbeRecord, Result
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.traffic import Window
from specwatch_probes.prober import Cost
from specwatch_probes.text import printable

# A minute, at the default pace.
SCRAPES_PER_WINDOW = 12
SHORTEST_WINDOW_SECONDS = 5.0
TRANSCRIBED_PROBES = 4
SNAPSHOT_SECONDS = 3600
# When a scrape is later than this, the machine was suspended or its clock jumped.
LONGEST_PAUSE_SECONDS = 120
# A finding that grows or shrinks by this factor is recorded again.
NEWS_FACTOR = 1.3

log = logging.getLogger("specwatch")


@dataclass(slots=True)
class ProbeTotals:
    runs: int = 0
    failures: int = 0
    cost: Cost = field(default_factory=Cost)
    latest: deque[ProbeRecord] = field(default_factory=lambda: deque(maxlen=TRANSCRIBED_PROBES))


class _Span(NamedTuple):
    began: float
    state: Availability


class Recorder:
    def __init__(
        self,
        history: ServerHistory,
        wall_clock: Callable[[], float],
        current_report: Callable[[], Report],
        grounds: Callable[[CheckId], list[ProbeKind]],
    ) -> None:
        self.history = history
        self.probes: dict[ProbeKind, ProbeTotals] = {kind: ProbeTotals() for kind in PROBE_KINDS}
        self.last_probe_at: float | None = None
        self._wall_clock = wall_clock
        self._current_report, self._grounds = current_report, grounds
        self._saved_users = Counters()
        self._unsaved_users = Counters()
        self._span: _Span | None = None
        self._saved_at = self._scraped_at = self._traffic_at = self._snapshot_at = wall_clock()
        self._recorded: dict[CheckId, Result] = {}

    @property
    def users(self) -> Counters:
        """Since specwatch started."""
        return self._saved_users.plus(self._unsaved_users)

    @property
    def availability(self) -> tuple[float, Availability] | None:
        """Since when vLLM has been up, down or asleep. None before the first scrape."""
        return self._span

    def traffic(self, window: Window) -> None:
        self._traffic_at = self._wall_clock()
        for counters in window.values():
            self._unsaved_users = self._unsaved_users.plus(counters)

    def scraped(self, state: Availability, reason: str | None, scrape_seconds: float) -> None:
        """Called after every attempt to read vLLM, whether or not it answered."""
        now = self._wall_clock()
        if self._span and 0 <= now - self._scraped_at <= scrape_seconds + LONGEST_PAUSE_SECONDS:
            self._scraped_at = now
        if self._span is None or self._span.state != state or self._scraped_at != now:
            self._save_window()
            self._span, self._scraped_at = _Span(now, state), now
            self.history.add_span(now, state, reason)
            self.history.commit()
        elif now - self._saved_at >= max(SCRAPES_PER_WINDOW * scrape_seconds, SHORTEST_WINDOW_SECONDS):
            self._save_window()
            self._save_report(self._current_report(), changed=False)

    def process_ended(self) -> None:
        """The traffic and the probes that follow are another process's."""
        self._save_window()
        for totals in self.probes.values():
            totals.latest.clear()
        self._recorded = {check: each for check, each in self._recorded.items() if not each.is_finding}

    def close(self) -> None:
        self._save_window()

    def _save_window(self) -> None:
        self._saved_at = self._wall_clock()
        if any(self._unsaved_users[:-1]):
            self.history.add_window(self._traffic_at, self._unsaved_users)
            self._saved_users, self._unsaved_users = self.users, Counters()
        if self._span:
            self.history.extend_span(self._span.began, self._scraped_at)
        self.history.commit()

    def probe_ended(self, record: ProbeRecord) -> None:
        now, totals = self._wall_clock(), self.probes[record.kind]
        totals.runs += 1
        totals.failures += record.error is not None
        totals.cost.add(record.cost)
        totals.latest.append(record)
        if record.error is None:
            self.last_probe_at = now
        self.history.add_probe(now, record)
        self.history.commit()

    def recorded(self, result: Result) -> Result:
        """As it was when it last changed, so that its words stay the same from one scrape to the next."""
        earlier = self._recorded.get(result.id)
        return earlier if earlier and earlier.state == result.state else result

    def transcript(self, check_id: CheckId) -> list[str]:
        """The latest requests behind a check's verdict."""
        records = (record for kind in self._grounds(check_id) for record in self.probes[kind].latest)
        return [line for record in records for line in record.lines]

    def verdicts(self, report: Report) -> None:
        """Records the results that differ from the last recorded ones."""
        changed = [each for each in report.checks if _is_news(self._recorded.get(each.id), each)]
        for result in changed:
            earlier, self._recorded[result.id] = self._recorded.get(result.id), result
            transcript = self.transcript(result.id) if result.is_finding else []
            self.history.add_verdict(self._wall_clock(), result, transcript)
            if result.is_finding or (earlier and earlier.is_finding and result.state == "ok"):
                level = logging.WARNING if result.is_finding else logging.INFO
                told = (self.history.server, result.id, result.state, printable(result.summary))
                log.log(level, "%s: %s is %s. %s", *told)
        if changed:
            self._save_report(report, changed=True)

    def _save_report(self, report: Report, *, changed: bool) -> None:
        now = self._wall_clock()
        snapshot = replace(report, created=now, probes=Probes())
        if changed or abs(now - self._snapshot_at) >= SNAPSHOT_SECONDS:
            self._snapshot_at = now
            self.history.add_snapshot(now, snapshot)
        self.history.remember("report", snapshot)
        self.history.commit()


def _is_news(earlier: Result | None, result: Result) -> bool:
    if earlier is None or bool(earlier.waived) != bool(result.waived):
        return True
    smaller, larger = sorted((earlier.severity or 0, result.severity or 0))
    return (earlier.state, earlier.kind) != (result.state, result.kind) or larger > NEWS_FACTOR * smaller
