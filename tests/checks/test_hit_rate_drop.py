import asyncio

from specwatch.simulator import NoHits, Profile, Simulator, Steady, TinyCache
from tests.support.inspecting import inspect, watching

SHARING = Steady(users=8, prefixes=12)


async def test_eviction_is_the_servers_fault_and_clears_when_it_ends(tmp_path):
    simulator = Simulator(Profile(traffic=SHARING))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(1800)
        assert watched.now["hit-rate-drop"]["state"] == "ok"

        simulator.set_faults(TinyCache(8000))
        await watched.until("hit-rate-drop", "regressed", within=900)
        assert watched.now.trouble == {"hit-rate-drop": "regressed"}
        assert watched.now["hit-rate-drop"]["kind"] == "eviction"

        simulator.set_faults()
        await watched.until("hit-rate-drop", "ok", within=900)


async def test_new_traffic_is_not(tmp_path):
    simulator = Simulator(Profile(traffic=SHARING))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(1800)
        simulator.set_traffic(Steady(users=8, prefix_tokens=0))
        await asyncio.sleep(1800)

        assert "the traffic is new" in watched.now["hit-rate-drop"]["summary"]
        assert watched.ever("regressed", "suspected") == set()


async def test_a_cache_that_stops_hitting_is_a_miss_and_explains_the_drop(tmp_path):
    simulator = Simulator(Profile(traffic=SHARING))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(1800)
        simulator.set_faults(NoHits())
        await watched.until("cache-miss", "regressed", within=900)

        assert watched.ever("regressed", "suspected") == {"cache-miss"}


def test_against_a_saved_baseline(tmp_path):
    inspect(Profile(traffic=SHARING), save=tmp_path / "before.json", after=300)
    evicting = Profile(traffic=SHARING, faults=(TinyCache(8000),))

    assert inspect(evicting, baseline=tmp_path / "before.json", after=300).trouble == {
        "hit-rate-drop": "regressed"
    }
    unprobed = inspect(evicting, baseline=tmp_path / "before.json", after=300, probes=False)
    assert unprobed["hit-rate-drop"]["state"] == "skipped"
