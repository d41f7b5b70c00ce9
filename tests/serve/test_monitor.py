"""`serve`, hours at a time."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from specwatch.model.settings import Waiver
from specwatch.simulator import (
    AcceptLoss,
    BadOutput,
    Profile,
    Realistic,
    Simulator,
    SlowSteps,
    Steady,
    WeakDrafter,
)
from specwatch_probes.client.http import HttpClient
from tests.support.inspecting import BLOWN_GROUPS, BOTH_FLAGS, ENDPOINT, EPOCH, SOUND_GROUPS, watching
from tests.support.simulated import transport

HOUR = 3600
HEALTHY = Profile(
    k=12, traffic=Steady(accept_length=3.5), groups=SOUND_GROUPS, accept_wobble=0.03, greedy_varies=True
)


class CrowdAtFirst:
    def phases(self, rng):
        yield 50, next(Steady(users=20).phases(rng))[1]
        yield from HEALTHY.traffic.phases(rng)


async def test_a_healthy_server_is_quiet_and_probed_within_its_budget(tmp_path):
    simulator = Simulator(replace(HEALTHY, traffic=Realistic()))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(900)
        assert simulator.api_totals.seconds_in_flight <= 300
        for _ in range(6):
            before = simulator.api_totals.seconds_in_flight
            await asyncio.sleep(HOUR)
            assert 0 < simulator.api_totals.seconds_in_flight - before <= 0.02 * HOUR

        assert watched.ever("regressed", "suspected") == set()
        assert watched.now.trouble == {}


async def test_routine_probes_take_half_a_percent_even_of_a_slow_server(tmp_path):
    simulator = Simulator(Profile(step_seconds=0.08, prefill_tokens_per_second=2000))
    async with watching(simulator, tmp_path):
        await asyncio.sleep(HOUR)
        before = simulator.api_totals.seconds_in_flight
        await asyncio.sleep(12 * HOUR)

    assert 0 < simulator.api_totals.seconds_in_flight - before <= 0.005 * 12 * HOUR


async def test_a_collapse_is_found_from_the_counters_and_cleared_when_it_ends(tmp_path):
    simulator = Simulator(HEALTHY)
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(1000)
        simulator.set_faults(WeakDrafter(1.47))
        await watched.until("accept-collapse", "regressed", within=20)
        await asyncio.sleep(HOUR)
        assert watched.ever("regressed", "suspected") == {"accept-collapse"}

        simulator.set_faults()
        await watched.until("accept-collapse", "ok", within=20)


async def test_it_starts_before_vllm_and_outlives_its_restarts(tmp_path):
    simulator = Simulator(HEALTHY)
    simulator.stop()
    async with watching(simulator, tmp_path, client=HttpClient(ENDPOINT, transport(simulator))) as watched:
        await asyncio.sleep(30)
        assert "cannot connect" in watched.now["accept-collapse"]["summary"]

        simulator.restart(replace(HEALTHY, groups=BLOWN_GROUPS))
        await watched.until("block-blowup", "regressed", within=60)
        assert watched.now.measured["hit_alignment"] == 13824

        await asyncio.sleep(100)
        simulator.stop()
        await watched.until("block-blowup", "unknown", within=6)
        simulator.restart(HEALTHY)
        await watched.until("block-blowup", "ok", within=60)


@pytest.mark.parametrize("flags", [{}, BOTH_FLAGS])
@pytest.mark.parametrize("traffic", [None, Steady(users=2)])
async def test_users_figures_leave_out_the_probes(tmp_path, traffic, flags):
    simulator = Simulator(Profile(traffic=traffic, **flags))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(600.001)
        await watched.monitor.inspection.open()
        ours, truth = watched.monitor.recorder.users, simulator.users_totals()

    probes = simulator.api_totals.requests
    assert probes > 50
    assert ours.accepted == pytest.approx(
        truth.accepted_tokens, abs=0 if flags or not traffic else 4 * probes
    )
    assert ours.drafts == pytest.approx(truth.drafts, abs=0)


@pytest.mark.parametrize(
    ("fault", "check", "state", "within"),
    [
        (AcceptLoss(0.12), "accept-regression", "suspected", 2 * HOUR),
        (BadOutput("empty"), "output-corruption", "regressed", 600),
        (SlowSteps(2), "slowdown", "regressed", 2 * HOUR),
        (WeakDrafter(1.2, only_sampled=True), "accept-conditional", "regressed", HOUR),
        (WeakDrafter(1.2, cached_longer_than=HOUR), "accept-conditional", "regressed", 2 * HOUR),
        (WeakDrafter(1.2, only_users=True), "accept-collapse", "suspected", 2000),
    ],
    ids=["loss", "empty", "slow", "sampled", "long-cached", "users-only"],
)
@pytest.mark.slow
async def test_a_fault_that_begins_after_an_hour_is_named_and_nothing_else(
    tmp_path, fault, check, state, within
):
    # Users turn this cache over sooner than the long-lived prompt is read.
    turned_over = replace(HEALTHY, kv_capacity_tokens=15_000_000)
    simulator = Simulator(replace(turned_over, faults=(replace(fault, after_uptime=HOUR),)))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(HOUR)
        assert watched.ever("regressed", "suspected") == set()

        await watched.until(check, state, within)
        await asyncio.sleep(600)
        assert watched.ever("regressed", "suspected") == {check}
        assert watched.monitor.recorder.transcript(check)


async def test_a_long_lived_prompt_that_users_evict_is_not_said_to_pass(tmp_path):
    flood = Steady(users=16, prefix_tokens=0, fresh_tokens=400)
    simulator = Simulator(Profile(traffic=flood, kv_capacity_tokens=60_000))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(3 * HOUR)

        assert "Not tested: long-lived" in watched.now["accept-conditional"]["summary"]


async def test_an_idle_cache_needs_nothing_to_keep_the_long_lived_prompt(tmp_path):
    async with watching(Simulator(Profile()), tmp_path) as watched:
        await asyncio.sleep(3 * HOUR)

        assert watched.now["accept-conditional"]["summary"].endswith("long-context, long-lived.")
        assert watched.monitor.recorder.probes["keep-cached"].runs == 0


async def test_a_round_that_the_load_spoiled_is_soon_sent_again(tmp_path):
    calm = replace(HEALTHY, k_under_load=((16, 4),))
    simulator = Simulator(calm)
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(HOUR)
        simulator.restart(replace(calm, traffic=CrowdAtFirst(), faults=(AcceptLoss(0.15),)))

        await watched.until("accept-regression", "regressed", within=300)


async def test_a_crash_loop_gets_three_full_rounds_an_hour(tmp_path):
    simulator = Simulator(HEALTHY)
    async with watching(simulator, tmp_path):
        for _ in range(3):
            await asyncio.sleep(300)
            simulator.restart()
        before = simulator.api_totals.seconds_in_flight
        for _ in range(8):
            await asyncio.sleep(300)
            simulator.restart()

    assert simulator.api_totals.seconds_in_flight - before <= 0.02 * HOUR


async def test_a_waiver_holds_until_the_finding_worsens_or_its_date_passes(tmp_path):
    today = datetime.fromtimestamp(EPOCH, UTC).date()
    blown = replace(HEALTHY, groups=BLOWN_GROUPS, method="draft_model", traffic=None)
    simulator = Simulator(blown)
    days = 0
    clock = asyncio.get_running_loop().time
    waiver = Waiver("block-blowup", "Patch due", today + timedelta(days=1), severity=6912)
    async with watching(
        simulator, tmp_path, waivers=(waiver,), wall_clock=lambda: EPOCH + clock() + days * 86_400
    ) as watched:
        await asyncio.sleep(300)
        assert watched.now["block-blowup"]["state"] == "regressed"
        assert "Patch due" in watched.now["block-blowup"]["waived"]
        assert watched.monitor.report.state == "ok"

        days = 2
        await asyncio.sleep(61)
        assert watched.monitor.report.state == "regressed"

        days = 0
        simulator.restart(replace(blown, method="eagle3"))
        await asyncio.sleep(300)
        assert watched.now["block-blowup"]["severity"] == 20736
        assert watched.now["block-blowup"]["waived"] is None
