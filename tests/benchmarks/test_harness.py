"""The harness must be able to show a miss, and must be fair to the peers."""

import sys

import numpy as np
import pytest

from tests.benchmarks import rules
from tests.benchmarks.agreement import verdicts
from tests.benchmarks.processes import Command, RunFailed, run_once
from tests.benchmarks.watching import DAY, HOUR, Change, over_http, seconds_in
from tests.support.direct import DirectClient

SCRAPES_A_DAY = DAY // rules.SCRAPE_SECONDS


@pytest.mark.slow
def test_the_monitor_gives_the_same_verdicts_over_http():
    direct = verdicts(DirectClient, HOUR)
    regressed = {check for _, check, state, _ in direct if state == "regressed"}
    assert regressed == {"accept-collapse", "block-blowup"}
    assert verdicts(over_http, HOUR) == direct


def recording_of(accept_lengths):
    counters = np.cumsum([np.array(accept_lengths) * 1000, np.full(len(accept_lengths), 1000)], axis=1)
    return dict.fromkeys(rules.FLOORS, counters)


def test_a_rule_fires_when_prometheus_would():
    recording = recording_of([3.0] * 201 + [1.5] * 100)
    delays = dict(zip(rules.SHAPES, rules.delays(recording, [2.0] * len(rules.SHAPES), 1000), strict=True))
    shape = rules.Shape("accept length", window=60, past=None, floor=50, hold=1)
    # Nine of the window's twelve scrapes must be low.
    assert delays[shape] == 45
    assert delays[shape._replace(hold=4)] == 60
    assert delays[shape._replace(floor=300)] == np.inf
    already_firing = rules.delays(recording, [4.0] * len(rules.SHAPES), 1000)
    assert already_firing[rules.SHAPES.index(shape)] == np.inf


def test_a_rule_gets_the_highest_threshold_that_its_false_alarms_allow():
    lengths = np.full(2 * SCRAPES_A_DAY, 3.0)
    lengths[5000:5100], lengths[SCRAPES_A_DAY + 5000 : SCRAPES_A_DAY + 5100] = 1.5, 2.25
    lows = rules.daily_lows(recording_of(lengths), 2)
    shape = rules.Shape("accept length", window=60, past=None, floor=1, hold=1)
    plain, against_past = map(rules.SHAPES.index, (shape, shape._replace(past=HOUR)))
    assert [rules.highest_thresholds(lows, days)[plain] for days in (0, 1)] == [1.5, 2.25]
    assert rules.highest_thresholds(lows, 0)[against_past] == 0.5


def test_time_in_a_state_counts_overlapping_checks_once():
    turns = (
        (10, "a", "unknown"),
        (20, "b", "unknown"),
        (30, "a", "ok"),
        (40, "b", "ok"),
        (90, "a", "unknown"),
    )
    assert seconds_in("unknown", [Change(*turn, None, "") for turn in turns], end=100) == 40


def test_memory_is_the_commands_own_and_a_failed_run_is_not_counted():
    def python(code):
        return Command((sys.executable, "-c", code), lambda output: output == "done\n")

    small, large = (run_once(python(f"b'x' * {size}; print('done')")) for size in (1, 50_000_000))
    assert large.megabytes - small.megabytes == pytest.approx(50, abs=5)
    with pytest.raises(RunFailed):
        run_once(python("print('usage')"))
