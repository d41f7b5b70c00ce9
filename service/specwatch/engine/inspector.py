"""Inspects one server: judges the evidence, grants the probe that a check needs, and judges again."""

import asyncio
import math
from collections.abc import Collection
from dataclasses import replace
from random import Random

from specwatch.checks.evidence import Evidence
from specwatch.engine.budget import Budget, Purpose
from specwatch.engine.journal import Journal, ProbeRecord
from specwatch.engine.judging import judge_all
from specwatch.engine.probing import Figures, forget, run_probe
from specwatch.engine.safety import has_died, reason_not_to_probe, unfit_probes
from specwatch.model.result import CHECK_IDS, CheckId, Need, ProbeKind, Result, skipped
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import (
    AsleepError,
    BudgetSpentError,
    BusyError,
    RejectedError,
    ServerError,
    SpecwatchError,
)
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.metrics.traffic import Window
from specwatch_probes.observer import Observer
from specwatch_probes.prober import Cost, Prober

# In `serve`, the wait before a probe that could not go is tried again. It doubles with each failure.
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 15.0, 900.0
# A balancer can pick the same replica many times running.
REPLICAS_HOLD_SECONDS = 120.0
FIRST_RELEASE_WITH_SALT = (0, 10, 0)
_NOT_YET_KNOWN = "This vLLM process has not been looked at yet."


