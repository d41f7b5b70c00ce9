"""One inspection from start to end, of a live server or of saved files."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from specwatch.checks.before_after import refuse_other_model, with_comparison
from specwatch.checks.evidence import NO_LOG, Evidence
from specwatch.checks.profiles import refuse_other_work
from specwatch.checks.reasoning.cold import any_followed_text
from specwatch.checks.reasoning.following import wants_baseline_rounds
from specwatch.checks.reasoning.track import Track
from specwatch.checks.registry import CHECK_IDS
from specwatch.checks.requirements import Bound
from specwatch.engine.inspection import Inspection
from specwatch.engine.journal import Journal
from specwatch.engine.judging import Judge
from specwatch.engine.profiling import measure_profile, refuse_unfit_for_load
from specwatch.engine.reporting import build_report
from specwatch.engine.safety import refusals
from specwatch.model.report import Report
from specwatch.model.report_file import load_report
from specwatch.model.result import CheckId, Need
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import InputError, ServerError
from specwatch_probes.files import open_text
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.metrics.saved import read_pages
from specwatch_probes.metrics.traffic import TrafficMeter
from specwatch_probes.prober import Cost
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS

# Each goes on a new connection, so that a balancer shows itself even when no probe is sent.
LEAST_SCRAPES = 6


@dataclass(frozen=True, slots=True)
class Question:
    settings: ServerSettings
    metrics: Sequence[Path] = ()
    selected: Collection[CheckId] = CHECK_IDS
    # Those that were asked for by name.
    named: Collection[CheckId] = ()
    bounds: Sequence[Bound] = ()
    # In place of the file that the settings name.
    baseline: Report | None = None
    wait_seconds: float = 0.0
    for_baseline: bool = False

    def read_baseline(self) -> Report | None:
        return self.baseline or (load_report(self.settings.baseline) if self.settings.baseline else None)

    def exit_status(self, report: Report) -> int:
        """A check that was named and skipped is no pass, unless this run records its baseline."""
        recorded = ("accept-regression", "slowdown") if self.for_baseline and report.probes.rounds else ()
        checks = [each for each in report.checks if not (each.id in recorded and each.state == "skipped")]
        if not checks and (recorded or report.profile):
            return report.comparison.exit_status if report.comparison else 0
        return report.exit_status or 2 * any(
            each.id in self.named and each.state == "skipped" for each in checks
        )


@dataclass(frozen=True, slots=True)
class Outcome:
    report: Report
    # Why the server gave nothing to judge.
    failure: str | None = None

    @property
    def has_nothing(self) -> bool:
        """Its log may still show a crash."""
        return self.failure is not None and self.report.state != "regressed"


def inspect(question: Question, journal: Journal) -> Outcome:
    if (endpoint := question.settings.endpoint) is None:
        return inspect_files(question)
    from specwatch_probes.client.http import HttpClient

    async def over_http() -> Outcome:
        client = HttpClient(endpoint)
        try:
            return await inspect_server(question, client, journal, Random())
        finally:
            await client.close()

    return asyncio.run(over_http())


def inspect_files(question: Question) -> Outcome:
    settings, baseline = question.settings, question.read_baseline()
    evidence = Evidence(settings.thresholds, baseline=baseline, log=_read_log(settings))
    if baseline:
        evidence.track = Track(baseline, settings.thresholds)
    _read_metrics(evidence, question.metrics)
    _refuse_unlike(evidence, settings)
    evidence.refusals = refusals(evidence, settings, ())
    judge = Judge(question.selected)
    judge.judge(evidence, settings.waivers, datetime.now(UTC).date(), None)
    # A file does not say when it was true.
    results = [
        replace(each, measured_at=None, holds_until=None, since=None) for each in judge.results.values()
    ]
    report = build_report(evidence, results, settings, Cost(), time.time())
    return Outcome(with_comparison(report, evidence, question.bounds))


async def inspect_server(question: Question, client: Client, journal: Journal, random: Random) -> Outcome:
    settings, wait_seconds, profile = question.settings, question.wait_seconds, None
    inspection = Inspection(
        settings, client, once=True, journal=journal, random=random, selected=question.selected
    )
    inspection.use_baseline(question.read_baseline())
    if not wait_seconds:
        inspection.use_log(_read_log(settings))
    await _wait_for_server(inspection, wait_seconds)
    if wait_seconds:
        # Only now does it hold the start that was waited for.
        inspection.use_log(_read_log(settings))
    evidence = inspection.evidence
    if inspection.ready:
        _refuse_unlike(evidence, settings)
        inspection.use_totals()
        if settings.load:
            await refuse_unfit_for_load(inspection)
        inspection.budget.begin_round(inspection.clock())
        await inspection.settle()
        if question.for_baseline:
            await _gather_rounds(inspection)
        failure = await _close(inspection, evidence)
        if settings.load and not (failure or evidence.died_under):
            profile = await measure_profile(inspection, journal.doing)
    else:
        failure = inspection.unreachable
    inspection.judge()
    report = replace(inspection.report(), profile=profile)
    return Outcome(with_comparison(report, evidence, question.bounds), failure)


async def _wait_for_server(inspection: Inspection, seconds: float) -> None:
    deadline = inspection.clock() + seconds
    while True:
        try:
            await inspection.open()
            return
        except ServerError:
            if inspection.clock() >= deadline:
                return
        await asyncio.sleep(min(0.5, seconds))


async def _gather_rounds(inspection: Inspection) -> None:
    """A later run needs rounds of fixed prompts to compare with, even if no check asked for them now."""
    evidence = inspection.evidence
    # The "before" of a broken server is only for showing what a fix won.
    broken = any(each.state == "regressed" and not each.waived for each in inspection.results.values())
    while wants_baseline_rounds(evidence) and not (broken and evidence.rounds):
        inspection.judge()
        if not inspection.ready or evidence.refusal("fixed"):
            break
        # Predictable text shows whether the prompts need the chat template, and whether steps are slow.
        engine = evidence.engines[0]
        first = None if evidence.refusal("cold") or evidence.rounds else any_followed_text(evidence, engine)
        await inspection.measure(first if isinstance(first, Need) else Need("fixed", engine), "verdict")
    await inspection.settle()


async def _close(inspection: Inspection, evidence: Evidence) -> str | None:
    """Looks at what the server has become meanwhile. Returns why it gave nothing to judge, if so."""
    with suppress(ServerError):
        for _ in range(1 if inspection.cost.requests >= LEAST_SCRAPES else LEAST_SCRAPES):
            await inspection.observer.scrape()
    if inspection.evidence is not evidence:
        inspection.unreachable = "vLLM restarted during the check, or several replicas share its URL"
    failed = inspection.obstacles.standing(inspection.clock()).get(None)
    log = inspection.settings.log
    if log and log.is_file() and (failed or inspection.unreachable):
        inspection.use_log(_read_log(inspection.settings))
    return inspection.unreachable or (failed.summary if failed and not evidence.store.latest else None)


def _refuse_unlike(evidence: Evidence, settings: ServerSettings) -> None:
    if baseline := evidence.baseline:
        refuse_other_model(baseline.server, evidence.server, "the baseline is")
        if baseline.profile and (load := settings.load):
            prompts = (each.fingerprint for each in settings.prompts or BUILT_IN_PROMPTS)
            refuse_other_work(baseline.profile, prompts, load.output_tokens, load.concurrency)


def _read_log(settings: ServerSettings) -> LogFacts:
    if settings.log is None:
        return NO_LOG
    from specwatch_probes.log.reader import read_log_file

    return read_log_file(settings.log, settings.endpoint.redact if settings.endpoint else None)


def _read_metrics(evidence: Evidence, paths: Sequence[Path]) -> None:
    """One page gives the totals since vLLM started; several give what was gained between them."""
    meter = TrafficMeter()
    pages = 0
    for path in paths:
        pages_before = pages
        with open_text(path, "metrics file", errors="replace") as stream:
            for at, scrape in read_pages(stream):
                evidence.users.add(at, meter.observe(scrape))
                evidence.now = at or evidence.now
                pages += 1
        if pages == pages_before:
            raise InputError(f"the metrics file {path} holds no vLLM engine series, or is not UTF-8 text")
    evidence.scrape, evidence.hit_gcd = meter.last, meter.gcd_of_hits()
    if meter.last and pages == 1:
        evidence.users.add(None, meter.last.totals)
