import asyncio

import pytest

from specwatch.model.settings import Budgets
from specwatch.simulator import AcceptLoss, BadOutput, Profile, Simulator, Steady, WeakDrafter
from tests.support.inspecting import SOUND_GROUPS, inspect, watching

FAULTS = {
    "sampled": WeakDrafter(1.3, only_sampled=True),
    "warm": WeakDrafter(1.3, only_warm=True),
    "batched": WeakDrafter(1.3, only_batched=True),
    "structured": WeakDrafter(1.3, only_structured=True),
    "long-context": WeakDrafter(1.3, past_context=8000),
}


@pytest.mark.parametrize(
    "server",
    [{}, {"groups": SOUND_GROUPS, "k": 12}, {"ends_raw_prompts": True}],
    ids=["plain", "hybrid", "chat"],
)
@pytest.mark.parametrize("condition", FAULTS)
def test_the_condition_is_named_and_no_other(condition, server):
    found = inspect(Profile(faults=(FAULTS[condition],), **server))

    assert found.trouble == {"accept-conditional": "regressed"}
    assert found["accept-conditional"]["evidence"]["conditions"] == [condition]
    assert [name for name in FAULTS if name in found["accept-conditional"]["summary"]] == [condition]


@pytest.mark.parametrize("condition", ["sampled", "warm", "long-context"])
def test_it_is_found_on_a_busy_server(condition):
    found = inspect(Profile(traffic=Steady(), faults=(FAULTS[condition],)))

    assert found["accept-conditional"]["evidence"]["conditions"] == [condition]


def test_a_warm_prompt_that_must_be_long_is_not_blamed_for_its_length():
    found = inspect(Profile(groups=SOUND_GROUPS, faults=(WeakDrafter(1.3, past_context=1000),)))

    assert found["accept-conditional"]["evidence"]["conditions"] == ["long-context"]


def test_a_longer_context_is_tested_only_when_asked():
    profile = Profile(faults=(WeakDrafter(1.3, past_context=20_000),))

    assert inspect(profile).trouble == {}
    assert inspect(profile, budgets=Budgets(long_context_tokens=30_000)).trouble == {
        "accept-conditional": "regressed"
    }


def test_a_collapse_that_begins_between_two_probes_is_not_blamed_on_a_condition():
    found = inspect(Profile(faults=(WeakDrafter(1.3, begins_at=20.3),)), after=20)

    assert found.trouble == {"accept-collapse": "regressed"}


def test_a_target_that_wanders_off_when_sampled_is_said_to_be_untested():
    found = inspect(Profile(digression_chance=1.0))

    assert found.trouble == {}
    assert found["accept-conditional"]["state"] == "ok"


def test_a_cache_with_room_for_one_long_prompt_is_judged_by_that_one():
    slightly_weaker = AcceptLoss(0.25, past_context=3000)
    small = Profile(max_model_len=4096, kv_capacity_tokens=17_000, faults=(slightly_weaker,))
    states = []
    for seed in range(12):
        simulator = Simulator(small, seed)

        found = inspect(simulator, seed=seed)

        states.append(found["accept-conditional"]["state"])
        assert sum(len(sent.request.prompt) > 1000 for sent in simulator.requests) == 1
    # One run of a weaker drafter can be so unlucky that it proves nothing.
    assert states.count("unknown") <= 1


def test_a_condition_whose_replies_are_all_corrupt_is_not_said_to_pass():
    found = inspect(Profile(faults=(BadOutput("loop", only_sampled=True),)), only=["accept-conditional"])

    assert "sampled" in found["accept-conditional"]["evidence"]["not_tested"]


@pytest.mark.parametrize("accept_length", [1.3, 1.8, 2.0])
async def test_a_dip_that_ends_before_the_control_is_not_blamed_on_a_condition(tmp_path, accept_length):
    simulator = Simulator(Profile(faults=(WeakDrafter(accept_length, only_sampled=True),)))
    async with watching(simulator, tmp_path) as watched:
        # The batch comes after the last sampled attempt, and before the control.
        while not watched.monitor.inspection.evidence.hint("batched", None):
            await asyncio.sleep(0.01)
        simulator.set_faults()
        await asyncio.sleep(300)

        assert watched.ever("regressed") == set()