class Inspector:
    def __init__(
        self,
        settings: ServerSettings,
        client: Client,
        budget: Budget,
        random: Random,
        journal: Journal,
        selected: Collection[CheckId] = CHECK_IDS,
    ) -> None:
        self.settings = settings
        self.observer = Observer(client, self._on_window)
        self.budget = budget
        self.evidence = Evidence(settings.thresholds, risky=settings.risky)
        self.results = dict.fromkeys(selected, Result("unknown", _NOT_YET_KNOWN))
        self.cost = Cost()
        # Why the server cannot be read, and why it does not answer probes.
        self.unreachable: str | None = None
        self.probe_failure: str | None = None
        # The probes that this server has died under.
        self.quarantined: set[ProbeKind] = set()
        self._random = random
        self._journal = journal
        self._selected = selected
        self._restarts_seen = -1
        self._identified = False
        self._replicas_until = 0.0
        self._failures = 0
        self._retry_at = 0.0
        self._obstacles: dict[ProbeKind, tuple[float, Result]] = {}

    async def look(self) -> None:
        """Scrapes, and asks a new process what it is. Raises `SpecwatchError` if it cannot."""
        client = self.observer.client
        try:
            await self.observer.scrape()
            if asyncio.get_running_loop().time() < self._replicas_until:
                raise ServerError("several replicas answer at this URL: give the address of one vLLM server")
            if not self._identified:
                evidence = self.evidence
                evidence.served_version = await client.version()
                if self.settings.probes:
                    model = await client.model()
                    evidence.model = replace(model, name=self.settings.model or model.name)
                if evidence is self.evidence:
                    self._identified = True
                    self._journal.server_started()
        except SpecwatchError as error:
            self.unreachable = str(error)
            raise
        self.unreachable = None

    @property
    def ready(self) -> bool:
        return self._identified and not self.unreachable

    async def settle(self) -> Need | None:
        """Probes until no check can get further. Returns a need whose time has not come, if there is one."""
        while (need := self.judge()) and need.not_before <= self.evidence.now:
            await self.probe(need, "verdict")
        return need

    def judge(self) -> Need | None:
        """Brings the results up to date, and names the most urgent probe that can be granted."""
        evidence = self.evidence
        evidence.now = now = asyncio.get_running_loop().time()
        self._refresh_refusals(now)
        # Until a new process has said what it is, the baseline may be another model's.
        unread = self.unreachable or (None if self._identified else _NOT_YET_KNOWN)
        self.results, needs = judge_all(evidence, self._selected, self.results, unread)
        self._journal.judged()
        return min(needs, key=lambda need: max(need.not_before, now), default=None) if self.ready else None

    def give_up(self, reason: str) -> None:
        """Leaves no verdict standing, until the next judgement that works."""
        self.results = dict.fromkeys(self._selected, Result("unknown", reason))
        self._journal.judged()

    async def probe(self, need: Need, purpose: Purpose) -> bool:
        """Whether it was sent and answered. If not, the evidence says why."""
        clock, evidence = asyncio.get_running_loop().time, self.evidence
        began = clock()
        allowance = self.budget.allowance(need.probe, purpose, began, evidence.capacity_tokens)
        if allowance is None:
            self._defer(need, purpose, "The time allowed for probes is spent.")
            return False
        assert evidence.model
        prober = Prober(
            self.observer,
            evidence.model,
            allowance,
            self._random,
            engine=need.engine if need.probe != "fixed" else evidence.engines[0],
            takes_salt=(evidence.release or FIRST_RELEASE_WITH_SALT) >= FIRST_RELEASE_WITH_SALT,
        )
        figures: Figures = {}
        error, died = "cancelled", False
        self._journal.probe_began(need)
        try:
            figures = await run_probe(prober, need, evidence, self.settings)
            error, self._failures, self.probe_failure = "", 0, None
        except (BudgetSpentError, BusyError, AsleepError) as obstacle:
            error = str(obstacle)
            self._defer(need, purpose, f"The {need.probe} probe could not finish: {error}.")
        except SpecwatchError as failure:
            error = str(failure)
            died = prober.in_flight and await has_died(self.observer.client)
            self._fail(need, evidence, failure, died=died)
        finally:
            self.budget.charge(need.probe, purpose, began, clock(), prober.cost)
            self.cost.add(prober.cost)
            self._journal.probe_ended(
                ProbeRecord(
                    need.probe, prober.engine, prober.cost, figures, prober.transcript, error or None, died
                )
            )
        return not error

    def _defer(self, need: Need, purpose: Purpose, reason: str) -> None:
        # A repeat that cannot go leaves the earlier measurement standing.
        if purpose == "verdict":
            deferred = not self.budget.one_round_only
            self._obstacles[need.probe] = (
                self._after(4 * RETRY_SECONDS),
                Result("unknown", reason, deferred=deferred),
            )

    def _fail(self, need: Need, evidence: Evidence, failure: SpecwatchError, *, died: bool) -> None:
        forget(evidence, need)
        reason = f"The {need.probe} probe failed: {failure}"
        if died:
            self.quarantined.add(need.probe)
            evidence.died_under = need.probe
            reason = f"vLLM died under the {need.probe} probe: {failure}"
        if isinstance(failure, RejectedError) and need.probe != "cold":
            self._obstacles[need.probe] = (self._after(LONGEST_RETRY_SECONDS), Result("unknown", reason))
        elif evidence is self.evidence:
            self.probe_failure = reason
            self._retry_at = self._after(
                min(RETRY_SECONDS * 2 ** min(self._failures, 10), LONGEST_RETRY_SECONDS)
            )
            self._failures += 1

    def _after(self, seconds: float) -> float:
        return math.inf if self.budget.one_round_only else asyncio.get_running_loop().time() + seconds

    def _refresh_refusals(self, now: float) -> None:
        evidence = self.evidence
        failure = self.probe_failure if now < self._retry_at else None
        evidence.no_probes = (
            Result("unknown", failure) if failure else reason_not_to_probe(evidence, self.settings)
        )
        evidence.refusals = {kind: result for kind, (until, result) in self._obstacles.items() if now < until}
        evidence.refusals |= unfit_probes(evidence)
        for kind in self.quarantined:
            reason = (
                f"vLLM once died under the {kind} probe, so it stays off; `specwatch quarantine` lifts that."
            )
            evidence.refusals[kind] = Result("unknown", reason)
        for kind in self.settings.probes_off:
            evidence.refusals[kind] = skipped(f"The {kind} probe is off.")

    def _on_window(self, scrape: Scrape, window: Window) -> None:
        meter = self.observer.meter
        now = asyncio.get_running_loop().time()
        if meter.restarts != self._restarts_seen:
            self._restarts_seen = meter.restarts
            self._start_again(now)
            if meter.saw_replicas:
                self._replicas_until = now + REPLICAS_HOLD_SECONDS
        self.evidence.scrape = scrape
        self.evidence.hit_gcd = meter.gcd_of_hits()
        self.evidence.users.add(now, window)
        self._journal.traffic(window)

    def _start_again(self, now: float) -> None:
        """Nothing measured on the last process holds for this one."""
        self._journal.server_ended()
        old = self.evidence
        old.users.start_again()
        self.evidence = Evidence(
            self.settings.thresholds, old.users, old.baseline, self.settings.risky, log=old.log
        )
        self._obstacles = {}
        self._identified, self._retry_at, self.probe_failure = False, 0.0, None
        self.budget.end_round()
        self.give_up(_NOT_YET_KNOWN)
