"""What a monitor takes over from its earlier runs: baselines, quarantined probes and recent rounds."""

import logging
from collections.abc import Callable
from contextlib import suppress

from specwatch.engine.inspector import Inspector
from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch.model.report import Report, Server
from specwatch.serve.baselines import choose_baseline, self_made
from specwatch_probes.errors import InputError

log = logging.getLogger("specwatch")


class Memory:
    def __init__(
        self,
        history: ServerHistory,
        inspector: Inspector,
        wall_clock: Callable[[], float],
        file: Report | None,
    ) -> None:
        self.baseline: StoredBaseline | None = None
        self._history = history
        self._inspector = inspector
        self._wall_clock = wall_clock
        self._file = file
        self._stored: list[StoredBaseline] = []
        self._server: Server | None = None
        self._outside_changes: int | None = None

    def server_started(self, server: Server, now: float) -> None:
        history, inspector, wall = self._history, self._inspector, self._wall_clock()
        started = inspector.evidence.scrape.started if inspector.evidence.scrape else None
        is_new_process = True
        if self._server is None:
            with suppress(InputError):
                is_new_process = self._take_over(started, now)
        self._server = server
        if is_new_process:
            history.add_start(wall, started, server)
            history.remember("last_started", started)
        if not inspector.budget.begin_round(now):
            log.info("%s restarts often, so it is probed within the hourly budget", history.server)
        history.remember("round_starts", [wall - (now - began) for began in inspector.budget.round_starts])
        history.commit()
        self._choose_baseline()

    def _take_over(self, started: float | None, now: float) -> bool:
        """Whether this vLLM process is new to the history."""
        history, wall = self._history, self._wall_clock()
        in_flight = history.recall("in_flight")
        if in_flight and (started is None or started != in_flight["started"]):
            log.error(
                "%s and specwatch both ended under the %s probe, which now stays off",
                history.server,
                in_flight["kind"],
            )
            history.quarantine(wall, in_flight["kind"])
            self._inspector.quarantined.add(in_flight["kind"])
        history.remember("in_flight", None)
        self._inspector.budget.round_starts.extend(
            now - (wall - began) for began in history.recall("round_starts") or () if began <= wall
        )
        self._inspector.quarantined |= history.quarantined()
        self._stored = history.baselines()
        return started is None or started != history.recall("last_started")

    def refresh(self) -> bool:
        """Takes up what `specwatch baseline` or `quarantine` changed. Whether there was anything."""
        changes = self._history.database.outside_changes()
        if changes == self._outside_changes or changes is None or self._server is None:
            return False
        self._outside_changes = changes
        try:
            remembered = self._history.quarantined(), self._history.baselines()
        except InputError:
            return False
        # Another `serve` may share the file, and write only about its own servers.
        if remembered == (self._inspector.quarantined, self._stored):
            return False
        self._inspector.quarantined, self._stored = remembered
        self._choose_baseline()
        return True

    def use_file(self, file: Report | None) -> None:
        self._file = file
        self._choose_baseline()

    def learn(self, report: Report) -> None:
        log.info(
            "%s: the baseline is set from %d healthy rounds", self._history.server, len(report.probes.rounds)
        )
        self._store(self_made(report))
        self._choose_baseline()

    def _store(self, baseline: StoredBaseline) -> None:
        self._stored.insert(0, baseline)
        self._history.add_baseline(self._wall_clock(), baseline)
        self._history.commit()

    def _choose_baseline(self) -> None:
        if self._server is None:
            return
        before, self.baseline = self.baseline, choose_baseline(self._stored, self._file, self._server)
        evidence = self._inspector.evidence
        evidence.baseline = self.baseline.report if self.baseline else None
        if self.baseline and self.baseline not in self._stored:
            self._store(self.baseline)
        self._history.remember("baseline_in_use", self.baseline and self.baseline.report.created)
        self._history.commit()
        if self._file and evidence.baseline is not self._file:
            log.warning("%s: the baseline file is retired, or is of another model or k", self._history.server)
        if before and self.baseline is None:
            # The new baseline must hold nothing from before the change that was accepted.
            evidence.rounds, evidence.rounds_run, evidence.rounds_seconds = [], 0, 0.0
