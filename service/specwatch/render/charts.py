"""Turns series into the shapes of an SVG chart. Places are percentages, so a chart fits any width."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from specwatch.render.axes import SHARES, Tick, TimeAxis, ValueAxis

Point = tuple[float, float]
# With more measurements than this, dots would hide the line.
MOST_DOTS = 40
MOST_POSITION_LABELS = 12


class Series(NamedTuple):
    label: str
    colour: str
    # Points that are joined. Between one run and the next is a gap.
    runs: list[list[Point]]
    # The points that were measured, and not just held until the next.
    measured: list[Point]


class Level(NamedTuple):
    """A dashed line to compare with. One without a label shares another's entry in the legend."""

    label: str | None
    colour: str
    value: float


class Shape(NamedTuple):
    kind: Literal["line", "dots", "level", "bars"]
    colour: str
    path: str
    label: str | None = None


class Band(NamedTuple):
    """A time that is marked on a chart."""

    kind: Literal["outage", "finding"]
    left: float
    width: float
    label: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    note: str
    # None of them when nothing was measured.
    shapes: list[Shape] = field(default_factory=list)
    across: list[Tick] = field(default_factory=list)
    up: list[Tick] = field(default_factory=list)
    restarts: Sequence[Tick] = ()
    bands: Sequence[Band] = ()


@dataclass(frozen=True, slots=True)
class Timeline:
    """What the charts over time have in common."""

    axis: TimeAxis
    restarts: list[Tick]
    bands: Sequence[Band] = ()

    def lines(
        self, title: str, note: str, series: Sequence[Series], levels: Sequence[Level], bottom: float | None
    ) -> Chart:
        """With no `bottom`, the values are shares."""
        values = [value for each in series for _, value in each.measured]
        if not values:
            return Chart(title, note)
        highest = max(values + [level.value for level in levels])
        scale = SHARES if bottom is None else ValueAxis.fitted(bottom, highest)
        shapes = [shape for each in series if each.measured for shape in self._draw(each, scale)]
        shapes += [
            Shape("level", level.colour, f"M0 {scale.place(level.value)}H100", level.label)
            for level in levels
        ]
        return Chart(title, note, shapes, self.axis.ticks(), scale.ticks(), self.restarts, self.bands)

    def sums(self, title: str, note: str, label: str, amounts: Sequence[Point], bars: int) -> Chart:
        width = 100 / bars
        by_bar = groupby(amounts, lambda point: min(int(self.axis.place(point[0]) / width), bars - 1))
        totals = {bar: sum(amount for _, amount in points) for bar, points in by_bar}
        if not totals:
            return Chart(title, note)
        scale = ValueAxis.fitted(0, max(totals.values()))
        path = "".join(_bar(bar * width, 0.75 * width, scale.place(total)) for bar, total in totals.items())
        shapes = [Shape("bars", "probe", path, label)]
        return Chart(title, note, shapes, self.axis.ticks(), scale.ticks(), self.restarts, self.bands)

    def _draw(self, series: Series, scale: ValueAxis) -> list[Shape]:
        def placed(points: Sequence[Point]) -> list[str]:
            return [f"{self.axis.place(at)} {scale.place(value)}" for at, value in points]

        few = len(series.measured) <= MOST_DOTS
        dots = series.measured if few else [run[0] for run in series.runs if len(run) <= 2]
        line = "".join("M" + "L".join(placed(run)) for run in series.runs)
        return [
            Shape("line", series.colour, line, series.label),
            Shape("dots", series.colour, "".join(f"M{place}h0" for place in placed(dots))),
        ]


def position_chart(
    title: str, note: str, rates: Sequence[tuple[str, str, Sequence[float]]], baseline: Sequence[float]
) -> Chart:
    """`rates` has the label, the colour and the share at each position of each set of bars."""
    if not rates:
        return Chart(title, note)
    positions = max(len(baseline), *(len(shares) for _, _, shares in rates))
    slot = 100 / positions
    width = 0.76 * slot / len(rates)
    shapes = []
    for number, (label, colour, shares) in enumerate(rates):
        offset = 0.12 * slot + number * width
        bars = (
            _bar(at * slot + offset, 0.92 * width, SHARES.place(share)) for at, share in enumerate(shares)
        )
        shapes.append(Shape("bars", colour, "".join(bars), label))
    if baseline:
        marks = (f"M{at * slot:.2f} {SHARES.place(share)}h{slot:.2f}" for at, share in enumerate(baseline))
        shapes.append(Shape("level", "plain", "".join(marks), "Probe's baseline"))
    labelled = range(0, positions, 1 + (positions - 1) // MOST_POSITION_LABELS)
    across = [Tick(round((at + 0.5) * slot, 2), str(at)) for at in labelled]
    return Chart(title, note, shapes, across, SHARES.ticks())


def _bar(left: float, width: float, top: float) -> str:
    return f"M{left:.2f} 100V{top}h{width:.2f}V100z"
