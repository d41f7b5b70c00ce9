"""One inspection from start to end, of a live server or of saved files."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from specwatch.checks.accept_regression import wants_first_rounds
from specwatch.checks.comparison import same_model, with_comparison
from specwatch.checks.evidence import NO_LOG, Evidence
from specwatch.engine.budget import Budget
from specwatch.engine.inspector import Inspector
from specwatch.engine.journal import Journal
from specwatch.engine.judging import judge_all
from specwatch.engine.reporting import build_report, describe_server
from specwatch.engine.safety import reason_not_to_probe
from specwatch.model.report import Report
from specwatch.model.report_file import load_report
from specwatch.model.result import CheckId, Need
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import InputError, ServerError
from specwatch_probes.files import open_bytes, open_text
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.metrics.saved import read_pages
from specwatch_probes.metrics.traffic import TrafficMeter
from specwatch_probes.prober import Cost


@dataclass(frozen=True, slots=True)
class Outcome:
    report: Report
    # Why the server gave nothing to judge.
    failure: str | None = None


def inspect_files(
    settings: ServerSettings, metrics: Sequence[Path], selected: Collection[CheckId]
) -> Outcome:
    evidence = Evidence(settings.thresholds, baseline=_baseline(settings), log=_read_log(settings.log))
    _read_metrics(evidence, metrics)
    _refuse_other_model(evidence, settings)
    evidence.no_probes = reason_not_to_probe(evidence, settings)
    results, _ = judge_all(evidence, selected, {})
    report = build_report(evidence, results, settings, Cost(), time.time())
    return Outcome(with_comparison(report, evidence.baseline))


async def inspect_server(
    settings: ServerSettings,
    client: Client,
    selected: Collection[CheckId],
    *,
    journal: Journal,
    random: Random,
    wait_seconds: float = 0.0,
    for_baseline: bool = False,
) -> Outcome:
    budget = Budget(settings.budgets, one_round_only=True)
    inspector = Inspector(settings, client, budget, random, journal, selected)
    inspector.evidence.baseline = _baseline(settings)
    if settings.log and not wait_seconds:
        inspector.evidence.log = _read_log(settings.log)
    await _wait_for_server(inspector, wait_seconds)
    evidence = inspector.evidence
    if settings.log and wait_seconds:
        # Only now does it hold the start that was waited for.
        evidence.log = _read_log(settings.log)
    if inspector.ready:
        assert evidence.scrape
        _refuse_other_model(evidence, settings)
        evidence.users.add(None, evidence.scrape.totals)
        budget.begin_round(asyncio.get_running_loop().time())
    while need := await inspector.settle():
        await asyncio.sleep(need.not_before - evidence.now)
    if for_baseline:
        await _gather_rounds(inspector)
    if inspector.evidence is not evidence:
        inspector.unreachable = "vLLM restarted during the check, or several replicas share its URL"
    inspector.judge()
    report = build_report(inspector.evidence, inspector.results, settings, inspector.cost, time.time())
    nothing_answered = inspector.probe_failure and not (evidence.attempts or evidence.grids)
    failure = inspector.unreachable or (inspector.probe_failure if nothing_answered else None)
    return Outcome(with_comparison(report, evidence.baseline), failure)


async def _wait_for_server(inspector: Inspector, seconds: float) -> None:
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while True:
        try:
            await inspector.look()
            return
        except ServerError:
            if clock() >= deadline:
                return
        await asyncio.sleep(min(0.5, seconds))


async def _gather_rounds(inspector: Inspector) -> None:
    """A later run needs rounds of fixed prompts to compare with, even if no check asked for them now."""
    evidence = inspector.evidence
    # The "before" of a broken server is only for showing what a fix won.
    broken = any(result.state == "regressed" for result in inspector.results.values())
    while wants_first_rounds(evidence) and not (broken and evidence.rounds):
        inspector.judge()
        if (
            not inspector.ready
            or evidence.refusal("fixed")
            or not await inspector.probe(Need("fixed"), "verdict")
        ):
            break
    await inspector.settle()


def _baseline(settings: ServerSettings) -> Report | None:
    return load_report(settings.baseline) if settings.baseline else None


def _refuse_other_model(evidence: Evidence, settings: ServerSettings) -> None:
    now = describe_server(evidence, settings)
    if evidence.baseline and not same_model(before := evidence.baseline.server, now):
        names = (before.model, now.model) if before.model != now.model else (before.weights, now.weights)
        raise InputError("the baseline is of a different model: {} then, and {} now".format(*names))


def _read_log(path: Path | None) -> LogFacts:
    if path is None:
        return NO_LOG
    from specwatch_probes.log.reader import read_log

    with open_bytes(path, "log") as stream:
        facts = read_log(stream)
    if not facts.recognised:
        raise InputError(f"the log {path} holds no line of vLLM's")
    return facts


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
