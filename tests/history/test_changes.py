import math
from dataclasses import replace
from random import Random

import pytest

from specwatch.history.changes import course_of
from specwatch.history.figures import HIT_ALIGNMENT, PROBE_ACCEPT_LENGTH, USERS_ACCEPT_LENGTH
from specwatch.history.findings import Judgement, findings_since
from specwatch.history.period import Period, Start
from tests.support.histories import COLLAPSE, DAY

PROSE = "accept_length:prose"
RAN = ("model", "0.32.0", 4)


def changes(figure, value_at, *, days=30, every=1800, restarts=(), volume=1000):
    samples = [(at, value_at(at), volume) for at in range(10, round(days * DAY), every)]
    starts = [Start(0, *RAN, None), *(Start(at, *RAN, RAN) for at in restarts)]
    course = course_of(Period({figure: samples}, starts=starts), figure)
    return course and course.steps


@pytest.mark.parametrize("seed", range(3))
def test_a_month_of_noise_has_no_step(seed):
    random = Random(seed)

    def eight_steps(_):
        return 1 + sum(next((n for n in range(12) if random.random() > 0.97), 12) for _ in range(8)) / 8

    assert changes(PROSE, lambda _: random.gauss(2.3, 0.2)) == []
    assert changes(PROBE_ACCEPT_LENGTH, eight_steps, every=900) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_of_nine_percent_is_put_at_its_restart(seed):
    random, restarts = Random(seed), (5 * DAY, 20 * DAY, 25 * DAY)
    (change,) = changes(
        PROSE, lambda at: random.gauss(2.3 if at < 20 * DAY else 2.09, 0.1), restarts=restarts
    )
    assert (change.start.at, change.with_restart) == (20 * DAY, True)
    assert (change.before, change.after) == pytest.approx((2.3, 2.09), abs=0.02)


def test_a_short_collapse_shows_in_a_month_and_is_not_blamed_on_a_distant_restart():
    random, began = Random(1), 9 * DAY

    def length(at):
        return (1.47 if began < at < began + 900 else 10.9) * random.gauss(1, 0.1)

    found = changes(PROBE_ACCEPT_LENGTH, length, every=300, restarts=[DAY])
    assert [(each.at - began, each.start.at, each.with_restart) for each in found] == [
        (10, DAY, False),
        (910, DAY, False),
    ]


def test_a_step_without_a_restart_is_not_dated_before_its_cause():
    early = 0
    for seed in range(100):
        random = Random(seed)
        (change,) = changes(
            PROSE, lambda at, random=random: random.gauss(2.3 if at < DAY else 2.0, 0.1), days=2
        )
        early += change.at < DAY
        assert change.at < DAY + 6 * 3600
    assert early <= 1


def test_a_fall_in_users_traffic_has_its_own_minute_and_levels():
    fell = 2 * DAY + 420
    (change,) = changes(USERS_ACCEPT_LENGTH, lambda at: 4.2 if at < fell else 1.47, days=5, every=60)
    assert (change.at, change.before, change.after) == pytest.approx((fell + 10, 4.2, 1.47))


def test_two_measurements_can_show_a_collapse_but_not_a_wobble():
    def between(first, second):
        return changes(PROBE_ACCEPT_LENGTH, lambda at: first if at < 60 else second, days=0.001, every=60)

    assert len(between(10.3, 1.5)) == 1
    assert between(13, 9) == []


def test_any_change_of_the_hit_alignment_is_a_step():
    (change,) = changes(HIT_ALIGNMENT, lambda at: 1536 if at < DAY else 1552)
    assert (change.before, change.after) == (1536, 1552)


def test_users_daily_rhythm_is_no_step_but_a_sudden_fall_is():
    random = Random(1)

    def length(at):
        rhythm = 1 + 0.3 * math.sin(2 * math.pi * at / DAY)
        return (4 if at < 2.5 * DAY else 2) * rhythm * random.gauss(1, 0.05)

    (change,) = changes(USERS_ACCEPT_LENGTH, length, days=5, every=60)
    assert change.at == 2.5 * DAY + 10 and change.follows_traffic


def test_a_trickle_of_traffic_is_not_judged():
    assert changes(USERS_ACCEPT_LENGTH, lambda at: 4 if at < DAY else 1, days=2, volume=3) is None


def test_a_finding_outlasts_a_restart_and_ends_only_when_cleared():
    states = ("regressed", "unknown", "regressed", "ok", "suspected", "unknown")
    judged = [Judgement(at, replace(COLLAPSE, state=state)) for at, state in enumerate(states)]
    assert [(each.began, each.cleared_at) for each in findings_since(judged, 2)] == [(0, 3), (4, None)]
    assert [each.began for each in findings_since(judged, 99)] == [4]
