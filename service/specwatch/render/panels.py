"""The charts that the status page and the HTML report both show."""

from collections.abc import Iterator, Sequence

from specwatch.history.figures import (
    HIT_ALIGNMENT,
    PROBE_ACCEPT_LENGTH,
    PROBE_PREFIX,
    SPEED_ALONE,
    SPEED_SHARED,
    USERS_ACCEPT_LENGTH,
    USERS_HIT_RATE,
    describe,
    fixed_prompt,
)
from specwatch.history.findings import Finding
from specwatch.history.period import Period
from specwatch.history.server_history import StoredBaseline
from specwatch.model.report import PREDICTABLE, Measured
from specwatch.render.axes import Tick, TimeAxis
from specwatch.render.charts import Band, Chart, Level, Series, Timeline, position_chart
from specwatch.render.spacing import OVERDUE, split_at_gaps, thinned, usual_interval
from specwatch.render.wording import duration, lifetime, moment, outage_summary, start_summary
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS

POINTS_ACROSS, COST_BARS = 160, 48
# In percent of the width, so that a few minutes still show in a month.
NARROWEST_BAND = 0.7
_PROMPT_COLOURS = ("first", "second", "third", "fourth", "probe", "users", "fifth", "sixth")


def draw_panels(
    period: Period,
    now: float,
    measured: Measured,
    baseline: StoredBaseline | None,
    findings: Sequence[Finding] = (),
) -> list[Chart]:
    extent = period.extent
    axis = TimeAxis.fitted(extent[0] if extent else now, now)
    timeline = Timeline(axis, _restarts(period, axis), _bands(period, findings, axis))
    panels = _Panels(period, timeline, measured, baseline)
    return [
        panels.accept_length(),
        panels.positions(),
        *panels.fixed_prompts(),
        panels.speed(),
        panels.hit_alignment(),
        panels.hit_rate(),
        panels.probe_cost(),
    ]


def _restarts(period: Period, axis: TimeAxis) -> list[Tick]:
    # In a crash loop, restarts that fall on one place share a mark.
    shown = (each for each in period.starts if each.before and each.at >= axis.first)
    return [
        Tick(axis.place(start.at), f"Restart at {moment(start.at)} UTC: {start_summary(start)}")
        for start in {round(axis.place(each.at)): each for each in shown}.values()
    ]


def _bands(period: Period, findings: Sequence[Finding], axis: TimeAxis) -> list[Band]:
    def extent(began: float, ended: float) -> tuple[float, float]:
        left, right = (min(max(axis.place(at), 0), 100) for at in (began, ended))
        return min(left, 100 - NARROWEST_BAND), round(max(right - left, NARROWEST_BAND), 2)

    bands = [
        Band("outage", *extent(each.began, each.ended), f"{moment(each.began)} UTC: {outage_summary(each)}")
        for each in period.watch.outages
    ]
    for each in findings:
        ended = each.end.at if each.end else axis.last
        bands.append(Band("finding", *extent(each.began, ended), f"{each.result.id}. {lifetime(each)}"))
    return list({(each.kind, round(each.left), round(each.width)): each for each in bands}.values())


class _Panels:
    def __init__(
        self, period: Period, timeline: Timeline, measured: Measured, baseline: StoredBaseline | None
    ) -> None:
        self._period, self._timeline, self._measured = period, timeline, measured
        self._before = baseline.report.measured if baseline else Measured()
        self._baseline_label = "Self-made baseline" if baseline and baseline.self_made else "Baseline"

    def accept_length(self) -> Chart:
        series = [
            self._series("Probe", "probe", PROBE_ACCEPT_LENGTH),
            self._series("Users", "users", USERS_ACCEPT_LENGTH),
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

    def fixed_prompts(self) -> Iterator[Chart]:
        names = {name for figure in self._period.samples if (name := fixed_prompt(figure))}
        built_in = {each.name for each in BUILT_IN_PROMPTS}
        yield self._prompts("Fixed prompts", sorted(names & built_in))
        # A chart holds only as many lines as there are colours that can be told apart.
        own = sorted(names - built_in)
        for first in range(0, len(own), len(_PROMPT_COLOURS)):
            yield self._prompts("Your prompts", own[first : first + len(_PROMPT_COLOURS)])

    def _prompts(self, title: str, names: Sequence[str]) -> Chart:
        series, levels = [], []
        for name, colour in zip(names, _PROMPT_COLOURS, strict=False):
            series.append(self._series(name, colour, PROBE_PREFIX + name))
            levels += _known((None, colour, self._before.probe_accept_length.get(name)))
        note = "Accept length of each."
        if levels:
            note += f" Dashed lines are the {self._baseline_label.lower()}."
        return self._timeline.lines(title, note, series, levels, bottom=1)

    def speed(self) -> Chart:
        series = [
            self._series("Alone", "probe", SPEED_ALONE),
            self._series("Beside users", "users", SPEED_SHARED),
        ]
        note = "Tokens a second of the fixed prompts. Beside users, it follows their load."
        return self._timeline.lines("Decode speed", note, series, [], bottom=0)

    def hit_alignment(self) -> Chart:
        series = [self._series("Measured", "probe", HIT_ALIGNMENT)]
        levels = _known(("Last reported block", "plain", self._measured.reported_block_size))
        note = "Tokens. Cache hits round down to a multiple of it, and the rest is computed again."
        return self._timeline.lines("Hit alignment", note, series, levels, bottom=0)

    def hit_rate(self) -> Chart:
        series = [self._series("Users", "users", USERS_HIT_RATE)]
        levels = _known((self._baseline_label, "users", self._before.hit_rate))
        note = "Share of users' prompt tokens that came from the prefix cache."
        return self._timeline.lines("Hit rate", note, series, levels, bottom=None)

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

    def _series(self, label: str, colour: str, figure: str) -> Series:
        period, axis = self._period, self._timeline.axis
        interval, seconds_a_point = usual_interval(period, figure), axis.span / POINTS_ACROSS
        # A result stands until the next is due, but a round of fixed prompts is too noisy for that.
        stands = interval if describe(figure).probe in ("cold", "grid") else 0
        known_until = (period.extent or axis)[1]
        runs, measured = [], []
        for broken_at, unbroken in period.unbroken(figure):
            for samples in split_at_gaps(unbroken, max(OVERDUE * interval, seconds_a_point)):
                points = thinned(samples, seconds_a_point)
                measured += points
                runs.append([*points, (min(samples[-1][0] + stands, broken_at, known_until), points[-1][1])])
        return Series(label, colour, runs, measured)


def _known(*levels: tuple[str | None, str, float | None]) -> list[Level]:
    return [Level(label, colour, value) for label, colour, value in levels if value is not None]
