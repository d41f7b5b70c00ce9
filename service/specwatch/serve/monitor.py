"""Watches one server: one loop scrapes it, one follows its log, and one decides which probe goes next."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext, suppress
from operator import attrgetter
from pathlib import Path
from random import Random

from specwatch.checks.before_after import with_comparison
from specwatch.engine.budget import Purpose
from specwatch.engine.inspection import Inspection
from specwatch.engine.journal import Journal
from specwatch.history.server_history import Availability, ServerHistory
from specwatch.model.report import Report
from specwatch.model.result import Need, ProbeRecord
from specwatch.model.settings import ServerSettings
from specwatch.serve.baselines import Baselines
from specwatch.serve.deployment import Deployment
from specwatch.serve.follow_ups import FollowUps
from specwatch.serve.memory import Memory
from specwatch.serve.recorder import Recorder
from specwatch.serve.schedule import Schedule, earliest
from specwatch.serve.shelf import Shelf
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import InputError, SpecwatchError
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.log.follow import LogFollower
from specwatch_probes.metrics.traffic import Window

# Users' traffic is judged this often, even when no probe has run.
JUDGE_SECONDS = 60.0

log = logging.getLogger("specwatch")
_start_up_facts = attrgetter("log.starts", "log.crash", "log.scheduler_block_size", "unread_log")


class Monitor(Journal):
    def __init__(
        self,
        settings: ServerSettings,
        client: Client,
        history: ServerHistory,
        *,
        baseline: Report | None = None,
        random: Random | None = None,
        wall_clock: Callable[[], float] = time.time,
        deployment: Deployment | None = None,
    ) -> None:
        """A discovered pod has a `deployment`."""
        self._random, self._wall_clock, self.deployment = random or Random(), wall_clock, deployment
        self._shelf = deployment.shelf if deployment else Shelf(history)
        self.inspection = Inspection(
            settings,
            client,
            once=False,
            journal=self,
            random=self._random,
            wall_clock=wall_clock,
            builds=deployment.builds if deployment else None,
        )
        self.recorder = Recorder(history, wall_clock, lambda: self.report, self.inspection.grounds)
        self.baselines = Baselines(history, self._shelf, self.inspection, wall_clock, baseline)
        self.last_scrape_at: float | None = None
        self._memory = Memory(history, self.inspection, wall_clock)
        self._schedule, self._follow_ups = Schedule(), FollowUps(self.inspection)
        # The log may show that probes are not safe, so none goes until it has been read.
        self._log_read: Path | None = None
        self._wake = asyncio.Event()
        self._probe_after = 0.0
        self._report: Report | None = None
        self._recorded: object = None
        self._outside_changes = history.database.outside_changes()

    @property
    def settings(self) -> ServerSettings:
        return self.inspection.settings

    @property
    def report(self) -> Report:
        if self._report is None:
            self._report = self.inspection.report()
        return self._report

    @property
    def compared_report(self) -> Report:
        return with_comparison(self.report, self.inspection.evidence)

    def reconfigure(self, settings: ServerSettings, baseline: Report | None) -> None:
        """For settings with the same endpoint, so that what has been measured still holds."""
        self.inspection.configure(settings)
        self.baselines.use_file(baseline)
        self.look_again()

    def look_again(self) -> None:
        self.inspection.judge()
        self._wake.set()

    def departed(self) -> None:
        """A pod that died under a probe may leave the list before it is seen to restart."""
        self._shelf.forget(self.settings.name)
        if (
            flight := self.inspection.quarantine.flight
        ) and flight.kind in self.inspection.quarantine.in_doubt:
            self.inspection.quarantine.died()

    async def run(self) -> None:
        self.inspection.judge()
        try:
            async with asyncio.TaskGroup() as loops:
                for step in (self._scrape, self._probe_or_wait, self._follow_log):
                    loops.create_task(self._forever(step))
        finally:
            self.baselines.save_track(at_once=True)
            self.recorder.close()

    async def _forever(self, step: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await step()
            except Exception:
                # A fault of ours must neither end the watch on other servers nor pass for health.
                log.exception("%s: an error in specwatch itself", self.settings.name)
                self.inspection.give_up("specwatch met an error of its own; its log has the details.")
                await asyncio.sleep(JUDGE_SECONDS)

    async def _scrape(self) -> None:
        inspection, interval = self.inspection, self.settings.budgets.scrape_seconds
        began, before, awaited_user = inspection.clock(), self._availability(), inspection.awaits_user
        with suppress(SpecwatchError):
            await inspection.open()
            self.last_scrape_at = self._wall_clock()
        now = self._availability()
        self.recorder.scraped(*now, interval)
        if before[1] != now[1]:
            log.info("%s: %s", self.settings.name, inspection.unreachable or "connected")
        took_up = self._took_up_commands() | self.baselines.follow_shelf()
        if took_up or before != now or awaited_user != inspection.awaits_user:
            self.look_again()
        elif self._follow_ups.doubted_engine():
            self._wake.set()
        await asyncio.sleep(max(began + interval - inspection.clock(), 0.01))

    def _availability(self) -> tuple[Availability, str | None]:
        unreachable, scrape = self.inspection.unreachable, self.inspection.evidence.scrape
        return "down" if unreachable or not scrape else "up" if scrape.awake else "asleep", unreachable

    def _took_up_commands(self) -> bool:
        """`specwatch baseline` and `quarantine` speak through the history."""
        changes = self.recorder.history.database.outside_changes()
        if changes in (self._outside_changes, None):
            return False
        self._outside_changes = changes
        with suppress(InputError):
            self._memory.reread()
        self._shelf.reread()
        return True

    async def _follow_log(self) -> None:
        path, endpoint = self.settings.log, self.settings.endpoint
        if path is None:
            self._use_log(None, None, None)
            await asyncio.sleep(JUDGE_SECONDS)
            return
        # Closing it also ends a long read in its thread, which would otherwise delay the exit.
        with closing(LogFollower(path, endpoint.redact if endpoint else None)) as follower:
            while path == self.settings.log:
                try:
                    self._use_log(path, await asyncio.to_thread(follower.poll), None)
                except InputError as error:
                    self._use_log(path, None, str(error))
                await asyncio.sleep(self.settings.budgets.scrape_seconds)

    def _use_log(self, path: Path | None, facts: LogFacts | None, problem: str | None) -> None:
        evidence = self.inspection.evidence
        before = (self._log_read, _start_up_facts(evidence))
        if problem and problem != evidence.unread_log:
            log.warning("%s: %s", self.settings.name, problem)
        self.inspection.use_log(facts, problem)
        self._log_read = path
        if before != (path, _start_up_facts(evidence)):
            self.look_again()

    async def _probe_or_wait(self) -> None:
        inspection = self.inspection
        self._wake.clear()
        wanted, evidence = inspection.judge(), inspection.evidence
        now = evidence.now
        wake_at = min(now + JUDGE_SECONDS, inspection.obstacles.next_end(now))
        if now < self._probe_after:
            wake_at = self._probe_after
        elif inspection.ready and self.settings.log in (None, self._log_read):
            for at, need, purpose in self._due(wanted):
                if at <= now:
                    quarantine, deployment = inspection.quarantine, self.deployment
                    async with (
                        deployment.turn(need.probe, quarantine.passed) if deployment else nullcontext()
                    ):
                        # Much can happen in the wait for a turn.
                        is_off = need.probe in quarantine.kinds | quarantine.in_doubt
                        may_go = evidence is inspection.evidence and inspection.ready and not is_off
                        if may_go and not await inspection.measure(need, purpose):
                            self._schedule.postpone(need, now)
                    return
                wake_at = min(wake_at, at)
        # Built now, so that a scrape of many servers does not have to.
        self._report = self.report
        with suppress(TimeoutError):
            async with asyncio.timeout(max(wake_at - now, 0.001)):
                await self._wake.wait()

    def _due(self, wanted: Need | None) -> list[tuple[float, Need, Purpose]]:
        """Probes with the time from which each may go, the most urgent first."""
        evidence, in_use = self.inspection.evidence, self.baselines.in_use
        repeats = list(self._schedule.repeats(evidence))
        due: list[tuple[float, Need, Purpose]] = []
        is_confirming = wanted and wanted.probe == "cold"
        if not is_confirming and (follow_up := self._follow_ups.choose(need for _, need in repeats)):
            due.append((0.0, follow_up, "follow-up"))
        if wanted := wanted or self.baselines.learn():
            due.append((0.0, wanted, "verdict"))
        elif self.baselines.in_use is not in_use:
            self._wake.set()
        due += [(at, need, "routine") for at, need in sorted(repeats, key=lambda each: each[0])]
        gap = self.settings.budgets.fixed_gap_seconds
        return [(max(at, earliest(need, evidence, gap)), need, purpose) for at, need, purpose in due]

    def server_started(self) -> None:
        self._schedule, self._follow_ups = Schedule(), FollowUps(self.inspection)
        jitter = self._random.random() * self.settings.budgets.start_jitter_seconds
        self._probe_after = self.inspection.clock() + jitter
        self._memory.server_started()
        self.baselines.choose()
        self._wake.set()

    def server_ended(self) -> None:
        self.recorder.process_ended()

    def traffic(self, window: Window) -> None:
        self.recorder.traffic(window)
        self._follow_ups.observe(window)

    def judged(self) -> None:
        self._report = None
        self._memory.follow_peers()
        standing = [
            (each.state, each.kind, each.severity, each.waived) for each in self.inspection.results.values()
        ]
        if standing != self._recorded:
            self._recorded = standing
            self.recorder.verdicts(self.report)

    def quarantine_changed(self) -> None:
        self._memory.save_quarantine()

    def probe_ended(self, record: ProbeRecord) -> None:
        self.recorder.probe_ended(record)
        self.baselines.save_track()
