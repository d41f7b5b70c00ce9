"""Keeps what a monitor sees: running totals for the exporter, and everything else in the history."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from specwatch.checks.registry import CHECKS
from specwatch.engine.journal import ProbeRecord
from specwatch.history.server_history import ServerHistory
from specwatch.model.report import Report
from specwatch.model.result import PROBE_KINDS, CheckId, ProbeKind
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.traffic import Window
from specwatch_probes.prober import Cost
from specwatch_probes.text import printable

# A minute, at the default pace.
SCRAPES_PER_WINDOW = 12
SHORTEST_WINDOW_SECONDS = 5.0
TRANSCRIBED_PROBES = 4

log = logging.getLogger("specwatch")


@dataclass(slots=True)
class ProbeTotals:
    runs: int = 0
    failures: int = 0
    cost: Cost = field(default_factory=Cost)
    latest: deque[ProbeRecord] = field(default_factory=lambda: deque(maxlen=TRANSCRIBED_PROBES))


class Recorder:
    def __init__(self, history: ServerHistory, wall_clock: Callable[[], float]) -> None:
        self.history = history
        self.probes: dict[ProbeKind, ProbeTotals] = {kind: ProbeTotals() for kind in PROBE_KINDS}
        self.last_probe_at: float | None = None
        self._wall_clock = wall_clock
        self._saved_users = Counters()
        self._unsaved_users = Counters()
        self._saved_at = wall_clock()
        self._verdicts: dict[CheckId, tuple[str, str | None, bool]] = {}

    @property
    def users(self) -> Counters:
        """Since specwatch started."""
        return self._saved_users.plus(self._unsaved_users)

    def traffic(self, window: Window, scrape_seconds: float) -> None:
        for counters in window.values():
            self._unsaved_users = self._unsaved_users.plus(counters)
        if abs(self._wall_clock() - self._saved_at) >= max(
            SCRAPES_PER_WINDOW * scrape_seconds, SHORTEST_WINDOW_SECONDS
        ):
            self.save_window()

    def save_window(self) -> None:
        self._saved_at = self._wall_clock()
        if any(self._unsaved_users[:-1]):
            self.history.add_window(self._saved_at, self._unsaved_users)
            self._saved_users, self._unsaved_users = self.users, Counters()
        self.history.commit()

    def probe_began(self, kind: ProbeKind, server_started: float | None) -> None:
        # If vLLM takes this process down with it, the next one must know what was in flight.
        self.history.remember("in_flight", {"kind": kind, "started": server_started})
        self.history.commit()

    def probe_ended(self, record: ProbeRecord) -> None:
        now, totals = self._wall_clock(), self.probes[record.kind]
        totals.runs += 1
        totals.failures += record.error is not None
        totals.cost.add(record.cost)
        totals.latest.append(record)
        if record.error is None:
            self.last_probe_at = now
        if record.server_died:
            log.error("%s died under the %s probe, which now stays off", self.history.server, record.kind)
            self.history.quarantine(now, record.kind)
        self.history.add_probe(now, record)
        self.history.remember("in_flight", None)
        self.history.commit()

    def transcript(self, check_id: CheckId) -> list[str]:
        """The latest requests behind a check's verdict."""
        records = (record for kind in CHECKS[check_id].probes for record in self.probes[kind].latest)
        return [line for record in records for line in record.lines]

    def verdicts(self, report: Report) -> None:
        for verdict in report.checks:
            standing = (verdict.state, verdict.kind, bool(verdict.waived))
            earlier = self._verdicts.get(verdict.id)
            if standing == earlier:
                continue
            self._verdicts[verdict.id] = standing
            is_finding = verdict.is_finding
            self.history.add_verdict(
                self._wall_clock(), verdict, self.transcript(verdict.id) if is_finding else []
            )
            if is_finding or (earlier and earlier[1] and verdict.state == "ok"):
                level = logging.WARNING if is_finding else logging.INFO
                log.log(
                    level,
                    "%s: %s is %s. %s",
                    self.history.server,
                    verdict.id,
                    verdict.state,
                    printable(verdict.summary),
                )
        self.history.remember("report", report)
        self.history.commit()
