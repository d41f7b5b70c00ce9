"""What outlasts a restart of either program: baselines and quarantined probes."""

import asyncio
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

from specwatch.cli import main
from specwatch.engine.probes import PROBE_KINDS
from specwatch.model.report_file import load_report
from specwatch.simulator import AcceptLoss, DiesOnPrompt, Profile, Simulator, Steady, WeakDrafter
from specwatch_probes.client.http import HttpClient
from tests.support.direct import DirectClient
from tests.support.gateways import WithoutStartTime
from tests.support.inspecting import ENDPOINT, watching
from tests.support.simulated import transport

HEALTHY = Profile(traffic=Steady(), accept_wobble=0.03, greedy_varies=True)
WORSE = replace(HEALTHY, faults=(AcceptLoss(0.15),))


def command(folder, *arguments):
    done = CliRunner().invoke(main, [*map(str, arguments), "--data-dir", str(folder)])
    assert done.exit_code == 0, done.output
    return done.output


async def learn_baseline(simulator, folder):
    async with watching(simulator, folder) as watched:
        await asyncio.sleep(600)
        assert watched.monitor.baselines.in_use.self_made


async def test_the_baseline_survives_restarts_of_both_and_a_change_can_be_accepted(tmp_path):
    simulator = Simulator(HEALTHY)
    await learn_baseline(simulator, tmp_path)
    assert "Self-made" in command(tmp_path, "baseline")

    simulator.restart(WORSE)
    async with watching(simulator, tmp_path, seed=2) as watched:
        await watched.until("accept-regression", "regressed", within=300)

        command(tmp_path, "baseline", "--accept")
        await watched.until("accept-regression", "ok", within=3 * 3600)
        assert watched.now.trouble == {}


async def test_a_broken_server_sets_no_baseline(tmp_path):
    async with watching(Simulator(replace(HEALTHY, faults=(WeakDrafter(1.47),))), tmp_path) as watched:
        await asyncio.sleep(1800)

        assert watched.monitor.baselines.in_use is None
        assert "No baseline yet" in command(tmp_path, "baseline")


@pytest.mark.slow
async def test_the_baseline_does_not_follow_a_slow_decline(tmp_path):
    simulator = Simulator(HEALTHY)
    async with watching(simulator, tmp_path) as watched:
        for percent in range(14):
            simulator.set_faults(AcceptLoss(percent / 100))
            await asyncio.sleep(3600)

        assert watched.now.trouble.keys() == {"accept-regression"}
        await watched.until("accept-regression", "regressed", within=12 * 3600)


async def test_a_new_model_or_k_starts_a_new_baseline_and_a_rollback_finds_the_old(tmp_path):
    simulator = Simulator(HEALTHY)
    async with watching(simulator, tmp_path) as watched:
        seen = []
        for profile in (replace(WORSE, model="other/model"), replace(HEALTHY, k=5), HEALTHY, None):
            await asyncio.sleep(1300)
            seen.append(watched.monitor.baselines.in_use.report)
            simulator.restart(profile)

        assert [(each.server.model, each.server.k) for each in seen[1:3]] == [
            ("other/model", 4),
            (HEALTHY.model, 5),
        ]
        assert seen[3] == seen[0]
        assert watched.ever("regressed", "suspected") == set()


async def test_a_saved_baseline_outlives_the_disk(tmp_path):
    simulator = Simulator(HEALTHY)
    await learn_baseline(simulator, tmp_path / "old-pod")
    command(tmp_path / "old-pod", "baseline", "--save", tmp_path / "baseline.json")

    simulator.restart(WORSE)
    async with watching(
        simulator, tmp_path / "new-pod", baseline=load_report(tmp_path / "baseline.json")
    ) as watched:
        await watched.until("accept-regression", "regressed", within=300)
        assert "From a file" in command(tmp_path / "new-pod", "baseline")


async def test_a_probe_that_killed_the_server_stays_off_until_it_is_lifted(tmp_path):
    simulator = Simulator(replace(HEALTHY, faults=(DiesOnPrompt(past_context=8000),)))
    for _ in range(2):
        async with watching(
            simulator, tmp_path, client=HttpClient(ENDPOINT, transport(simulator))
        ) as watched:
            await asyncio.sleep(60)
            simulator.restart()
            await asyncio.sleep(200)
            assert watched.now["accept-collapse"]["state"] == "ok"
            assert "long-context probe" in watched.now["accept-conditional"]["summary"]
    assert simulator.running and simulator.crashes == 1
    assert "long-context" in command(tmp_path, "quarantine")

    simulator.restart(HEALTHY)
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(60)
        command(tmp_path, "quarantine", "--lift", "long-context")
        await watched.until("accept-conditional", "ok", within=3600)


async def in_flight(simulator, condition=lambda request: True):
    while not (
        simulator.requests
        and (last := simulator.requests[-1]).finish_reason is None
        and condition(last.request)
    ):
        await asyncio.sleep(0.05)


@pytest.mark.parametrize("has_start_time", [True, False])
@pytest.mark.parametrize("vllm_ends_too", [True, False])
async def test_a_probe_under_which_specwatch_was_killed_stays_off_only_if_vllm_ended_too(
    tmp_path, vllm_ends_too, has_start_time
):
    simulator = Simulator(HEALTHY)
    client = DirectClient(simulator) if has_start_time else WithoutStartTime(DirectClient(simulator))
    async with watching(simulator, tmp_path / "killed", client=client):
        await in_flight(simulator, lambda request: len(request.prompt) > 8000)
        # What a kill leaves behind.
        shutil.copytree(tmp_path / "killed", tmp_path / "left")

    if vllm_ends_too:
        simulator.restart()
    async with watching(simulator, tmp_path / "left", client=client):
        await asyncio.sleep(60)

    assert ("long-context" in command(tmp_path / "left", "quarantine")) == vllm_ends_too


async def test_a_probe_that_has_passed_goes_off_at_its_second_death_in_a_row_and_on_with_a_new_build(
    tmp_path,
):
    simulator = Simulator(replace(HEALTHY, traffic=None))
    async with watching(simulator, tmp_path, probes_off=frozenset(PROBE_KINDS) - {"cold"}) as watched:
        await asyncio.sleep(3600)
        for quarantined in ([], ["cold"]):
            await in_flight(simulator)
            simulator.stop()
            await asyncio.sleep(30)
            simulator.restart()
            await watched.until("accept-collapse", "unknown", within=1)
            while not watched.monitor.inspection.ready:
                await asyncio.sleep(0.01)
            assert watched.now.report["quarantined"] == quarantined
        sent = simulator.api_totals.requests
        await asyncio.sleep(3600)

        assert simulator.api_totals.requests == sent
        assert watched.now["accept-collapse"]["state"] == "unknown"
        assert "specwatch quarantine" in watched.now["accept-collapse"]["summary"]

        simulator.restart(replace(simulator.profile, version="0.33.0"))
        await watched.until("accept-collapse", "ok", within=60)
