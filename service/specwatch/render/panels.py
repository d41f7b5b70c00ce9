"""The six charts that the status page and the HTML report both show."""

from itertools import cycle, pairwise
from statistics import median

from specwatch.history.period import (
    HIT_ALIGNMENT,
    PROBE_ACCEPT_LENGTH,
    PROBE_PREFIX,
    USERS_ACCEPT_LENGTH,
    USERS_HIT_RATE,
    Period,
    pool,
)
from specwatch.history.server_history import StoredBaseline
from specwatch.model.report import PREDICTABLE, Measured
from specwatch.model.result import ProbeKind
from specwatch.render.axes import Tick, TimeAxis
from specwatch.render.charts import Chart, Level, Point, Series, Timeline, position_chart
from specwatch.render.wording import duration, moment, start_summary
from specwatch.serve.schedule import ROUTINES

POINTS_ACROSS, COST_BARS = 160, 48
# Users' traffic is saved once a minute, so a longer silence than this is a gap.
USERS_GAP_SECONDS = 150
# A probe's line breaks at a restart, and after this many of its usual intervals.
OVERDUE = 3
_PROMPT_COLOURS = ("first", "second", "third", "fourth", "probe", "users")


def draw_panels(
    period: Period, now: float, measured: Measured, baseline: StoredBaseline | None
) -> list[Chart]:
    extent = period.extent
    axis = TimeAxis.fitted(extent[0] if extent else now, now)
    # In a crash loop, restarts that fall on one place share a mark.
    marked = {
        round(axis.place(each.at)): each for each in period.starts if each.before and each.at >= axis.first
    }
    restarts = [
        Tick(axis.place(start.at), f"Restart at {moment(start.at)} UTC: {start_summary(start)}")
        for start in marked.values()
    ]
    panels = _Panels(period, Timeline(axis, restarts), measured, baseline)
    return [
        panels.accept_length(),
        panels.positions(),
        panels.grid(),
        panels.hit_rate(),
        panels.fixed_prompts(),
        panels.probe_cost(),
    ]


class _Panels:
    def __init__(
        self, period: Period, timeline: Timeline, measured: Measured, baseline: StoredBaseline | None
    ) -> None:
        self._period, self._timeline, self._measured = period, timeline, measured
        self._before = baseline.report.measured if baseline else Measured()
        self._baseline_label = "Self-made baseline" if baseline and baseline.self_made else "Baseline"
        self._pool_seconds = timeline.axis.span / POINTS_ACROSS

    def accept_length(self) -> Chart:
        series = [
            self._probe("Probe", "probe", PROBE_ACCEPT_LENGTH, "cold"),
            self._users(USERS_ACCEPT_LENGTH),
        ]
        levels = _known(
            (self._baseline_label, "probe", self._before.probe_accept_length.get(PREDICTABLE)),
            ("Users' baseline", "users", self._before.accept_length),
        )
        note = "Tokens per step. The probe sends predictable text; users' figure follows their traffic."
        return self._timeline.lines("Accept length", note, series, levels, bottom=1)

    def positions(self) -> Chart:
        sets = (
            ("Probe", "probe", self._measured.probe_position_rates),
            ("Users", "users", self._measured.position_rates),
        )
        return position_chart(
            "Acceptance by position",
            "Share of drafts accepted up to each position, as last measured.",
            [(label, colour, shares) for label, colour, shares in sets if shares],
            self._before.probe_position_rates or (),
        )

    def grid(self) -> Chart:
        series = [self._probe("Measured grid", "probe", HIT_ALIGNMENT, "grid")]
        levels = _known(("Last reported block", "plain", self._measured.reported_block_size))
        note = "Tokens. Cache hits round down to the grid, and the rest is computed again."
        return self._timeline.lines("Block and hit grid", note, series, levels, bottom=0)

    def hit_rate(self) -> Chart:
        levels = _known((self._baseline_label, "users", self._before.hit_rate))
        note = "Share of users' prompt tokens that came from the prefix cache."
        return self._timeline.lines("Hit rate", note, [self._users(USERS_HIT_RATE)], levels, bottom=None)

    def fixed_prompts(self) -> Chart:
        figures = (each for each in self._period.samples if each.startswith(PROBE_PREFIX))
        series, levels = [], []
        for figure, colour in zip(sorted(set(figures) - {PROBE_ACCEPT_LENGTH}), cycle(_PROMPT_COLOURS)):
            name = figure.removeprefix(PROBE_PREFIX)
            series.append(self._probe(name, colour, figure, "fixed"))
            levels += _known((None, colour, self._before.probe_accept_length.get(name)))
        note = "Accept length of each."
        if levels:
            note += f" Dashed lines are the {self._baseline_label.lower()}."
        return self._timeline.lines("Fixed prompts", note, series, levels, bottom=1)

    def probe_cost(self) -> Chart:
        probes, span = self._period.probes, self._timeline.axis.span
        amounts = [(at, seconds) for at, seconds, _ in probes]
        note = "Time with a probe in flight."
        if probes:
            seconds, tokens = sum(each[1] for each in probes), sum(each[2] for each in probes)
            note = f"{len(probes):,} probes took {duration(seconds)} and {tokens:,} computed tokens"
            # Probes are pruned sooner than figures, so the chart's empty part may not have been idle.
            note += f" since {moment(probes[0][0], '%b %d %H:%M')}."
        label = f"Seconds, summed over {duration(span / COST_BARS)}"
        return self._timeline.sums("Probe cost", note, label, amounts, COST_BARS)

    def _users(self, figure: str) -> Series:
        points = [point for _, points in self._points(figure) for point in points]
        runs = _split_at_gaps(points, USERS_GAP_SECONDS + 1.5 * self._pool_seconds)
        return Series("Users", "users", runs, points)

    def _probe(self, label: str, colour: str, figure: str, kind: ProbeKind) -> Series:
        of_processes = self._points(figure)
        waits = [b[0] - a[0] for _, points in of_processes for a, b in pairwise(points)]
        interval = max(median(waits or [0]), ROUTINES[kind].shortest_interval, self._pool_seconds)
        # A result stands until the next is due, but one round of fixed prompts is too noisy for that.
        stands = 0 if kind == "fixed" else interval
        extent = self._period.extent or self._timeline.axis
        ends = [*(start.at for start in self._period.starts), extent[1]]
        runs = [
            [*run, (min(run[-1][0] + stands, ends[process]), run[-1][1])]
            for process, points in of_processes
            for run in _split_at_gaps(points, OVERDUE * interval)
        ]
        return Series(label, colour, runs, [point for _, points in of_processes for point in points])

    def _points(self, figure: str) -> list[tuple[int, list[Point]]]:
        return [
            (process, [(at, value) for at, value, _ in pool(samples, self._pool_seconds)])
            for process, samples in self._period.by_process(figure)
        ]


def _known(*levels: tuple[str | None, str, float | None]) -> list[Level]:
    return [Level(label, colour, value) for label, colour, value in levels if value is not None]


def _split_at_gaps(points: list[Point], longest: float) -> list[list[Point]]:
    runs: list[list[Point]] = []
    for point in points:
        if not runs or point[0] - runs[-1][-1][0] > longest:
            runs.append([])
        runs[-1].append(point)
    return runs
