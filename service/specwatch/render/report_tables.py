"""The tables that the HTML and the Markdown report share, as plain text."""

from specwatch.history.changes import POOL_SECONDS, Course, Step
from specwatch.history.figures import describe, figures_of
from specwatch.history.findings import Finding
from specwatch.history.review import MOST_IN_DETAIL, Review
from specwatch.render import wording
from specwatch.render.spacing import OVERDUE, usual_interval
from specwatch.render.wording import Table, figure_value, moment

# A server that flaps must not bury the reader, nor outgrow a bug report.
MOST_ROWS = 30


def closing_verdict(review: Review) -> tuple[str, str]:
    return wording.verdict(review.report, review.outage_at_end.kind if review.outage_at_end else None)


def closing_label(review: Review) -> str:
    """What specwatch saw last is not how a period ended, if it stopped long before."""
    stopped = any(each.began > review.ended for each in review.outages)
    return f"Last seen, {moment(review.ended)}" if stopped else "At the end"


def findings_table(review: Review) -> Table:
    rows = [_finding_row(each, review) for each in review.findings]
    note = f"{MOST_IN_DETAIL} of them are shown in detail." if len(rows) > MOST_IN_DETAIL else ""
    table = Table("Findings", ("When (UTC)", "Check", "Last restart", "Outcome"), rows, note)
    return _latest(table, "No check found anything.")


def tables(review: Review) -> list[Table]:
    heads, steps = ("When (UTC)", "Figure", "From", "To", "Last restart"), review.steps
    of_server = [_step_row(step) for step in steps if not step.follows_traffic]
    of_users = [_step_row(step) for step in steps if step.follows_traffic]
    caveat = "These follow the traffic, so alone they prove nothing about the server."
    events = [(moment(at), text) for at, text in wording.events(review.period, review.outages, review.began)]
    return [
        _latest(
            Table("Changes in the server", heads, of_server, "Measured by probes."),
            "None of the charted figures made a step." if review.courses else "Nothing was measured.",
        ),
        _latest(Table("Changes in users' figures", heads, of_users, caveat), "None made a step."),
        _levels(review),
        _latest(Table(*wording.EVENTS, events, ""), "None was seen."),
    ]


def _latest(table: Table, when_empty: str) -> Table:
    surplus = len(table.rows) - MOST_ROWS
    left_out = f"{surplus} earlier ones are left out: choose a shorter period." if surplus > 0 else ""
    note = f"{table.note} {left_out}".strip() if table.rows else when_empty
    return table._replace(rows=table.rows[-MOST_ROWS:], note=note)


def _finding_row(finding: Finding, review: Review) -> list[str]:
    return [
        moment(finding.began),
        f"{finding.result.id}: {wording.shown_state(finding.result)}",
        wording.restart_before(finding.began, review.period.start_before(finding.began)),
        wording.outcome(finding, review.period),
    ]


def _step_row(step: Step) -> list[str]:
    values = (figure_value(step.figure, value) for value in (step.before, step.after))
    restart = wording.restart_before(step.at, step.start, just_before=step.with_restart)
    return [moment(step.at), describe(step.figure).title, *values, restart]


def _levels(review: Review) -> Table:
    in_baseline = figures_of(review.baseline.report.measured) if review.baseline else {}
    rows = []
    for figure, course in review.courses.items():
        last, before = figure_value(figure, course.last_level), in_baseline.get(figure)
        if not _reaches_the_end(review, figure, course):
            last = f"not measured since {moment(course.last_measured)}, when it was {last}"
        first = figure_value(figure, course.first_level)
        rows.append([describe(figure).title, first, last, figure_value(figure, before) if before else ""])
    note = wording.baseline_origin(review.baseline) if rows else "Nothing was measured."
    return Table("Levels", ("Figure", "At first", closing_label(review), "Baseline"), sorted(rows), note)


def _reaches_the_end(review: Review, figure: str, course: Course) -> bool:
    start = review.period.start_before(review.ended)
    if review.outage_at_end or (start and start.at > course.last_measured):
        return False
    longest = max(OVERDUE * usual_interval(review.period, figure), POOL_SECONDS)
    return review.ended - course.last_measured <= longest
