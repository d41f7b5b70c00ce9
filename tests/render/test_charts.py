import re

import pytest

from specwatch.history.database import Database
from specwatch.history.figures import HIT_ALIGNMENT, PROBE_ACCEPT_LENGTH, USERS_ACCEPT_LENGTH, USERS_HIT_RATE
from specwatch.history.outages import Outage, Watch
from specwatch.history.period import Period, Start, pooled, read_period
from specwatch.history.server_history import ServerHistory
from specwatch.model.report import Measured, Server
from specwatch.model.result import ProbeRecord
from specwatch.render.axes import TimeAxis, ValueAxis
from specwatch.render.panels import draw_panels
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prober import Cost

NOW = 1_800_000_000
RAN = ("model", "0.32.0", 4)


def chart(title, period):
    return next(each for each in draw_panels(period, NOW, Measured(), None) if each.title == title)


def runs(chart):
    """The points of each unbroken part of the first line."""
    parts = chart.shapes[0].path.split("M")[1:]
    return [[(float(x), float(y)) for x, y in re.findall(r"([\d.]+) ([\d.]+)", part)] for part in parts]


def test_a_silence_is_a_gap_and_never_zero():
    samples = [(NOW - 60 * minute, 0.75, 1000) for minute in range(60, -1, -1) if not 20 < minute < 30]
    before, after = runs(chart("Hit rate", Period({USERS_HIT_RATE: samples})))
    assert {y for _, y in before + after} == {25}
    assert after[0][0] - before[-1][0] == pytest.approx(100 * 10 / 60, abs=0.5)


def test_a_probe_s_line_ends_at_a_restart():
    starts = [Start(NOW - 200, *RAN, None), Start(NOW - 100, *RAN, RAN)]
    samples = [(NOW - 190, 5, 1), (NOW - 90, 1, 1)]
    drawn = chart("Accept length", Period({PROBE_ACCEPT_LENGTH: samples}, starts=starts))
    before, after = runs(drawn)
    (restart,) = drawn.restarts
    assert before[-1] == (restart.place, 0)
    assert after[0][0] > restart.place and after[0][1] == 100


def test_a_line_ends_at_an_outage_that_is_shorter_than_its_interval():
    watch = Watch((NOW - 1800, NOW), (Outage("down", NOW - 1200, NOW - 600),))
    drawn = chart(
        "Hit alignment", Period({HIT_ALIGNMENT: [(NOW - 1800, 16, 1), (NOW - 60, 16, 1)]}, watch=watch)
    )
    (before, after), (band,) = runs(drawn), drawn.bands
    assert before[-1][0] == band.left and after[0][0] > band.left + band.width
    assert "vLLM was down for 10 min" in band.label


@pytest.mark.parametrize(("figure", "every"), [(PROBE_ACCEPT_LENGTH, 300), (USERS_ACCEPT_LENGTH, 60)])
@pytest.mark.parametrize("ago", range(1_000_000, 1_016_000, 4_000))
def test_an_hour_of_collapse_is_drawn_at_its_own_level_in_a_month(figure, every, ago):
    times = range(NOW - 30 * 86_400, NOW, every)
    samples = [(at, 1.47 if 0 < NOW - ago - at <= 3600 else 11, 1) for at in times]
    drawn = chart("Accept length", Period({figure: samples}))
    (run,) = runs(drawn)
    assert max(y for _, y in run) == ValueAxis.fitted(1, 11).place(1.47)
    assert len(run) < 200


def test_a_result_is_not_held_for_ever():
    period = Period({HIT_ALIGNMENT: [(NOW - 86_400, 16, 1)], USERS_HIT_RATE: [(NOW, 0.5, 1)]})
    (run,) = runs(chart("Hit alignment", period))
    assert run[-1][0] < 5


def test_a_crash_loop_shares_marks():
    starts = [Start(NOW - ago, *RAN, RAN) for ago in range(2000, 0, -1)]
    period = Period({USERS_HIT_RATE: [(NOW - 2000, 0.5, 1)]}, starts=starts)
    assert 90 < len(chart("Hit rate", period).restarts) <= 101


def test_pooling_weighs_by_volume():
    assert pooled([(0, 1.0, 10), (30, 0.0, 90)]) == (0, 0.1, 100)


@pytest.mark.parametrize("seconds", [0, 5, 90, 600, 3600, 86_400, 30 * 86_400, 900 * 86_400])
def test_the_time_axis_fits_what_there_is(seconds):
    axis = TimeAxis.fitted(NOW - seconds, NOW)
    labels = [tick.label for tick in axis.ticks()]
    assert 2 <= len(set(labels)) == len(labels) <= 5
    assert seconds < 60 or axis.place(NOW - seconds) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("bottom", "highest"), [(1, 1), (1, 1.02), (1, 13), (0, 0), (0, 0.003), (0, 13_824)])
def test_the_value_axis_holds_the_highest_value(bottom, highest):
    axis = ValueAxis.fitted(bottom, highest)
    assert 0 <= axis.place(highest) <= 100 and len(axis.ticks()) <= 5


@pytest.fixture
def history(tmp_path):
    database = Database(tmp_path)
    yield ServerHistory(database, "ours")
    database.close()


def test_of_several_engines_the_worst_is_drawn(history):
    for number, length in enumerate([11, 11, 11, 1.5, 11, 1.5]):
        figures = {PROBE_ACCEPT_LENGTH: length}
        history.add_probe(NOW + number, ProbeRecord("cold", str(number % 2), Cost(), figures, [], None))
    history.commit()
    samples = read_period(history, 0, NOW + 9).samples[PROBE_ACCEPT_LENGTH]
    assert [length for _, length, _ in samples] == [11, 11, 11, 1.5, 1.5, 1.5]


def test_a_window_without_lookups_has_no_hit_rate_and_other_servers_stay_out(history):
    history.add_window(NOW, Counters(drafts=10, accepted=20))
    ServerHistory(history.database, "theirs").add_window(NOW, Counters(prompt_tokens=10))
    history.commit()
    assert read_period(history, 0, NOW).samples == {"users_accept_length": [(NOW, 3.0, 10)]}


def test_only_a_whole_read_sees_past_a_clock_that_fell_back(history):
    for at in (NOW - 30, 5, NOW - 10, NOW - 20, NOW + 99):
        history.add_window(at, Counters(prompt_tokens=10))
    history.commit()
    whole, tail = (read_period(history, NOW - 60, NOW, tail_only=only) for only in (False, True))
    assert [NOW - at for at, _, _ in whole.samples[USERS_HIT_RATE]] == [30, 20, 10]
    assert [NOW - at for at, _, _ in tail.samples[USERS_HIT_RATE]] == [20, 10]


def test_a_restart_while_specwatch_was_away_has_its_own_time(history):
    for seen, started in ((NOW - 9000, None), (NOW - 100, NOW - 5000), (NOW, NOW - 40)):
        history.add_start(seen, started, Server())
    history.commit()
    assert [NOW - start.at for start in read_period(history, NOW - 4000, NOW).starts] == [5000, 0]
