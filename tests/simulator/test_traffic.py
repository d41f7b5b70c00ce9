import asyncio
from math import gcd

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specwatch.simulator import (
    Group,
    NoHits,
    Profile,
    Realistic,
    Request,
    Simulator,
    Steady,
    TinyCache,
    WeakDrafter,
)
from specwatch.simulator.story import STORY
from tests.simulator.client import Client, in_virtual_time
from tests.support.contract import COUNTING, total
from tests.support.virtual_time import run


async def window(simulator, seconds):
    """What users add to the counters in the next stretch of time."""
    before = simulator.users_totals()
    await asyncio.sleep(seconds)
    change = simulator.users_totals()
    change.add(before, sign=-1)
    return change


def accept_length(counters):
    return 1 + counters.accepted_tokens / counters.drafts


def hit_rate(counters):
    return counters.cache_hits / counters.cache_queries


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    method=st.sampled_from([None, "ngram", "mtp"]),
    k=st.integers(1, 12),
    pauses=st.lists(st.floats(0, 60), min_size=1, max_size=8),
)
@in_virtual_time
async def test_counters_agree_with_each_other(seed, method, k, pauses):
    profile = Profile(method=method, k=k, groups=(Group(384),), traffic=Realistic(), accept_wobble=0.03)
    simulator = Simulator(profile, seed)
    for pause in pauses:
        await simulator.generate(Request(simulator.tokenize(COUNTING), 20))
        await asyncio.sleep(pause)
        c = simulator.read()[0].counters
        assert c.generation_tokens == c.first_tokens + c.decode_steps + c.accepted_tokens - c.cut_tokens
        assert c.accepted_tokens == sum(c.accepted_per_position) <= c.draft_tokens
        falling = [c.decode_steps, c.drafts, *c.accepted_per_position]
        assert falling == sorted(falling, reverse=True)
        assert c.cache_hits % 384 == 0
        assert c.cache_hits < c.cache_queries == c.prompt_tokens


@pytest.mark.parametrize("pause", [0.01, 5])
@in_virtual_time
async def test_steady_traffic_is_the_same_however_often_it_is_read(pause):
    simulator = Simulator(Profile(traffic=Steady(users=4, accept_length=2.8), step_growth=0))
    for _ in range(round(30 / pause)):
        await asyncio.sleep(pause)
        simulator.read()
    totals = simulator.users_totals()
    assert totals.drafts == pytest.approx(4 * 30 / 0.02, rel=0.01)
    assert accept_length(totals) == pytest.approx(2.8, abs=0.06)


@in_virtual_time
async def test_one_shared_prefix_hides_the_grid_and_several_show_it():
    for prefixes, divisor in ((1, 2304), (8, 384)):
        traffic = Steady(prefix_tokens=2400, prefixes=prefixes)
        simulator = Simulator(Profile(method=None, groups=(Group(384),), traffic=traffic))
        assert gcd(*[(await window(simulator, 5)).cache_hits for _ in range(20)]) == divisor


@in_virtual_time
async def test_the_page_is_users_plus_api_requests():
    client = Client(engines=2, traffic=Steady())
    await client.text(COUNTING, max_tokens=50)
    page, users, api = await client.metrics(), client.simulator.users_totals(), client.simulator.api_totals
    assert users.generation_tokens > 0
    assert total(page, "generation_tokens_total") == users.generation_tokens + 50
    assert total(page, "prompt_tokens_total") == users.prompt_tokens + api.computed_prompt_tokens
    assert total(page, "num_requests_running") == 8


@in_virtual_time
async def test_users_can_collapse_while_api_requests_are_fine():
    client = Client(traffic=Steady(), faults=(WeakDrafter(1.2, only_users=True, begins_at=63),))
    assert accept_length(await window(client.simulator, 63)) == pytest.approx(2.8, abs=0.05)
    assert accept_length(await window(client.simulator, 60)) == pytest.approx(1.2, abs=0.02)
    assert await client.accept_length(COUNTING) > 4


@pytest.mark.parametrize(
    "change",
    [
        lambda simulator: simulator.set_faults(TinyCache(8000)),
        lambda simulator: simulator.set_faults(NoHits()),
        lambda simulator: simulator.set_traffic(Steady(prefix_tokens=0)),
    ],
    ids=["eviction", "no hits", "new prompts"],
)
@in_virtual_time
async def test_the_hit_rate_can_fall(change):
    simulator = Simulator(Profile(traffic=Steady(prefixes=16)))
    assert hit_rate(await window(simulator, 120)) > 0.8
    change(simulator)
    assert hit_rate(await window(simulator, 120)) < 0.2


@in_virtual_time
async def test_a_request_waits_behind_queueing_users():
    client = Client(traffic=Steady(users=128))
    await client.text(COUNTING, max_tokens=1)
    assert total(await client.metrics(), "num_requests_waiting") == 64
    assert asyncio.get_running_loop().time() > 1


@in_virtual_time
async def test_a_realistic_day_shifts_bursts_and_sleeps():
    simulator, lengths, waiting = Simulator(Profile(k=12, traffic=Realistic())), [], []
    for _ in range(720):
        if (change := await window(simulator, 10)).drafts:
            lengths.append(accept_length(change))
        waiting.append(simulator.read()[0].waiting)
    assert min(lengths) < 1.5 and max(lengths) > 10
    assert 0 < sum(map(bool, waiting)) < 72
    await asyncio.sleep(17 * 3600)
    assert (await window(simulator, 4 * 3600)).drafts == 0
    assert (await window(simulator, 2 * 3600)).drafts > 0


def test_a_seed_decides_the_run():
    async def hour(seed):
        return await window(Simulator(Profile(traffic=Realistic()), seed), 3600)

    assert run(hour(1)) == run(hour(1)) != run(hour(2))


@in_virtual_time
async def test_the_story_breaks_one_thing_at_a_time():
    simulators = [Simulator(scene.profile) for scene in STORY]
    healthy, weak, coarse = await asyncio.gather(*(window(simulator, 3600) for simulator in simulators))
    assert [accept_length(c) for c in (healthy, weak, coarse)] == pytest.approx([4.2, 1.47, 4.2], abs=0.03)
    assert hit_rate(weak) == pytest.approx(hit_rate(healthy), abs=0.01)
    lost = [(c.cache_queries - c.cache_hits) / c.first_tokens for c in (healthy, coarse)]
    assert lost[1] - lost[0] == pytest.approx((13824 - 1536) / 2, rel=0.1)
