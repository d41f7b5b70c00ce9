"""A comparison and a speed profile, for a terminal or a pull request."""

import click

from specwatch.model.comparison import Comparison, Figure
from specwatch.model.profile import Estimate, Profile
from specwatch.render.table import Rows, columns, markdown_table, markdown_text
from specwatch_probes.text import printable

_UNITS = {"decode": " tok/s", "throughput": " tok/s", "prefill": " tok/s", "kv-capacity": " tokens"}
_COLOURS = {"better": "green", "worse": "red", "too noisy": "magenta"}
_HEADLINE_COLOURS = {"ok": "green", "regressed": "red", "unknown": "magenta"}
_NUMBERS = range(1, 4)


def comparison_lines(comparison: Comparison) -> list[str]:
    """Without its headline, which `check` has one of its own for."""
    differences = columns(_differences(comparison)) if comparison.differences else [_NO_DIFFERENCE]
    return [
        *differences,
        "",
        *columns(_figures(comparison), right=_NUMBERS),
        *map(printable, _remarks(comparison)),
    ]


def render_comparison(comparison: Comparison) -> str:
    headline = click.style(
        f"{printable(comparison.headline)}.", fg=_HEADLINE_COLOURS[comparison.state], bold=True
    )
    return "\n".join([*comparison_lines(comparison), "", headline])


def comparison_markdown(comparison: Comparison) -> str:
    sections = [
        markdown_table(_differences(comparison)) if comparison.differences else [_NO_DIFFERENCE],
        markdown_table(_figures(comparison), right=_NUMBERS),
        [f"- {markdown_text(remark)}" for remark in _remarks(comparison)],
        [f"**{markdown_text(comparison.headline)}.**"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def profile_lines(profile: Profile, capacity: int | None) -> list[str]:
    rows = [
        [
            str(load.concurrency),
            _estimate(load.decode, "decode"),
            _estimate(load.throughput, "throughput"),
            _estimate(load.ttft_cold, "ttft"),
            _estimate(load.ttft_warm, "ttft"),
            _estimate(load.accept, "accept"),
        ]
        for load in profile.loads
    ]
    head = ["Streams", "decode per stream", "throughput", "cold ttft", "warm ttft", "accept length"]
    lines = columns([head, *rows], right=range(len(head)))
    prefill = "No long prompt was sent, since the drafter is failing."
    if profile.prompt_tokens:
        speed = _estimate(profile.prefill, "prefill")
        prefill = f"Prefill {speed} and ttft are for {profile.prompt_tokens:,} prompt tokens."
    lines.append(f"{prefill} KV capacity: {_amount(capacity, 'kv-capacity')}. Intervals are 95%.")
    if not profile.settled:
        lines.append("The time was spent before every interval was narrow; --load-seconds allows more.")
    if profile.beside_users:
        lines.append("Users' requests ran too, so the loads were higher than these.")
    return lines


_NO_DIFFERENCE = "The servers have the same version, drafter, blocks and capacity, as far as the reports say."


def _differences(comparison: Comparison) -> Rows:
    rows = ([each.name, printable(each.before), printable(each.after)] for each in comparison.differences)
    return [["What differs", "before", "after"], *rows]


def _figures(comparison: Comparison) -> Rows:
    return [["Figure", "before", "after", "change", "95% interval", "result"], *map(_row, comparison.figures)]


def _row(figure: Figure) -> list[str]:
    kind = figure.kind or ("share" if "rate" in figure.name.split() else "")
    moved = f"{figure.after / figure.before - 1:+.0%}" if figure.before and figure.after is not None else ""
    low, high = figure.interval or (0, 0)
    words = {
        "same": f"same within {figure.margin:.0%}" if figure.margin else "same",
        "too noisy": "too noisy to say",
    }.get(figure.change, figure.change)
    return [
        printable(figure.name),
        _amount(figure.before, kind),
        _amount(figure.after, kind),
        moved,
        f"{low:+.0%} to {high:+.0%}" if low != high else "",
        click.style(words, fg=_COLOURS.get(figure.change), dim=figure.change == "not comparable"),
    ]


def _remarks(comparison: Comparison) -> list[str]:
    gains = ((comparison.tokens_won_per_request, "request"), (comparison.tokens_won_per_step, "step"))
    won = [f"{tokens:,} tokens won per {unit}" for tokens, unit in gains if tokens and tokens > 0]
    fixed = [f"Fixed: {'; '.join([', '.join(comparison.fixed), *won])}."] if comparison.fixed else []
    return [*fixed, *(each.summary for each in comparison.requirements), *comparison.notes]


def _estimate(estimate: Estimate | None, kind: str) -> str:
    if estimate is None:
        return "-"
    spread = f" ±{estimate.interval[1] / estimate.value - 1:.0%}" if estimate.interval else ""
    return _amount(estimate.value, kind) + spread


def _amount(value: float | None, kind: str) -> str:
    if value is None:
        return "?"
    if kind == "share":
        return f"{value:.1%}"
    if kind == "ttft":
        return f"{value * 1000:,.0f} ms"
    digits = 0 if value >= 100 or (value >= 16 and not value % 1) else 1 if value >= 16 else 2
    return f"{value:,.{digits}f}{_UNITS.get(kind, '')}"
