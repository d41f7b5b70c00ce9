"""An audit for the terminal: the findings, the worst first, then what could not be judged."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence

import click

from specwatch.audit.deployment import moment
from specwatch.audit.outcome import Audit, AuditedServer
from specwatch.model.result import Result
from specwatch_probes.text import printable

MOST_NAMES = MOST_DOUBTS = 8
_COLOURS = {"ok": "green", "regressed": "red", "suspected": "yellow", "unknown": "magenta"}


def explained(entry: Sequence[tuple[AuditedServer, Result]]) -> list[tuple[str, str]]:
    """One fault, told by the first pod that had it."""
    result = entry[0][1]
    standing = [each for each in entry if not (each[0].gone or each[1].evidence["ended"])]
    ended = max(each.evidence["ended"] or server.last_seen for server, each in entry)
    state = f"It stands on {len(standing)} of them." if len(entry) > 1 else "It stands."
    parts = {
        "Found": result.summary,
        "When": f"{result.evidence['when']} {state if standing else f'It ended at {moment(ended)}.'}",
        "Changed": "; ".join(result.evidence["changed_at_restart"]),
        "Cost": result.cost,
        "Cause": result.cause,
        "Remedy": result.remedy,
        "How sure": result.evidence["confidence"],
        "To decide": standing[0][1].evidence["command"] if standing else None,
    }
    return [(label, text) for label, text in parts.items() if text]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def notes(audit: Audit) -> Iterator[tuple[str, str]]:
    yield from (("Problem", problem) for problem in audit.problems)
    if audit.gaps:
        yield "No data", listed([f"{moment(start)} to {moment(end)}" for start, end in audit.gaps])
    doubts = list(audit.doubts().items())
    yield from (("Unknown", f"{listed(names)}: {reason}") for reason, names in doubts[:MOST_DOUBTS])
    if rest := [name for _, names in doubts[MOST_DOUBTS:] for name in names]:
        yield "Unknown", f"{listed(rest)}: --json gives each reason."
    for each in audit.advice:
        yield from (("Advice", f"{each.model}: {advice.summary} {advice.remedy}") for advice in each.advice)


def render_audit(audit: Audit) -> str:
    period = f"{moment(audit.since)} to {moment(audit.until)}, in steps of {audit.step_seconds} s"
    sections = [[click.style(f"{audit.source}  ·  {period}", bold=True)]]
    for entry in audit.findings():
        server, result = entry[0]
        title = click.style(f"{result.state.upper()}  {result.id}", fg=_COLOURS[result.state], bold=True)
        rows = [
            ("Pods" if len(entry) > 1 else "Pod", listed([each.name for each, _ in entry])),
            *explained(entry),
        ]
        sections.append([f"{title}  {printable(server.model or '')}", *(_row(*row) for row in rows)])
    sections.append([_row(*note) for note in notes(audit)])
    sections.append([click.style(audit.headline, fg=_COLOURS.get(audit.state), bold=True)])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _row(label: str, text: str) -> str:
    width = max(min(shutil.get_terminal_size((110, 24)).columns, 110) - 13, 30)
    # A command must survive a copy.
    wrapped = textwrap.wrap(printable(text), width, break_on_hyphens=False, break_long_words=False)
    lines = [printable(text)] if label == "To decide" else wrapped
    return click.style(f"  {label:<11}", bold=True) + f"\n{'':13}".join(lines)
