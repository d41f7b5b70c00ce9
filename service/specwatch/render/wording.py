"""Figures, times and verdicts in words, the same on the page and in the report."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from specwatch.history.findings import Finding
from specwatch.history.period import (
    HIT_ALIGNMENT,
    PROBE_ACCEPT_LENGTH,
    PROBE_PREFIX,
    USERS_ACCEPT_LENGTH,
    USERS_HIT_RATE,
    Start,
)
from specwatch.history.server_history import StoredBaseline
from specwatch.model.report import HEADLINES, Report, Server
from specwatch.model.result import STATES, Result

_FIGURE_NAMES = {
    PROBE_ACCEPT_LENGTH: "Accept length, predictable text",
    USERS_ACCEPT_LENGTH: "Accept length, users",
    USERS_HIT_RATE: "Hit rate, users",
    HIT_ALIGNMENT: "Hit grid, tokens",
}


def figure_name(figure: str) -> str:
    return _FIGURE_NAMES.get(figure) or f"Accept length, {figure.removeprefix(PROBE_PREFIX)} prompt"


def figure_value(figure: str, value: float) -> str:
    return format(value, {USERS_HIT_RATE: ".1%", HIT_ALIGNMENT: ",.0f"}.get(figure, ".2f"))


def moment(at: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(pattern)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def shown_state(verdict: Result) -> str:
    return "waived" if verdict.waived else verdict.state


def overall_state(report: Report) -> str:
    return "waived" if report.state == "ok" and any(each.waived for each in report.checks) else report.state


def headline(report: Report) -> str:
    if overall_state(report) == "waived":
        return "Nothing found but what is waived"
    named = [each.id for each in report.checks if shown_state(each) == report.state]
    if report.state in ("regressed", "suspected") or (report.state == "unknown" and len(named) <= 2):
        return f"{HEADLINES[report.state]}: {', '.join(named)}"
    return HEADLINES[report.state]


def tally(report: Report) -> str:
    counts = Counter(map(shown_state, report.checks))
    return ", ".join(f"{counts[state]} {state}" for state in (*STATES, "waived") if counts[state])


def server_facts(server: Server) -> list[str]:
    drafter = server.k and f"{server.method or 'speculative'}, k = {server.k}"
    return [fact for fact in (server.model, server.version and f"vLLM {server.version}", drafter) if fact]


def baseline_origin(baseline: StoredBaseline | None) -> str:
    if baseline is None:
        return "No baseline yet: the first healthy rounds set one."
    when = f" ({moment(baseline.report.created)} UTC)" if baseline.report.created else ""
    if baseline.self_made:
        return f"The baseline is self-made{when}. It cannot show a fault that was there already."
    return f"The baseline is from a file{when}."


def start_summary(start: Start) -> str:
    if start.before is None:
        return "first start seen"
    sides = zip(("model", "vLLM", "k"), start.before, (start.model, start.version, start.k), strict=True)
    changed = [f"{name} {old or 'none'} → {new or 'none'}" for name, old, new in sides if old != new]
    return ", ".join(changed) or "same model, version and k"


def explanation(verdict: Result) -> list[tuple[str, str]]:
    parts = {"Cost": verdict.cost, "Cause": verdict.cause, "Remedy": verdict.remedy, "Waived": verdict.waived}
    return [(label, text) for label, text in parts.items() if text]


def evidence_rows(evidence: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, str]]:
    for key, value in evidence.items():
        name = within + str(key).replace("_", " ")
        if isinstance(value, Mapping):
            yield from evidence_rows(value, f"{name}: ")
        elif isinstance(value, list | tuple):
            yield from ((name, str(item)) for item in value)
        elif value is not None:
            yield name, str(value)


def lifetime(finding: Finding) -> str:
    if finding.began is None:
        return ""
    if finding.ended is None:
        return f"Since {moment(finding.began)} UTC"
    return f"From {moment(finding.began)} UTC; ended after {duration(finding.ended - finding.began)}"
