"""The tables that the HTML and the Markdown report share, as plain text."""

from collections.abc import Sequence
from typing import NamedTuple

from specwatch.history.changes import Change
from specwatch.history.findings import Finding
from specwatch.history.period import HIT_ALIGNMENT, PROBE_PREFIX, USERS_ACCEPT_LENGTH, USERS_HIT_RATE
from specwatch.history.review import Review
from specwatch.model.report import Measured
from specwatch.render.wording import (
    baseline_origin,
    duration,
    figure_name,
    figure_value,
    moment,
    start_summary,
)

# A server that flaps must not bury the reader, nor outgrow a bug report.
MOST_ROWS, MOST_FINDINGS = 30, 8


class Table(NamedTuple):
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str


def tables(review: Review) -> list[Table]:
    changes = review.changes
    of_server = [change for change in changes if not change.follows_traffic]
    of_users = [change for change in changes if change.follows_traffic]
    heads = ("When (UTC)", "Figure", "From", "To", "Last restart")
    restarts = [each for each in review.period.starts if each.before and each.at >= review.began]
    return [
        _latest(
            Table("Changes in the server", heads, list(map(_change_row, of_server)), "Measured by probes."),
            "No figure that a probe measures made a step.",
        ),
        _latest(
            Table(
                "Changes in users' figures",
                heads,
                list(map(_change_row, of_users)),
                "These follow the traffic, so alone they prove nothing about the server.",
            ),
            "Neither made a step.",
        ),
        _levels(review),
        _latest(
            Table(
                "Restarts",
                ("When (UTC)", "What changed"),
                [(moment(each.at), start_summary(each)) for each in restarts],
                "",
            ),
            "None was seen.",
        ),
    ]


def shown_findings(review: Review) -> tuple[list[Finding], str]:
    """Those that still stand come first, then the newest; and a note when some are left out."""
    ranked = sorted(review.findings, key=lambda each: (each.ended is None, each.began), reverse=True)
    return ranked[:MOST_FINDINGS], _left_out(len(ranked) - MOST_FINDINGS)


def _latest(table: Table, when_empty: str) -> Table:
    note = f"{table.note} {_left_out(len(table.rows) - MOST_ROWS)}".strip() if table.rows else when_empty
    return table._replace(rows=table.rows[-MOST_ROWS:], note=note)


def _left_out(count: int) -> str:
    return f"{count} earlier ones are left out: choose a shorter period." if count > 0 else ""


def _change_row(change: Change) -> list[str]:
    figure, start = change.figure, change.start
    restart = "None seen"
    if start and start.before:
        when = "just before" if change.with_restart else f"{duration(change.at - start.at)} earlier"
        restart = f"{moment(start.at)}, {when} ({start_summary(start)})"
    values = (figure_value(figure, value) for value in (change.before, change.after))
    return [moment(change.at), figure_name(figure), *values, restart]


def _levels(review: Review) -> Table:
    before = review.baseline.report.measured if review.baseline else Measured()
    in_baseline = {
        USERS_ACCEPT_LENGTH: before.accept_length,
        USERS_HIT_RATE: before.hit_rate,
        HIT_ALIGNMENT: before.hit_alignment,
        **{PROBE_PREFIX + name: length for name, length in before.probe_accept_length.items()},
    }
    rows = []
    for figure, course in review.courses.items():
        values = (course.first_level, course.last_level, in_baseline.get(figure))
        rows.append([figure_name(figure), *("" if v is None else figure_value(figure, v) for v in values)])
    note = baseline_origin(review.baseline) if rows else "Nothing was measured."
    return Table("Levels", ("Figure", "At first", "At the end", "Baseline"), sorted(rows), note)
