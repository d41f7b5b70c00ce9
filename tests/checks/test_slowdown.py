import asyncio
from dataclasses import replace

import pytest

from specwatch.simulator import AcceptLoss, Profile, Simulator, SlowSteps, Steady
from tests.support.inspecting import inspect, watching


@pytest.fixture(scope="module")
def idle_baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "before.json"
    inspect(Profile(), save=path)
    return path


def test_slower_steps(idle_baseline):
    found = inspect(Profile(faults=(SlowSteps(1.5),)), baseline=idle_baseline, seed=2)

    assert found.trouble == {"slowdown": "regressed"}
    assert found["slowdown"]["severity"] == pytest.approx(1 / 3, abs=0.08)


def test_fewer_tokens_a_step_are_not_called_slower_steps(idle_baseline):
    weaker, both = (Profile(faults=(AcceptLoss(0.3), *more)) for more in ((), (SlowSteps(1.5),)))

    assert inspect(weaker, baseline=idle_baseline, only=["slowdown"])["slowdown"]["state"] == "ok"
    assert inspect(both, baseline=idle_baseline, only=["slowdown"]).trouble == {"slowdown": "regressed"}


def test_a_far_heavier_load_is_no_finding(idle_baseline):
    found = inspect(Profile(traffic=Steady(users=40), step_growth=0.05), baseline=idle_baseline)

    assert not {"regressed", "suspected"} & set(found.trouble.values())
    assert found["slowdown"]["state"] == "unknown" or "no slower" in found["slowdown"]["summary"]


def test_a_like_load_is_compared(tmp_path):
    inspect(Profile(traffic=Steady(users=8, fresh_tokens=20)), save=tmp_path / "before.json")

    slow = Profile(traffic=Steady(users=8, fresh_tokens=20), faults=(SlowSteps(2),))

    assert inspect(slow, baseline=tmp_path / "before.json").trouble == {"slowdown": "regressed"}


def test_speculation_that_costs_more_than_it_saves(tmp_path):
    inspect(Profile(method=None), save=tmp_path / "before.json")

    worse = inspect(Profile(step_seconds=0.08), baseline=tmp_path / "before.json")
    better = inspect(Profile(step_seconds=0.025), baseline=tmp_path / "before.json")

    assert worse.trouble == {"slowdown": "regressed"}
    assert worse["slowdown"]["kind"] == "speculation"
    assert better["slowdown"]["state"] == "ok"


async def test_prompts_that_go_together_see_the_same_load(tmp_path):
    async with watching(Simulator(Profile(traffic=Steady(users=4))), tmp_path) as watched:
        await asyncio.sleep(200)
        rounds = watched.monitor.report.probes.rounds

    four_users_and_three_prompts = pytest.approx(7, abs=0.5)
    assert len(rounds) > 10
    assert all(
        run.others_decoding == four_users_and_three_prompts for each in rounds for run in each.values()
    )


def test_a_baseline_of_this_check_alone_fits_the_time_of_a_slow_server(tmp_path):
    slow = Profile(step_seconds=0.5)
    inspect(slow, only=["slowdown"], save=tmp_path / "before.json")

    found = inspect(replace(slow, step_seconds=0.75), only=["slowdown"], baseline=tmp_path / "before.json")

    assert found.trouble == {"slowdown": "regressed"}
