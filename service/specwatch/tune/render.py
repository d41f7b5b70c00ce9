"""What `tune` found, for a terminal or as a page with the curves."""

import json
import shlex
from itertools import cycle

import click

from specwatch.model.profile import load_name
from specwatch.render.axes import Tick, ValueAxis
from specwatch.render.charts import Chart, Shape
from specwatch.render.rendering import REPORT_POLICY, render
from specwatch.render.table import columns
from specwatch.render.wording import server_facts
from specwatch.tune.advice import Tuning
from specwatch.tune.predict import Point
from specwatch_probes.text import printable

_COLOURS = ("probe", "users", "first", "second", "third", "fourth")
_MOST_K_LABELS = 12
_KEY = "Decode speed per stream, against k = 0. A figure with ~ is predicted, and the others were measured."


def render_tuning(tuning: Tuning) -> str:
    rows = _rows(tuning)
    sections = [
        [click.style(printable("  ·  ".join(server_facts(tuning.server))), bold=True)],
        [*columns(rows, right=range(len(rows[0]))), click.style(_KEY, dim=True)],
        [printable(line) for line in _remarks(tuning)],
        [click.style(_headline(tuning), bold=True), *filter(None, [_flag(tuning)])],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def tuning_page(tuning: Tuning) -> str:
    return render(
        "tuning.html",
        policy=REPORT_POLICY,
        tuning=tuning,
        headline=_headline(tuning),
        flag=_flag(tuning),
        remarks=_remarks(tuning),
        rows=[[click.unstyle(cell) for cell in row] for row in _rows(tuning)],
        key=_KEY,
        charts=[_chart(tuning)],
    )


def _rows(tuning: Tuning) -> list[list[str]]:
    """A row for each k, since there are more of those than of loads."""
    best = {each.concurrency: each.k for each in tuning.best}

    def cell(streams: int, k: int) -> str:
        if k >= len(curve := tuning.curves[streams]):
            return ""
        point = curve[k]
        text = f"{'' if point.measured else '~'}{point.speedup:.2f}x ({point.tokens_per_second:.1f} tok/s)"
        return click.style(f"best {text}", fg="green", bold=True) if k == best[streams] else text

    ks = range(max(map(len, tuning.curves.values())))
    return [
        ["k", *map(load_name, tuning.curves)],
        *([str(k), *(cell(streams, k) for streams in tuning.curves)] for k in ks),
    ]


def _headline(tuning: Tuning) -> str:
    if not any(best.k for best in tuning.best):
        return "Speculation does not pay at these loads: remove the speculative config."
    if tuning.speculative_config is None:
        return "Speculation does not pay on average over these loads: remove the speculative config."
    if tuning.loses_from is None:
        return f"Speculation pays at {load_name(max(tuning.curves))}, the highest load that was tried."
    return f"Speculation pays, and starts to lose at about {load_name(tuning.loses_from)}."


def _flag(tuning: Tuning) -> str | None:
    config = tuning.speculative_config
    return f"--speculative-config {shlex.quote(json.dumps(config))}" if config else None


def _remarks(tuning: Tuning) -> list[str]:
    confirmed = [
        f"k = {each.k} at {load_name(each.concurrency)} was predicted at {each.predicted:.2f}x, "
        f"and measured at {each.measured:.2f}x."
        for each in tuning.confirmations
    ]
    return confirmed + tuning.notes


def _chart(tuning: Tuning) -> Chart:
    points = [point for curve in tuning.curves.values() for point in curve]
    widest = max(point.k for point in points)
    scale = ValueAxis.fitted(0, max(point.speedup for point in points))

    def across(k: int) -> float:
        return round(3 + 94 * k / widest, 2)

    def place(point: Point) -> str:
        return f"{across(point.k)} {scale.place(point.speedup)}"

    shapes = [Shape("level", "plain", f"M0 {scale.place(1)}H100", "No speculation")]
    for (streams, curve), colour in zip(tuning.curves.items(), cycle(_COLOURS)):
        shapes.append(Shape("line", colour, "M" + "L".join(map(place, curve)), load_name(streams)))
        shapes.append(Shape("dots", colour, "".join(f"M{place(each)}h0" for each in curve if each.measured)))
    ticks = [Tick(across(k), str(k)) for k in range(0, widest + 1, 1 + widest // _MOST_K_LABELS)]
    note = "Dots were measured, and the rest of each line is predicted."
    return Chart("Speed-up by k", note, shapes, ticks, scale.ticks())
