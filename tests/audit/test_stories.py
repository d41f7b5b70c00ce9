from dataclasses import asdict
from math import inf

import pytest

from tests.audit import stories
from tests.audit.history import DAY, HOUR, History, Life
from tests.audit.offline import audited, named


def small(**changes):
    return History(3 * DAY, pods=10, **changes)


@pytest.mark.parametrize("story", stories.FAULTS + stories.HARMLESS)
def test_each_fault_is_named_with_its_time_and_no_healthy_pod_is(story):
    history = small(seed=len(story.__name__))
    stories.ordinary_life(history)
    due = story(history, history.seconds * 0.65)
    assert not stories.mistakes(history, due, map(asdict, audited(history).servers))


@pytest.mark.parametrize("story", [stories.loss_at_a_restart, stories.blow_up])
def test_a_restart_is_found_without_a_start_time(story):
    history = small(start_times=False)
    due = story(history, 2 * DAY)
    audit = audited(history)
    assert not stories.mistakes(history, due, map(asdict, audit.servers))
    assert audit.state == "regressed" and len(audit.servers[0].restarts) == 1


def test_a_healthy_fleet_is_ok_and_says_what_it_would_have_seen():
    audit = audited(small())
    assert audit.exit_status == 0
    regression = next(each for each in audit.servers[0].checks if each.id == "accept-regression")
    assert 0.06 <= regression.evidence["smallest_loss_seen"] < 0.15


def test_the_worst_pod_comes_first():
    history = small()
    history.lives[3].accept = [(2 * DAY, inf, 0.85)]
    history.lives[7].accept = [(2 * DAY, inf, 0.3)]
    assert list(named(audited(history))) == [history.lives[7].instance, history.lives[3].instance]


@pytest.mark.parametrize("gap", [(DAY, 2 * DAY), (2.5 * DAY, inf)], ids=["in the middle", "up to now"])
def test_missing_data_is_never_health(gap):
    audit = audited(small(gaps=[gap]))
    assert audit.exit_status == 2 and audit.problems
    assert "ok" not in {each.state for each in audit.servers}


def test_an_idle_pod_is_not_called_healthy():
    history = small()
    history.lives.append(Life("idle:8000", load=0))
    assert {each.name: each.state for each in audited(history).servers}["idle:8000"] == "unknown"


def test_a_rollout_is_one_finding_that_names_what_changed():
    history = small()
    history.roll(2 * DAY, HOUR, accept=stories.LOSS, labels={"image": "new"})
    for life in history.lives[:10]:
        life.labels = {"image": "old"}
    (entry,) = audited(history).findings()
    assert len(entry) == 10
    assert entry[0][1].evidence["changed_at_restart"] == ["image: old to new"]
