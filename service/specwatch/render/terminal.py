"""A report as a person takes it in at a glance: the figures, the checks, then the findings."""

import shutil
import textwrap
from itertools import zip_longest

import click

from specwatch.model.profile import load_name
from specwatch.model.report import PREDICTABLE, Advice, Measured, Report
from specwatch.model.result import Result, State
from specwatch.render.comparison import comparison_lines, profile_lines
from specwatch_probes.text import printable

_COLOURS: dict[State, str | None] = {
    "ok": "green",
    "regressed": "red",
    "suspected": "yellow",
    "unknown": "magenta",
    "skipped": None,
}
_LABEL_WIDTH = 15
_BAR_WIDTH = 20


def render_report(report: Report) -> str:
    findings = [verdict for verdict in report.checks if verdict.is_finding]
    sections = [
        [_title(report)],
        render_figures(report.measured),
        profile_lines(report.profile, report.measured.kv_capacity_tokens) if report.profile else [],
        comparison_lines(report.comparison) if report.comparison else [],
        [line for verdict in report.checks for line in _check_line(verdict)],
        *map(_finding, findings),
        *map(_advice, report.advice),
        _closing(report),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _title(report: Report) -> str:
    server = report.server
    drafter = f"{server.method or 'speculative'}, k = {server.k}" if server.k else None
    parts = [server.model, server.version and f"vLLM {server.version}", drafter, server.url]
    return click.style(printable("  ·  ".join(filter(None, parts)) or "vLLM"), bold=True)


def render_figures(measured: Measured) -> list[str]:
    probe = measured.probe_accept_length.get(PREDICTABLE)
    # vLLM's totals also hold the probes of earlier runs.
    whose = "users" if measured.window_seconds else "all traffic"
    columns = [
        (f"{name} {length:.2f}", rates or [])
        for name, length, rates in (
            ("probe", probe, measured.probe_position_rates),
            (whose, measured.accept_length, measured.position_rates),
        )
        if length
    ]
    heads = "".join(head.ljust(_BAR_WIDTH + 8) for head, _ in columns)
    lines = [_row("Accept length", heads.rstrip() or "not measured")]
    for position, rates in enumerate(zip_longest(*(rates for _, rates in columns))):
        lines.append(f"  position {position}".ljust(_LABEL_WIDTH) + "".join(map(_bar, rates)).rstrip())
    hit_rate = (
        "not measured"
        if measured.hit_rate is None
        else f"{measured.hit_rate:.1%} of prompt tokens, for {whose}"
    )
    external = (
        f", and {measured.external_hit_rate:.1%} more through the connector"
        if measured.external_hit_rate
        else ""
    )
    lines.append(_row("Hit rate", hit_rate + external))
    if speedup := measured.speedup:
        lines.append(
            _row("Speed-up", f"{speedup.ratio:.2f}x from speculation, at {load_name(speedup.concurrency)}")
        )
    alignment = measured.hit_alignment
    sizes = {
        "reported": measured.reported_block_size,
        "attention": measured.attention_block_size,
        # Only the log states it, but it is a multiple of the alignment.
        "scheduler": measured.scheduler_block_size or (alignment and f"at least {alignment}"),
        "hits land on": alignment,
    }
    lines.append(_row("Block sizes", "  ·  ".join(f"{name} {size or '?'}" for name, size in sizes.items())))
    return lines


def _row(label: str, text: str) -> str:
    return click.style(label.ljust(_LABEL_WIDTH), bold=True) + text


def _bar(rate: float | None) -> str:
    if rate is None:
        return " " * (_BAR_WIDTH + 8)
    filled = round(rate * _BAR_WIDTH)
    bar = click.style("█" * filled, fg="cyan") + click.style("░" * (_BAR_WIDTH - filled), dim=True)
    return f"{bar} {rate:4.0%}   "


def _check_line(verdict: Result) -> list[str]:
    state = "waived" if verdict.waived else verdict.state
    head = (
        click.style(f"{state:<10}", fg=_COLOURS[verdict.state], dim=state == "skipped") + f"{verdict.id:<20}"
    )
    if verdict.is_finding:
        return [head + "See below."]
    return _wrapped(head, verdict.summary, dim=state == "skipped")


def _finding(verdict: Result) -> list[str]:
    title = f"{verdict.state.upper()}  {verdict.id}"
    lines = [click.style(title, fg=_COLOURS[verdict.state], bold=True)]
    parts = {
        "Found": verdict.summary,
        "Cost": verdict.cost,
        "Cause": verdict.cause,
        "Remedy": verdict.remedy,
        "Waived": verdict.waived,
        "Waiver": verdict.waiver_lapsed,
    }
    for label, text in parts.items():
        lines += _wrapped(click.style(f"  {label:<8}", bold=True), text) if text else []
    for frame in verdict.evidence.get("frames", ()):
        lines += _wrapped("  at      ", frame, dim=True)
    if verdict.waiver:
        pasted = ["To accept it, add under `waivers:` in the config:", *verdict.waiver.splitlines()]
        lines += [click.style(f"  {printable(line)}", dim=True) for line in pasted]
    return lines


def _advice(advice: Advice) -> list[str]:
    parts = {"Found": advice.summary, "Remedy": advice.remedy}
    rows = (_wrapped(click.style(f"  {label:<8}", bold=True), text) for label, text in parts.items())
    return [
        click.style(f"ADVICE  {advice.id}", fg="cyan", bold=True),
        *(line for row in rows for line in row),
    ]


def _wrapped(head: str, text: str, *, dim: bool = False) -> list[str]:
    indent = len(click.unstyle(head))
    width = max(min(shutil.get_terminal_size((110, 24)).columns, 110) - indent, 30)
    # Flags and paths must survive a copy.
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False, break_long_words=False)
    return [
        (" " * indent if number else head) + click.style(line, dim=dim) for number, line in enumerate(lines)
    ]


def _closing(report: Report) -> list[str]:
    state, cost = report.state, report.cost
    spent = (
        f"  Probes took {cost.requests} requests, {cost.computed_prompt_tokens:,} prompt and "
        f"{cost.output_tokens:,} output tokens, {cost.seconds:.1f} s."
    )
    return [
        click.style(f"{report.headline}.", fg=_COLOURS[state], bold=True)
        + (click.style(spent, dim=True) if cost.requests else "")
    ]
