import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch.simulator import (
    Group,
    HiddenHits,
    NoFollowUpReuse,
    NoHits,
    NoSecondSendReuse,
    Steady,
    TinyCache,
)
from tests.simulator.client import Client, in_virtual_time, noise
from tests.support.contract import total


def hybrid(block, *drafter):
    return (Group(block), Group(block, "mamba"), *drafter)


LCM_1152 = hybrid(384, Group(1152))
LCM_13824 = hybrid(1536, Group(3456, "window"))


@pytest.mark.parametrize(
    ("profile", "length", "hits"),
    [
        # Measured on real servers.
        ({"groups": hybrid(384)}, 3000, [0, 2688, 2688]),
        ({"groups": hybrid(384, Group(384))}, 3000, [0, 2688, 2688]),
        ({"groups": LCM_1152}, 3000, [0, 0, 2304]),
        ({"groups": LCM_13824}, 12291, [0, 0, 0]),
        ({"groups": LCM_13824}, 13827, [0, 13824, 13824]),
        ({"groups": hybrid(1536, Group(1536, "window"))}, 3500, [0, 3072, 3072]),
        ({"groups": hybrid(1536, Group(3456))}, 500, [0, 384, 384]),
        ({"groups": hybrid(384), "chunk_alignment": 128}, 3000, [0, 0, 2688]),
        ({"groups": hybrid(384), "chunk_alignment": 128}, 400, [0, 384, 384]),
        # From vLLM's cache manager and its source.
        ({"groups": LCM_1152, "version": "0.24.0"}, 3000, [0, 0, 0]),
        ({"groups": LCM_1152, "prefix_match_unit": 128}, 3000, [0, 2944, 2944]),
        ({"groups": LCM_1152, "method": "eagle"}, 3000, [0, 0, 0]),
        ({"groups": LCM_1152, "method": "eagle"}, 2307, [0, 0, 1152]),
        ({"groups": LCM_13824, "method": "dflash"}, 27651, [0, 0, 13824]),
        ({"groups": hybrid(384), "method": "mtp"}, 3000, [0, 2304, 2304]),
        ({"groups": hybrid(384), "method": "mtp", "version": "0.33.0"}, 3000, [0, 2688, 2688]),
        ({"groups": (Group(256), Group(64, "window"), Group(4, "window"))}, 700, [0, 512, 512]),
        ({"prefix_caching": False}, 100, [0, 0, 0]),
        ({"faults": (NoHits(),)}, 100, [0, 0, 0]),
        ({"faults": (NoSecondSendReuse(),)}, 100, [0, 0, 96]),
        ({"faults": (TinyCache(64),)}, 100, [0, 64, 64]),
    ],
)
@in_virtual_time
async def test_three_sends(profile, length, hits):
    assert await Client(**profile).replays(noise(length)) == hits


@given(
    block=st.sampled_from([16, 48, 128]),
    shared=st.integers(1, 400),
    more=st.integers(1, 50),
    drop=st.booleans(),
)
@in_virtual_time
async def test_a_shared_prefix_hits_its_whole_blocks(block, shared, more, drop):
    client = Client(groups=(Group(block),), eagle_block_drop=drop)
    await client.cached([*noise(shared), 10])
    assert await client.cached(noise(shared) + [11] * more) == max(0, shared // block - drop) * block


@in_virtual_time
async def test_a_hybrid_keeps_no_state_inside_a_warmed_prompt():
    client = Client(groups=hybrid(384))
    await client.cached(noise(3000))
    assert await client.replays(noise(2000)) == [0, 1920, 1920]


@in_virtual_time
async def test_each_engine_has_its_own_cache():
    client = Client(engines=2)
    assert [await client.cached(noise(40), engine=engine) for engine in (0, 1, 1)] == [0, 0, 32]
    assert total(await client.metrics(), "prefix_cache_hits_total", engine="0") == 0
    assert (await client.post("Hello", engine=2)).status_code == 400


@in_virtual_time
async def test_the_least_recently_used_prompt_is_evicted():
    client = Client(kv_capacity_tokens=64)
    hits = [await client.cached(noise(33, seed)) for seed in (1, 2, 1, 3, 1, 2)]
    assert hits == [0, 0, 32, 0, 32, 0]


@in_virtual_time
async def test_users_push_a_prompt_out_in_time():
    client = Client(kv_capacity_tokens=100_000, traffic=Steady())
    hits = []
    for pause in (0, 5, 300):
        await asyncio.sleep(pause)
        hits.append(await client.cached(noise(100)))
    assert hits == [0, 96, 0]


@pytest.mark.parametrize(("faults", "hit"), [((), 128), ((NoFollowUpReuse(),), 0)])
@in_virtual_time
async def test_a_follow_up_turn_reuses_the_reply(faults, hit):
    client = Client(faults=faults)
    reply = (await client.complete(noise(100), max_tokens=40, return_token_ids=True))["choices"][0][
        "token_ids"
    ]
    assert await client.cached(noise(100) + noise(20, 1)) == 96
    assert await client.replays(noise(100) + reply + noise(10, 2)) == [hit, 144, 144]


@in_virtual_time
async def test_hidden_hits_still_bring_the_first_token_sooner():
    client, clock = Client(faults=(HiddenHits(),)), asyncio.get_running_loop().time
    assert await client.cached(noise(5002)) == 0
    cold = clock()
    assert await client.cached(noise(5002)) == 0
    assert (cold, clock() - cold) == pytest.approx((0.02 + 0.5002, 0.02 + 0.001))
    assert total(await client.metrics(), "prefix_cache_hits_total") == 0


@in_virtual_time
async def test_a_lone_uncached_token_counts_as_a_rejected_draft():
    client = Client()
    await client.cached(noise(33))
    assert (await client.speculation(noise(33), max_tokens=1))["per_step_accepted"] == [0]
