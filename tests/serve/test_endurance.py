"""`serve` through bad luck, and for a long time."""

import asyncio
import gc
import os
import signal
import time
from dataclasses import replace

import pytest

from specwatch.history import database
from specwatch.history.schema import MOST_ROWS
from specwatch.simulator import Profile, Realistic, Simulator, Steady
from specwatch_probes.client.http import HttpClient
from tests.support.command import running
from tests.support.direct import DirectClient
from tests.support.inspecting import ENDPOINT, FAST, watching
from tests.support.processes import wait_until
from tests.support.simulated import serving, transport

DAY = 86_400


@pytest.mark.parametrize("model", ["simulated/model", "another/one"], ids=["restart", "new model"])
@pytest.mark.parametrize(
    "requests", [3, 22, *(pytest.param(each, marks=pytest.mark.exhaustive) for each in (1, 8, 14, 30))]
)
@pytest.mark.slow
async def test_a_restart_in_the_middle_of_a_probe_that_has_passed_is_no_finding(tmp_path, requests, model):
    simulator = Simulator(Profile(traffic=Steady()))
    async with watching(simulator, tmp_path, client=HttpClient(ENDPOINT, transport(simulator))) as watched:
        await asyncio.sleep(300)
        simulator.restart()
        requests += len(simulator.requests)
        while not (len(simulator.requests) >= requests and simulator.requests[-1].finish_reason is None):
            await asyncio.sleep(0.01)
        simulator.restart(replace(simulator.profile, model=model))
        await asyncio.sleep(300)

        assert watched.ever("regressed", "suspected") == set()
        assert watched.now.trouble == {}
        assert watched.now.report["server"]["model"] == model


@pytest.mark.slow
def test_a_stalled_loop_raises_no_alarm(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "budgets: {scrape_seconds: 0.2, fixed_gap_seconds: 0, start_jitter_seconds: 0}"
    )
    simulator = Simulator(replace(FAST, step_seconds=0.002))
    with (
        serving(simulator) as url,
        running("serve", url, "--config", tmp_path / "config.yaml", "--data-dir", tmp_path) as sidecar,
    ):
        wait_until(lambda: sidecar.value("specwatch_baseline_self_made"))
        simulator.restart()
        # In the middle of timed probes, and once for longer than a scrape may take.
        wait_until(
            lambda: (
                sidecar.value("specwatch_server_restarts_total")
                and simulator.requests[-1].request.max_tokens > 100
            )
        )
        for stall in (1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 11):
            sidecar.process.send_signal(signal.SIGSTOP)
            time.sleep(stall)
            sidecar.process.send_signal(signal.SIGCONT)
            time.sleep(0.1)
        wait_until(lambda: not sidecar.trouble())

    states = database.Database(tmp_path).read("SELECT check_id, state FROM verdicts")
    assert [each for each in states if each[1] in ("regressed", "suspected")] == []


@pytest.mark.slow
@pytest.mark.exhaustive
async def test_thirty_days_leave_memory_files_and_database_flat(tmp_path, monkeypatch):
    # Smaller tables, so that they fill within the first ten days.
    for table, rows in MOST_ROWS.items():
        monkeypatch.setitem(MOST_ROWS, table, max(rows // 50, 20))
    simulator = Simulator(Profile(traffic=Realistic(), accept_wobble=0.03, greedy_varies=True))
    readings = []
    async with watching(simulator, tmp_path) as watched:
        for day in range(1, 31):
            await asyncio.sleep(DAY - 3600)
            simulator.restart()
            await asyncio.sleep(3600)
            if day in (10, 30):
                simulator.requests.clear()
                gc.collect()
                size = (tmp_path / database.FILE_NAME).stat().st_size
                readings.append((len(gc.get_objects()), len(os.listdir("/dev/fd")), size))
        assert watched.ever("regressed") == set()

    print(readings)
    (objects, files, size), (later_objects, later_files, later_size) = readings
    assert later_objects <= objects * 1.02
    assert later_files <= files
    assert later_size <= size * 1.15


async def test_every_check_is_unknown_while_a_new_process_is_slow_to_say_what_it_is(tmp_path):
    class SlowToIdentify(DirectClient):
        async def version(self):
            await asyncio.sleep(9)
            return await super().version()

    simulator = Simulator(Profile())
    async with watching(simulator, tmp_path, client=SlowToIdentify(simulator)) as watched:
        await asyncio.sleep(300)
        simulator.restart()
        await asyncio.sleep(6)

        assert [each["state"] for each in watched.now.checks.values()].count("unknown") >= 8
