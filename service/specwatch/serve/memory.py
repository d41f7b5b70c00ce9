"""What keeps probes safe across runs of specwatch: the quarantine, and how often vLLM has restarted."""

import logging
from collections.abc import Callable
from contextlib import suppress

from specwatch.engine.inspection import Inspection
from specwatch.engine.quarantine import Flight
from specwatch.history.server_history import ServerHistory
from specwatch.model.result import ProbeKind
from specwatch_probes.errors import InputError

log = logging.getLogger("specwatch")


class Memory:
    def __init__(
        self, history: ServerHistory, inspection: Inspection, wall_clock: Callable[[], float]
    ) -> None:
        self._history, self._inspection, self._wall_clock = history, inspection, wall_clock
        self._saved_kinds: set[ProbeKind] = set()
        self._saved_build: object = None
        # The start time of the process that the history ends with, until any process has been seen.
        self._last_started: float | None = None
        with suppress(InputError):
            self._take_over()

    def _take_over(self) -> None:
        history, inspection, wall = self._history, self._inspection, self._wall_clock()
        quarantine = inspection.quarantine
        self.reread()
        if flight := history.recall("in_flight"):
            quarantine.flight = Flight(**flight)
        if build := history.recall("build"):
            quarantine.build, quarantine.passed, quarantine.died_once = build[0], set(build[1]), set(build[2])
        inspection.budget.round_starts.extend(
            inspection.clock() - (wall - began)
            for began in history.recall("round_starts") or ()
            if began <= wall
        )
        self._last_started = history.recall("last_started")

    def reread(self) -> None:
        """Takes up what `specwatch quarantine` changed."""
        saved, kinds = self._history.quarantined(), self._inspection.quarantine.kinds
        kinds -= self._saved_kinds - saved
        kinds |= saved - self._saved_kinds
        self._saved_kinds = saved

    def server_started(self) -> None:
        history, inspection, wall = self._history, self._inspection, self._wall_clock()
        assert inspection.evidence.scrape
        started, now = inspection.evidence.scrape.started, inspection.clock()
        if started is None or started != self._last_started:
            history.add_start(wall, started, inspection.server)
            history.remember("last_started", started)
        self._last_started = None
        if not inspection.budget.begin_round(now):
            log.info("%s restarts often, so it is probed within the hourly budget", history.server)
        history.remember("round_starts", [wall - (now - began) for began in inspection.budget.round_starts])
        history.commit()

    def follow_peers(self) -> None:
        if self._inspection.quarantine.kinds != self._saved_kinds:
            self.save_quarantine()

    def save_quarantine(self) -> None:
        history, quarantine = self._history, self._inspection.quarantine
        for kind in quarantine.kinds - self._saved_kinds:
            log.error("%s: vLLM died under the %s probe, which now stays off", history.server, kind)
            history.quarantine(self._wall_clock(), kind)
        for kind in self._saved_kinds - quarantine.kinds:
            log.info("%s: the %s probe is on again", history.server, kind)
            history.lift_quarantine(kind)
        build = (quarantine.build, sorted(quarantine.passed), sorted(quarantine.died_once))
        if build != self._saved_build:
            history.remember("build", build)
        self._saved_kinds, self._saved_build = set(quarantine.kinds), build
        history.remember("in_flight", quarantine.flight and quarantine.flight._asdict())
        history.commit()
