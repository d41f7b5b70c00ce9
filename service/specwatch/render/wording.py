"""Figures, times and findings in words, the same on the page and in the report."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from math import inf
from typing import Any, NamedTuple

from specwatch.history.figures import describe
from specwatch.history.findings import Finding, Judgement
from specwatch.history.outages import Outage
from specwatch.history.period import Period, Start
from specwatch.history.server_history import StoredBaseline
from specwatch.model.report import Measured, Report, Server
from specwatch.model.result import FINDINGS, STATES, Result

OUTAGES = {"down": "vLLM is down", "asleep": "vLLM is asleep", "unwatched": "specwatch is not running"}
EVENTS = ("Restarts and outages", ("When (UTC)", "What happened"))


class Table(NamedTuple):
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str


def figure_value(figure: str, value: float) -> str:
    return format(value, describe(figure).form)


def moment(at: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(pattern)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def shown_state(result: Result) -> str:
    return "waived" if result.waived else result.state


def overall_state(report: Report) -> str:
    return "waived" if report.state == "ok" and any(each.waived for each in report.checks) else report.state


def verdict(report: Report, outage: str | None) -> tuple[str, str]:
    """The state and the headline. A server that does not serve says that first, and is never green."""
    state = overall_state(report)
    if outage is None:
        return state, report.headline
    found = ", ".join(each.id for each in report.checks if each.is_finding)
    return state if state in FINDINGS else "unknown", OUTAGES[outage] + (found and f": {found}")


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


def explanation(result: Result) -> list[tuple[str, str]]:
    parts = {
        "Cost": result.cost,
        "Cause": result.cause,
        "Remedy": result.remedy,
        "Waived": result.waived,
        "Waiver": result.waiver_lapsed,
    }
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


def block_sizes(measured: Measured) -> list[str]:
    sizes = {
        "reported block": measured.reported_block_size,
        "attention block": measured.attention_block_size,
        "scheduler block": measured.scheduler_block_size,
        "hit alignment": measured.hit_alignment,
    }
    return [f"{name} {size}" for name, size in sizes.items() if size]


def lifetime(finding: Finding) -> str:
    if finding.end is None:
        return f"Since {moment(finding.began)} UTC"
    return f"From {moment(finding.began)} UTC; ended after {duration(finding.end.at - finding.began)}"


def earlier_stages(finding: Finding) -> list[Judgement]:
    """What it said before its last stage, each text at its first time."""
    first = {each.result.summary: each for each in reversed(finding.stages)}
    del first[finding.result.summary]
    return sorted(first.values(), key=lambda each: each.at)


def last_stage_began(finding: Finding) -> float:
    return next(each.at for each in finding.stages if each.result.summary == finding.result.summary)


def outcome(finding: Finding, period: Period) -> str:
    if finding.end is None:
        retested = finding.seen_until == inf
        return "It still stands." if retested else f"Not tested again since {moment(finding.seen_until)}."
    at, result = finding.end.at, finding.end.result
    if result.is_finding:
        return f"Another finding took its place at {moment(at)}."
    start = period.start_before(at)
    restarted = start is not None and start.at > finding.stages[-1].at
    how = f"after the restart at {moment(start.at)} ({start_summary(start)})" if start and restarted else ""
    if result.state == "ok":
        return f"Cleared at {moment(at)}, {how or 'with no restart'}."
    return f"No longer checked from {moment(at)}{how and ', '}{how}. {result.summary}"


def restart_before(at: float, start: Start | None, *, just_before: bool = False) -> str:
    if start is None or start.before is None:
        return "None seen"
    when = "just before" if just_before else f"{duration(at - start.at)} earlier"
    return f"{moment(start.at)}, {when} ({start_summary(start)})"


def outage_summary(outage: Outage) -> str:
    length = f"{'at least ' * outage.lasts}{duration(outage.ended - outage.began)}"
    return f"{OUTAGES[outage.kind].replace(' is ', ' was ')} for {length}"


def events(period: Period, outages: Iterable[Outage], since: float) -> list[tuple[float, str]]:
    """The restarts and the outages, in order of time."""
    restarts = (each for each in period.starts if each.before and each.at >= since)
    told = [(each.at, f"Restart: {start_summary(each)}") for each in restarts]
    told += [(each.began, ": ".join(filter(None, (outage_summary(each), each.reason)))) for each in outages]
    return sorted(told)


def code_spans(text: str) -> list[str]:
    """The parts of a sentence, of which every second one stood between backticks."""
    return re.split(r"`([^`]+)`", text)
