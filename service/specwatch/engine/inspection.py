"""Inspects one server: opens it, judges the evidence, measures what a check needs, and judges again."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

from specwatch.checks.evidence import NO_LOG, Evidence
from specwatch.checks.reasoning.track import Memo, Track
from specwatch.checks.registry import CHECK_IDS
from specwatch.checks.store import Measurement
from specwatch.engine.budget import Budget, Purpose
from specwatch.engine.journal import Journal
from specwatch.engine.judging import Judge
from specwatch.engine.obstacles import Obstacles
from specwatch.engine.probes import PROBE_KINDS, PROBES
from specwatch.engine.probes.probe import Job, Reading
from specwatch.engine.quarantine import LASTING_OUTAGE_SECONDS, Builds, Quarantine
from specwatch.engine.reporting import build_name, build_report, describe_server
from specwatch.engine.safety import refusals, seems_down
from specwatch.model.report import PROOFS, Report, Server
from specwatch.model.result import CheckId, Need, ProbeRecord, Result, unknown
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import (
    AsleepError,
    BudgetSpentError,
    BusyError,
    HungError,
    LaterError,
    RejectedError,
    ServerError,
    SpecwatchError,
)
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.metrics.traffic import Window
from specwatch_probes.observer import Observer
from specwatch_probes.prober import Allowance, Cost, Prober

# A balancer can pick the same replica many times running.
REPLICAS_HOLD_SECONDS = 120.0
FIRST_RELEASE_WITH_SALT = (0, 10, 0)
# A measurement holds for this many of its probe's intervals, and for at most so many of the shortest.
HOLDS_FOR, HOLDS_AT_MOST = 3, 24
_NOT_YET_KNOWN = "This vLLM process has not been looked at yet."


class Inspection:
    """The only writer of the evidence."""

    def __init__(
        self,
        settings: ServerSettings,
        client: Client,
        *,
        once: bool,
        journal: Journal,
        random: Random,
        selected: Collection[CheckId] = CHECK_IDS,
        wall_clock: Callable[[], float] = time.time,
        builds: Builds | None = None,
    ) -> None:
        """`builds` is given for a discovered pod, which shares its quarantine with its peers."""
        self._is_discovered = builds is not None
        self.settings = settings
        self.observer = Observer(client, self._on_window)
        self.budget = Budget(settings.budgets, one_round_only=once)
        self.evidence = Evidence(settings.thresholds, settings.risky, live=True)
        self.quarantine = Quarantine(builds={} if builds is None else builds)
        self.obstacles = Obstacles(once=once)
        self.cost = Cost()
        # Why the server cannot be read.
        self.unreachable: str | None = "The server has not been scraped yet."
        self._judge = Judge(selected)
        self._once, self._journal, self._random, self._wall_clock = once, journal, random, wall_clock
        self._loop_time = asyncio.get_running_loop().time
        self._epoch = wall_clock() - self._loop_time()
        self._restarts_seen, self.identified, self._replicas_until = -1, False, 0.0
        # While a probe is in flight this is None. Otherwise, since when one has been without an end.
        self._flight_lost_at: float | None = self.clock()

    def clock(self) -> float:
        return self._epoch + self._loop_time()

    @property
    def results(self) -> dict[CheckId, Result]:
        return self._judge.results

    @property
    def ready(self) -> bool:
        return self.identified and not self.unreachable

    @property
    def awaits_user(self) -> bool:
        """Until then, half of a prefill/decode pair cannot be recognised."""
        scrape = self.evidence.scrape
        return self._is_discovered and not self.settings.risky and not (scrape and scrape.counters().requests)

    @property
    def server(self) -> Server:
        return describe_server(self.evidence, self.settings)

    def report(self) -> Report:
        now = self._wall_clock()
        # The wall clock may have jumped, or the machine slept.
        drift = round(now - self.clock())
        results = [_shifted(each, drift) for each in self.results.values()]
        report = build_report(self.evidence, results, self.settings, self.cost, now)
        return replace(report, quarantined=sorted(self.quarantine.kinds))

    def grounds(self, check: CheckId) -> list[str]:
        """The kinds of probe that its result rests on."""
        return list(dict.fromkeys(kind for kind, _ in self._judge.grounds.get(check, ())))

    def configure(self, settings: ServerSettings) -> None:
        """For settings with the same endpoint, so that what has been measured still holds."""
        if replace(settings, waivers=self.settings.waivers) != self.settings:
            self._judge.carries_over = False
        self.settings, self.budget.limits = settings, settings.budgets
        self.evidence.thresholds, self.evidence.risky = settings.thresholds, settings.risky
        if self.evidence.track:
            self.evidence.track.thresholds = settings.thresholds

    def use_log(self, facts: LogFacts | None, problem: str | None = None) -> None:
        self.evidence.log, self.evidence.unread_log = facts or NO_LOG, problem

    def use_totals(self) -> None:
        """Takes all that vLLM has counted since its start for users' traffic."""
        assert self.evidence.scrape
        self.evidence.users.add(None, self.evidence.scrape.totals)

    def use_baseline(
        self, baseline: Report | None, memo: Memo | None = None, *, goes_on: bool = False
    ) -> None:
        """With `goes_on`, the last process of the memo, or else the baseline's own, is this one."""
        evidence = self.evidence
        evidence.baseline, evidence.track = (
            baseline,
            Track(baseline, evidence.thresholds, memo) if baseline else None,
        )
        if evidence.track and not goes_on:
            evidence.track.start_again()
        if memo or not goes_on:
            evidence.store.withdraw("fixed")
        self._judge.carries_over = False

    def discard_rounds(self) -> None:
        """Those of a server in doubt must not become a baseline."""
        if self.evidence.baseline is None:
            self.evidence.store.withdraw("fixed")

    async def open(self) -> None:
        """Scrapes, and asks a new process what it is. Raises `SpecwatchError` if it cannot."""
        try:
            await self.observer.scrape()
            if self.clock() < self._replicas_until:
                raise ServerError("several replicas answer at this URL: give the address of one vLLM server")
            if not self.identified:
                await self._identify()
        except SpecwatchError as error:
            self.unreachable = str(error)
            raise
        else:
            self.unreachable = None
        finally:
            await self._settle_flight()

    async def _identify(self) -> None:
        evidence, client = self.evidence, self.observer.client
        evidence.served_version = await client.version()
        if self.settings.probes and not (evidence.scrape and evidence.scrape.is_federated):
            model = await client.model()
            evidence.model = replace(model, name=self.settings.model or model.name)
        if evidence is self.evidence:
            # A death belongs to the build that came before.
            await self._settle_flight()
            self.quarantine.meet(build_name(evidence))
            self.identified = True
            self._journal.quarantine_changed()
            self._journal.server_started()

    async def _settle_flight(self) -> None:
        """Decides whether vLLM died under a probe that got no answer."""
        flight, lost_at, scrape = self.quarantine.flight, self._flight_lost_at, self.evidence.scrape
        if flight is None or lost_at is None or scrape is None:
            return
        same = flight.outlived_by(scrape)
        alive = same and not self.unreachable and await self.observer.client.is_healthy()
        if flight is not self.quarantine.flight:
            return
        if alive:
            self.quarantine.survived(answered=False)
            self.evidence.died_under = None
        elif not same or self.clock() > lost_at + LASTING_OUTAGE_SECONDS:
            self.quarantine.died()
        else:
            return
        self._journal.quarantine_changed()

    async def settle(self) -> None:
        """Measures until no check can get further."""
        while (need := self.judge()) or self.obstacles.next_end(self.evidence.now) < math.inf:
            now = self.evidence.now
            await asyncio.sleep((need.not_before if need else self.obstacles.next_end(now) + 0.001) - now)
            if need:
                await self.measure(need, "verdict")

    def judge(self) -> Need | None:
        """Brings the results up to date, and names the most urgent probe that can go."""
        evidence = self.evidence
        evidence.now = now = self.clock()
        evidence.refusals = self.obstacles.standing(now)
        for kind in self.quarantine.in_doubt:
            evidence.refusals.setdefault(
                kind, unknown(f"A server has just gone down under the {kind} probe.")
            )
        if self.awaits_user:
            evidence.refusals[None] = unknown("It gets no probe until it has served a user.")
        evidence.refusals |= refusals(evidence, self.settings, self.quarantine.kinds)
        # Until a new process has said what it is, the baseline may be another model's.
        unread = self.unreachable or (None if self.identified else _NOT_YET_KNOWN)
        today = datetime.fromtimestamp(self._wall_clock(), UTC).date()
        needs = self._judge.judge(evidence, self.settings.waivers, today, unread)
        passing = [each.id for each in self.results.values() if each.state == "ok"]
        evidence.passed.update(passing)
        evidence.last_right |= dict.fromkeys(passing, evidence.server)
        for part, checks in PROOFS.items():
            if any(each.is_finding for each in self.results.values() if each.id in checks):
                evidence.users.doubt(part, now)
        self._journal.judged()
        ranked = sorted(needs, key=lambda need: (max(need.not_before, now), PROBE_KINDS.index(need.probe)))
        return ranked[0] if ranked and self.ready else None

    def give_up(self, reason: str) -> None:
        """Leaves no result standing, until the next judgement that works."""
        self._judge.forget(reason)
        self._journal.judged()

    def prober(self, allowance: Allowance, engine: str | None) -> Prober:
        evidence = self.evidence
        assert evidence.model
        takes_salt = (evidence.release or FIRST_RELEASE_WITH_SALT) >= FIRST_RELEASE_WITH_SALT
        return Prober(self.observer, evidence.model, allowance, self._random, engine, takes_salt)

    async def measure(self, need: Need, purpose: Purpose) -> bool:
        """Whether the probe was sent and answered. If not, the next judgement says why."""
        evidence = self.evidence
        evidence.now = began = self.clock()
        allowance = self.budget.allowance(need.probe, purpose, began, evidence.capacity_tokens)
        if allowance is None:
            if purpose == "verdict":
                spent = "The time allowed for probes is spent."
                self.obstacles.put_off(need.probe, spent, began, queueing=False, may_pass=False)
            return False
        prober = self.prober(allowance, need.engine)
        reading, error = Reading(None), "cancelled"
        self._flight_lost_at = None
        self.quarantine.sent(need.probe, prober.scrape)
        self._journal.quarantine_changed()
        self._journal.probe_began(need)
        lost = False
        try:
            reading, error = await PROBES[need.probe].run(Job(prober, need, evidence, self.settings)), ""
        except SpecwatchError as failure:
            error = str(failure)
            lost = await self._failed(need, purpose, evidence, failure, unanswered=prober.in_flight)
        finally:
            self._flight_lost_at = self.clock()
            if not lost:
                self.quarantine.survived(answered=not error)
                self._journal.quarantine_changed()
            self.budget.charge(need.probe, purpose, began, self.clock(), prober.cost)
            self.cost.add(prober.cost)
            figures, transcript = dict(reading.figures), prober.transcript
            record = ProbeRecord(need.probe, need.engine, prober.cost, figures, transcript, error or None)
            if not error and evidence is self.evidence:
                self._store(need, reading)
            self._journal.probe_ended(record)
        return not error

    def _store(self, need: Need, reading: Reading) -> None:
        evidence, probe, now = self.evidence, PROBES[need.probe], self.clock()
        self.obstacles.clear(need.probe)
        if probe.in_rounds:
            if evidence.track:
                evidence.track.add(now, evidence.rounds, reading.value, speculates=bool(evidence.speculates))
        elif need.afresh and not reading.adds_nothing:
            evidence.store.withdraw(need.probe, need.engine)
        engines = sum(kind == need.probe for kind, _ in evidence.store.latest) or 1
        interval = self.budget.interval(need.probe, engines)
        # The jitter keeps the probes of a fleet apart.
        repeat_at = now + interval * self._random.uniform(1, 1.2)
        holds = min(HOLDS_FOR * interval, HOLDS_AT_MOST * probe.every)
        evidence.store.add((need.probe, need.engine), Measurement(now, repeat_at, now + holds, reading.value))

    async def _failed(
        self, need: Need, purpose: Purpose, evidence: Evidence, failure: SpecwatchError, *, unanswered: bool
    ) -> bool:
        """Whether vLLM may have died under the probe."""
        kind, vital = need.probe, [each for each, probe in PROBES.items() if probe.vital]
        if isinstance(failure, BudgetSpentError | BusyError | AsleepError | LaterError):
            # A server that hangs can outlast what was left of the budget.
            for each in (
                vital if unanswered and isinstance(failure, BudgetSpentError) and not self._once else ()
            ):
                evidence.store.withdraw(each)
            if purpose == "verdict":
                reason = f"The {kind} probe could not finish: {failure}."
                queueing, may_pass = (isinstance(failure, each) for each in (BusyError, LaterError))
                self.obstacles.put_off(kind, reason, self.clock(), queueing=queueing, may_pass=may_pass)
            return False
        lost = unanswered and not isinstance(failure, RejectedError)
        if lost and await seems_down(self.observer.client):
            evidence.died_under = kind
            self.quarantine.in_doubt.add(kind)
        if evidence is self.evidence:
            how = (
                "vLLM went down under the {} probe" if evidence.died_under == kind else "The {} probe failed"
            )
            reason = f"{how.format(kind)}: {failure}"
            only_this = isinstance(failure, RejectedError) and kind not in vital
            # A gateway's fault comes at once, and leaves vLLM up. A hang is not worth waiting out twice.
            may_pass = not (evidence.died_under or isinstance(failure, RejectedError | HungError))
            self.obstacles.fail(kind, reason, self.clock(), may_pass=may_pass)
            evidence.store.withdraw(kind, need.engine)
            for each in () if only_this else vital:
                self.obstacles.fail(None, reason, self.clock(), may_pass=may_pass)
                evidence.store.withdraw(each)
        return lost

    def _on_window(self, scrape: Scrape, window: Window) -> None:
        meter, now = self.observer.meter, self.clock()
        if meter.restarts != self._restarts_seen:
            self._restarts_seen = meter.restarts
            self._start_again()
            if meter.saw_replicas:
                self._replicas_until = now + REPLICAS_HOLD_SECONDS
        evidence = self.evidence
        evidence.scrape, evidence.hit_gcd = scrape, meter.gcd_of_hits()
        if not scrape.awake:
            # Its weights and its cache may not come back as they were.
            evidence.store.withdraw()
        evidence.users.add(now, window)
        evidence.speed.add(now, scrape.running(), Counters.total(window.values()))
        self._journal.traffic(window)

    def _start_again(self) -> None:
        """Nothing measured on the last process holds for this one."""
        self._journal.server_ended()
        old = self.evidence
        old.users.start_again()
        if old.track:
            old.track.start_again()
        lasting = (old.users, old.baseline, old.track, old.log, old.last_right)
        self.evidence = Evidence(
            old.thresholds, old.risky, old.live, old.now, *lasting, unread_log=old.unread_log
        )
        self.obstacles, self.identified = Obstacles(once=self._once), False
        self.budget.end_round()
        self.give_up(_NOT_YET_KNOWN)


def _shifted(result: Result, seconds: float) -> Result:
    at, until, since = (
        None if each is None or each == math.inf else round(each + seconds, 3)
        for each in (result.measured_at, result.holds_until, result.since)
    )
    return replace(result, measured_at=at, holds_until=until, since=since)
