"""A report as a person takes it in at a glance: the figures, the checks, then the findings."""

import shutil
import textwrap
from itertools import zip_longest

import click

from specwatch.model.comparison import Comparison, Figure
from specwatch.model.report import PREDICTABLE, Measured, Report
from specwatch.model.result import Result, State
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
        _comparison(report.comparison) if report.comparison else [],
        [line for verdict in report.checks for line in _check_line(verdict)],
        *map(_finding, findings),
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
    columns = [
        (f"{name} {length:.2f}", rates or [])
        for name, length, rates in (
            ("probe", probe, measured.probe_position_rates),
            ("users", measured.accept_length, measured.position_rates),
        )
        if length
    ]
    heads = "".join(head.ljust(_BAR_WIDTH + 8) for head, _ in columns)
    lines = [_row("Accept length", heads.rstrip() or "not measured")]
    for position, rates in enumerate(zip_longest(*(rates for _, rates in columns))):
        lines.append(f"  position {position}".ljust(_LABEL_WIDTH) + "".join(map(_bar, rates)).rstrip())
    hit_rate = (
        "not measured" if measured.hit_rate is None else f"{measured.hit_rate:.1%} of users' prompt tokens"
    )
    lines.append(_row("Hit rate", hit_rate))
    alignment = measured.hit_alignment
    sizes = {
        "reported": measured.reported_block_size,
        "attention": measured.attention_block_size,
        # Only the log states it, but it is a multiple of the grid.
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


def _comparison(comparison: Comparison) -> list[str]:
    width = max((len(figure.name) for figure in comparison.figures), default=0) + 2
    lines = [
        click.style(f"{'Against the baseline':<{width + 2}}{'before':>9}{'after':>9}   change", bold=True)
    ]
    lines += [_figure_line(figure, width) for figure in comparison.figures]
    gains = ((comparison.tokens_won_per_request, "request"), (comparison.tokens_won_per_step, "step"))
    won = [f"{tokens:,} tokens won per {unit}" for tokens, unit in gains if tokens and tokens > 0]
    if comparison.fixed:
        lines.append(
            click.style(f"Fixed: {'; '.join([', '.join(comparison.fixed), *won])}.", fg="green", bold=True)
        )
    if comparison.worse:
        lines.append(click.style(f"Got worse: {', '.join(comparison.worse)}.", fg="red", bold=True))
    return lines


def _figure_line(figure: Figure, width: int) -> str:
    def shown(value: float | None) -> str:
        if value is None:
            return "?"
        return (
            f"{value:.1%}"
            if "rate" in figure.name.split()
            else f"{value:.2f}"
            if value % 1 or value < 16
            else f"{value:.0f}"
        )

    moved = f"{figure.after / figure.before - 1:+.0%}" if figure.before and figure.after is not None else ""
    change = {
        "better": click.style(f"{moved} better", fg="green"),
        "worse": click.style(f"{moved} worse", fg="red"),
        "same": "no difference",
        "too noisy": f"{moved}, too noisy to say",
        "not comparable": click.style(moved and f"{moved}, under other traffic", dim=True),
    }[figure.change]
    return f"  {printable(figure.name):<{width}}{shown(figure.before):>9}{shown(figure.after):>9}   {change}"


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
