"""Watches one server: one loop scrapes it, and another decides which probe goes next."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from operator import attrgetter
from pathlib import Path
from random import Random

from specwatch.checks.accept_regression import wants_first_rounds
from specwatch.checks.evidence import NO_LOG
from specwatch.engine.budget import Budget, Purpose
from specwatch.engine.inspector import Inspector
from specwatch.engine.journal import Journal, ProbeRecord
from specwatch.engine.reporting import build_report, describe_server
from specwatch.history.server_history import ServerHistory
from specwatch.model.report import Report
from specwatch.model.result import Need
from specwatch.model.settings import ServerSettings
from specwatch.serve.baselines import is_healthy
from specwatch.serve.hunches import Hunches
from specwatch.serve.memory import Memory
from specwatch.serve.recorder import Recorder
from specwatch.serve.schedule import Schedule, repeatable_probes
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import SpecwatchError
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.log.follow import LogFollower
from specwatch_probes.metrics.traffic import Window

# Users' traffic is judged this often, even when no probe has run.
JUDGE_SECONDS = 60.0
# After this many doubtful readings that a cold probe has not explained, the conditions are tried too.
LASTING_DOUBT, CONDITIONS_AT_MOST_EVERY = 12, 600.0

log = logging.getLogger("specwatch")
_start_up_facts = attrgetter("starts", "crash", "scheduler_block_size")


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
    ) -> None:
        self._random = random or Random()
        self._wall_clock = wall_clock
        self._budget = Budget(settings.budgets, one_round_only=False)
        self.inspector = Inspector(settings, client, self._budget, self._random, self)
        self.inspector.unreachable = "The server has not been scraped yet."
        self.recorder = Recorder(history, wall_clock)
        self.memory = Memory(history, self.inspector, wall_clock, baseline)
        self.last_scrape_at: float | None = None
        self._schedule = Schedule(self._random)
        self._hunches = Hunches()
        # The log may show that probes are not safe, so none goes until it has been read.
        self._log_read: Path | None = None
        self._wake = asyncio.Event()
        self._probe_after = 0.0
        self._report: Report | None = None
        self._recorded: object = None

    @property
    def settings(self) -> ServerSettings:
        return self.inspector.settings

    @property
    def report(self) -> Report:
        if self._report is None:
            inspector = self.inspector
            self._report = build_report(
                inspector.evidence, inspector.results, self.settings, inspector.cost, self._wall_clock()
            )
        return self._report

    def reconfigure(self, settings: ServerSettings, baseline: Report | None) -> None:
        """For settings with the same endpoint, so that what has been measured still holds."""
        inspector = self.inspector
        inspector.settings, self._budget.limits = settings, settings.budgets
        inspector.evidence.thresholds, inspector.evidence.risky = settings.thresholds, settings.risky
        self.memory.use_file(baseline)
        self._recorded = None
        inspector.judge()
        self._wake.set()

    async def run(self) -> None:
        self.inspector.judge()
        try:
            async with asyncio.TaskGroup() as loops:
                loops.create_task(self._forever(self._scrape))
                loops.create_task(self._forever(self._probe_or_wait))
                loops.create_task(self._forever(self._follow_log))
        finally:
            self.recorder.save_window()

    async def _forever(self, step: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await step()
            except Exception:
                # A fault of ours must neither end the watch on other servers nor pass for health.
                log.exception("%s: an error in specwatch itself", self.settings.name)
                self.inspector.give_up("specwatch met an error of its own; its log has the details.")
                await asyncio.sleep(JUDGE_SECONDS)

    async def _scrape(self) -> None:
        clock, inspector = asyncio.get_running_loop().time, self.inspector
        began = clock()
        before = (inspector.unreachable, inspector.evidence.scrape and inspector.evidence.scrape.awake)
        with suppress(SpecwatchError):
            await inspector.look()
            self.last_scrape_at = self._wall_clock()
        scrape = inspector.evidence.scrape
        if self.memory.refresh() or before != (inspector.unreachable, scrape and scrape.awake):
            if before[0] != inspector.unreachable:
                log.info("%s: %s", self.settings.name, inspector.unreachable or "connected")
            inspector.judge()
            self._wake.set()
        elif self._doubted_engine(clock()):
            self._wake.set()
        await asyncio.sleep(max(began + self.settings.budgets.scrape_seconds - clock(), 0.01))

    async def _follow_log(self) -> None:
        if (path := self.settings.log) is None:
            self._use_log(None, NO_LOG)
            await asyncio.sleep(JUDGE_SECONDS)
            return
        # Closing it also ends a long read in its thread, which would otherwise delay the exit.
        with closing(LogFollower(path)) as follower:
            while path == self.settings.log:
                pause = self.settings.budgets.scrape_seconds
                try:
                    facts = await asyncio.to_thread(follower.poll)
                except (SpecwatchError, OSError) as error:
                    log.warning("%s: cannot follow the log: %s", self.settings.name, error)
                    facts, pause = None, JUDGE_SECONDS
                self._use_log(path, facts or NO_LOG)
                await asyncio.sleep(pause)

    def _use_log(self, path: Path | None, facts: LogFacts) -> None:
        evidence = self.inspector.evidence
        news = path != self._log_read or _start_up_facts(facts) != _start_up_facts(evidence.log)
        self._log_read, evidence.log = path, facts
        if news:
            self.inspector.judge()
            self._wake.set()

    async def _probe_or_wait(self) -> None:
        inspector = self.inspector
        self._wake.clear()
        need, now = inspector.judge(), inspector.evidence.now
        wake_at = now + JUDGE_SECONDS
        if now < self._probe_after:
            wake_at = self._probe_after
        elif inspector.ready and self.settings.log in (None, self._log_read):
            due = self._due(need, now)
            if (first := next((each for each in due if each[0] <= now), None)) is not None:
                _, need, purpose = first
                if not await inspector.probe(need, purpose) and purpose != "verdict":
                    self._schedule.postpone(need, now)
                return
            wake_at = min([wake_at, *(at for at, _, _ in due)])
        with suppress(TimeoutError):
            async with asyncio.timeout_at(wake_at):
                await self._wake.wait()

    def _due(self, wanted: Need | None, now: float) -> list[tuple[float, Need, Purpose]]:
        """Probes with the time from which each may go, the most urgent first."""
        evidence = self.inspector.evidence
        due: list[tuple[float, Need, Purpose]] = []
        if not (wanted and wanted.probe == "cold") and (hunch := self._hunch(now)):
            due.append((now, hunch, "hunch"))
        if wanted:
            due.append((wanted.not_before, wanted, "verdict"))
        elif evidence.baseline is None and is_healthy(self.report):
            if wants_first_rounds(evidence):
                if not evidence.refusal("fixed"):
                    due.append((now, Need("fixed", evidence.engines[0]), "verdict"))
            else:
                self.memory.learn(self.report)
                self._wake.set()
        if routine := self._schedule.next(evidence, self._budget):
            due.append((*routine, "routine"))
        gap = self.settings.budgets.fixed_gap_seconds
        return [(*self._schedule.paced(at, need, gap), purpose) for at, need, purpose in due]

    def _hunch(self, now: float) -> Need | None:
        evidence = self.inspector.evidence
        doubted = self._doubted_engine(now)
        if doubted:
            self._hunches.acted(doubted, now, *self._hunch_price())
        for need in repeatable_probes(evidence):
            if self._schedule.is_postponed(need, now):
                continue
            if need.probe == "cold" and doubted and need.engine in (doubted, None):
                return need
            if need.probe == "grid":
                # Users have had a hit that the measured grid cannot give.
                alignment = evidence.grids[need.engine].alignment
                if alignment and self.inspector.observer.meter.gcd_of_hits(need.engine) % alignment:
                    return need
            lasting = (
                need.probe in ("sampled", "batched", "warm")
                and self._hunches.longest_doubt() >= LASTING_DOUBT
            )
            if lasting and self._schedule.seconds_since(need, now) > CONDITIONS_AT_MOST_EVERY:
                return need
        return None

    def _doubted_engine(self, now: float) -> str | None:
        if self.inspector.evidence.no_probes:
            return None
        return self._hunches.doubted_engine(now, *self._hunch_price())

    def _hunch_price(self) -> tuple[float, float]:
        return self._budget.least_seconds("cold"), self.settings.budgets.total_share

    def server_started(self) -> None:
        now, evidence = asyncio.get_running_loop().time(), self.inspector.evidence
        self._schedule, self._hunches = Schedule(self._random), Hunches()
        self._probe_after = now + self._random.random() * self.settings.budgets.start_jitter_seconds
        self.memory.server_started(describe_server(evidence, self.settings), now)
        self.inspector.judge()
        self._wake.set()

    def server_ended(self) -> None:
        self.recorder.save_window()

    def traffic(self, window: Window) -> None:
        self.recorder.traffic(window, self.settings.budgets.scrape_seconds)
        if k := self.inspector.evidence.k:
            collapse = self.inspector.results.get("accept-collapse")
            self._hunches.observe(window, k, collapsed=bool(collapse and collapse.state == "regressed"))

    def judged(self) -> None:
        self._report = None
        results = self.inspector.results
        # The day counts because a waiver ends with one.
        standing = (
            [(each.state, each.kind, each.severity) for each in results.values()],
            self._wall_clock() // 86_400,
        )
        if standing != self._recorded:
            self._recorded = standing
            self.recorder.verdicts(self.report)

    def probe_began(self, need: Need) -> None:
        scrape = self.inspector.evidence.scrape
        self.recorder.probe_began(need.probe, scrape.started if scrape else None)

    def probe_ended(self, record: ProbeRecord) -> None:
        self.recorder.probe_ended(record)
        if record.error is None:
            self._schedule.ran(record.kind, record.engine, asyncio.get_running_loop().time())
