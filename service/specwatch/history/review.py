"""Everything that a report says about one server and one period."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nextafter

from specwatch.checks.registry import CHECK_IDS
from specwatch.history.changes import Course, Step, courses_of
from specwatch.history.findings import Finding, Judgement, findings_since, read_judgements
from specwatch.history.outages import Outage
from specwatch.history.period import Period, Start, read_period
from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch.model.report import Measured, Report, Server
from specwatch.model.report_file import parse_report
from specwatch_probes.metrics.counters import Counters

RECENT_WINDOWS = 10
# A server that flaps must not bury the reader, nor outgrow a bug report.
MOST_IN_DETAIL = 8
# A running `serve` writes far more often than this.
STOPPED_AFTER_SECONDS = 900


@dataclass(frozen=True, slots=True)
class Review:
    name: str
    # The part of the period that has history.
    began: float
    ended: float
    period: Period
    courses: dict[str, Course]
    judgements: list[Judgement]
    findings: list[Finding]
    outages: list[Outage]
    # How things stood at `ended`.
    report: Report
    baseline: StoredBaseline | None

    @property
    def steps(self) -> list[Step]:
        every = (step for course in self.courses.values() for step in course.steps)
        return sorted(every, key=lambda step: step.at)

    @property
    def outage_at_end(self) -> Outage | None:
        lasting = (each for each in self.outages if each.lasts and each.began <= self.ended <= each.ended)
        return next(lasting, None)


def in_detail(findings: Sequence[Finding]) -> list[Finding]:
    """Those that still stand come first, then the newest."""
    return sorted(findings, key=lambda each: (each.end is None, each.began), reverse=True)[:MOST_IN_DETAIL]


def review_period(history: ServerHistory, since: float, until: float) -> Review | None:
    """None when nothing was recorded in it."""
    period, judgements = read_period(history, since, until), read_judgements(history, until)
    within = [each for each in judgements if each.at >= since]
    times = [*(period.extent or ()), *(each.at for each in within)]
    if not times:
        return None
    began, ended = min(times), max(times)
    findings = findings_since(judgements, since)
    for finding in in_detail(findings):
        last_seen = min(nextafter(finding.seen_until, 0), until)
        finding.snapshot = _snapshot(history, period, finding.stages[-1].at, last_seen)
    outages = list(period.watch.outages)
    if outages and outages[-1].kind == "unwatched" and outages[-1].lasts:
        report = Report(server=Server(), measured=Measured(), checks=[])
    else:
        report = _last_state(history, period, judgements, until)
    if period.watch.extent and until - ended > STOPPED_AFTER_SECONDS:
        outages.append(Outage("unwatched", nextafter(ended, inf), until, lasts=True))
    courses, baseline = courses_of(period, findings), _baseline(history, ended)
    return Review(history.server, began, ended, period, courses, within, findings, outages, report, baseline)


def _last_state(
    history: ServerHistory, period: Period, judgements: Sequence[Judgement], until: float
) -> Report:
    report = _snapshot(history, period, period.starts[-1].at if period.starts else 0, until)
    # A history from before snapshots has only the moments at which a result changed.
    results = {each.id: each for each in report.checks}
    for at, result, _ in judgements:
        if result.id not in results or at > (report.created or 0):
            results[result.id] = replace(result, measured_at=result.measured_at or at)
    return replace(report, checks=[results[each] for each in CHECK_IDS if each in results])


def _snapshot(history: ServerHistory, period: Period, since: float, until: float) -> Report:
    """The last that is known of the server between two moments."""
    query = "SELECT report FROM snapshots WHERE server = ? AND at BETWEEN ? AND ? ORDER BY rowid DESC LIMIT 1"
    texts = [text for (text,) in history.database.read(query, history.server, since, until)]
    if (newest := history.recall("report")) and since <= (newest["created"] or 0) <= until:
        texts = [json.dumps(newest)]
    if texts:
        report = parse_report(texts[0], "a stored report")
    else:
        start = period.start_before(since) or Start(0, None, None, None, None)
        server = Server(model=start.model, version=start.version, k=start.k)
        report = Report(server=server, measured=Measured(), checks=[])
    users = _recent_drafting(history, since, until)
    return replace(report, measured=replace(report.measured, position_rates=users.position_rates))


def _recent_drafting(history: ServerHistory, since: float, until: float) -> Counters:
    query = (
        "SELECT drafts, accepted_by_position FROM windows"
        " WHERE server = ? AND at BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?"
    )
    rows = history.database.read(query, history.server, since, until, RECENT_WINDOWS)
    return Counters.total(
        Counters(drafts, accepted_by_position=tuple(json.loads(each))) for drafts, each in rows
    )


def _baseline(history: ServerHistory, at: float) -> StoredBaseline | None:
    """The one in use now, or the one before it if that was made later."""
    candidates = [history.baseline_in_use(), *history.baselines()]
    return next((each for each in candidates if each and (each.report.created or 0) <= at), None)
