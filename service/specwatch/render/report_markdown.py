"""The report as Markdown for a public bug report. It is written from the public part of a review alone."""

import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from specwatch.history.findings import Finding
from specwatch.history.review import Review, in_detail
from specwatch.model.report import Report
from specwatch.render import wording
from specwatch.render.public import public_review
from specwatch.render.report_tables import closing_label, closing_verdict, findings_table, tables
from specwatch.render.vocabulary import LEFT_OUT
from specwatch.render.wording import Table
from specwatch_probes.text import printable

# An underscore inside a word means nothing to Markdown, and flags and metrics are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub refuses a report of over 65,536 characters.
MOST_TRANSCRIPT_LINES, MOST_EARLIER_STAGES = 20, 5


def as_markdown(review: Review) -> str:
    return "\n\n".join(filter(None, _blocks(public_review(review)))) + "\n"


def _blocks(review: Review) -> Iterator[str]:
    label = closing_label(review)
    yield "## specwatch report"
    yield _listed(
        [
            ("Period", f"{wording.moment(review.began)} to {wording.moment(review.ended)} UTC"),
            (label, closing_verdict(review)[1]),
            *_server(review.report),
            ("Written by", f"specwatch {version('specwatch')}"),
        ]
    )
    yield from _table(findings_table(review))
    for finding in in_detail(review.findings):
        yield from _finding(finding, review)
    others = [
        (each.id, each.state, each.summary, wording.moment(each.measured_at) if each.measured_at else "")
        for each in review.report.checks
        if not each.is_finding
    ]
    checks = Table(f"Other checks ({label.lower()})", ("Check", "State", "Reason", "Measured"), others, "")
    for table in [*tables(review), *[checks] * bool(others)]:
        yield from _table(table)
    yield (
        f"Names, addresses, replies and text from a log or an error are left out ({LEFT_OUT}), "
        "and models are numbered. Add the model, the launch line and any traceback yourself."
    )


def _server(report: Report) -> list[tuple[str, str]]:
    measured = report.measured
    lengths = measured.probe_accept_length
    facts = {
        "Server": "; ".join(wording.server_facts(report.server)),
        "Blocks": ", ".join(wording.block_sizes(measured)),
        "Accept length of probes": ", ".join(f"{name} {length:.2f}" for name, length in lengths.items()),
        "Accepted by position, probe": " ".join(
            f"{rate:.2f}" for rate in measured.probe_position_rates or ()
        ),
        "Accepted by position, users": " ".join(f"{rate:.2f}" for rate in measured.position_rates or ()),
    }
    return [(label, text) for label, text in facts.items() if text]


def _finding(finding: Finding, review: Review) -> Iterator[str]:
    result = finding.result
    yield f"### {_text(f'{result.id}: {wording.shown_state(result)}')}"
    earlier = wording.earlier_stages(finding)[:MOST_EARLIER_STAGES]
    yield _listed(
        [
            ("When", wording.lifetime(finding)),
            *((f"Found at {wording.moment(each.at)}", each.result.summary) for each in earlier),
            (f"Found at {wording.moment(wording.last_stage_began(finding))}", result.summary),
            *wording.explanation(result),
            ("Outcome", wording.outcome(finding, review.period)),
            *(_server(finding.snapshot) if finding.snapshot else ()),
        ]
    )
    evidence = [f"{name}: {value}" for name, value in wording.evidence_rows(result.evidence)]
    transcript = finding.stages[-1].transcript[-MOST_TRANSCRIPT_LINES:]
    for title, lines in (("Evidence:", evidence), ("The last probes:", transcript)):
        if lines:
            yield title
            # Unlike a fence, indentation cannot be closed from inside.
            yield "\n".join(f"    {printable(line)}" for line in lines)


def _table(table: Table) -> Iterator[str]:
    yield f"### {table.title}"
    if table.rows:
        rows = [table.heads, ["---"] * len(table.heads), *table.rows]
        yield "\n".join(f"| {' | '.join(map(_text, row))} |" for row in rows)
    yield _text(table.note)


def _listed(parts: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{label}:** {_text(text)}" for label, text in parts)


def _text(text: str) -> str:
    """Commands stay code, and nothing else is markup."""
    return "".join(
        "`" + part.replace("|", r"\|") + "`" if number % 2 else _MARKUP.sub(r"\\\g<0>", part)
        for number, part in enumerate(wording.code_spans(printable(text)))
    )
