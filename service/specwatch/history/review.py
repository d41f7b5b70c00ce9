"""Everything that a report says about one server and one period."""

import json
from dataclasses import dataclass, replace
from functools import reduce

from specwatch.history.changes import Change, Course, course_of
from specwatch.history.findings import Finding, Judgement, findings_since, read_judgements
from specwatch.history.period import Period, read_period
from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch.model.report import Measured, Report, Server
from specwatch.model.report_file import parse_report
from specwatch.model.result import CHECK_IDS
from specwatch_probes.metrics.counters import Counters

RECENT_WINDOWS = 60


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
    # How things stood at the end.
    report: Report
    baseline: StoredBaseline | None

    @property
    def changes(self) -> list[Change]:
        every = (change for course in self.courses.values() for change in course.changes)
        return sorted(every, key=lambda change: change.at)


def review_period(history: ServerHistory, since: float, until: float) -> Review | None:
    """None when nothing was recorded in it."""
    period, judgements = read_period(history, since, until), read_judgements(history, until)
    within = [each for each in judgements if each.at >= since]
    times = [*(period.extent or ()), *(each.at for each in within)]
    if not times:
        return None
    latest = {each.verdict.id: each.verdict for each in judgements}
    server, measured = _last_state(history, period, until)
    return Review(
        name=history.server,
        began=min(times),
        ended=max(times),
        period=period,
        courses={figure: course for figure in period.samples if (course := course_of(period, figure))},
        judgements=within,
        findings=findings_since(judgements, since),
        report=Report(
            server=server, measured=measured, checks=[latest[each] for each in CHECK_IDS if each in latest]
        ),
        baseline=history.baseline_in_use(),
    )


def _last_state(history: ServerHistory, period: Period, until: float) -> tuple[Server, Measured]:
    stored = history.recall("report")
    report = parse_report(json.dumps(stored), "the stored report") if stored else None
    server, measured = (report.server, report.measured) if report else (Server(), Measured())
    # Only the newest report is kept, and it says nothing about a period that ended before it.
    if report and (report.created or 0) > until:
        server, measured = Server(url=server.url), Measured()
    start = period.starts[-1] if period.starts else None
    if start:
        server = replace(server, model=start.model, version=start.version, k=start.k)
    users = _recent_drafting(history, start.at if start else 0, until)
    return server, replace(measured, position_rates=users.position_rates)


def _recent_drafting(history: ServerHistory, since: float, until: float) -> Counters:
    query = (
        "SELECT drafts, accepted_by_position FROM windows"
        " WHERE server = ? AND at BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?"
    )
    rows = history.database.read(query, history.server, since, until, RECENT_WINDOWS)
    windows = (Counters(drafts, accepted_by_position=tuple(json.loads(counts))) for drafts, counts in rows)
    return reduce(Counters.plus, windows, Counters())
