"""Real monitors that have watched simulated servers up to this moment, and the pages that they give."""

import asyncio
import time
from contextlib import suppress
from random import Random

import httpx

from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory
from specwatch.model.settings import Budgets, ServerSettings
from specwatch.serve.app import create_app
from specwatch.serve.fleet import Fleet
from specwatch.serve.monitor import Monitor
from specwatch.simulator import Profile, Simulator, Steady, WeakDrafter
from specwatch_probes.client.http import HttpClient
from tests.support import virtual_time
from tests.support.inspecting import ENDPOINT
from tests.support.simulated import transport

HEALTHY = Profile(traffic=Steady(users=1), step_seconds=0.01)
DEAD_DRAFTER = Profile(traffic=Steady(users=1), step_seconds=0.01, faults=(WeakDrafter(1.47),))


def fleet_in(folder):
    return Fleet(list, Database(folder))


def watch(fleet, name, *profiles, seconds_each=130, stopped=False, **settings):
    """Adds a server that restarts from each profile into the next, and may then stop."""
    began = time.time() - seconds_each * len(profiles) - 30 * stopped
    simulator = Simulator(profiles[0], seed=1)

    async def run():
        clock = asyncio.get_running_loop().time
        client = HttpClient(ENDPOINT, transport(simulator))
        monitor = fleet.monitors[name] = Monitor(
            ServerSettings(
                name, ENDPOINT, budgets=Budgets(scrape_seconds=10, fixed_gap_seconds=0), **settings
            ),
            client,
            ServerHistory(fleet.database, name),
            random=Random(1),
            wall_clock=lambda: began + clock(),
        )
        task = asyncio.create_task(monitor.run())
        for number, profile in enumerate(profiles):
            if number:
                simulator.restart(profile)
            await asyncio.sleep(seconds_each)
        if stopped:
            simulator.stop()
            await asyncio.sleep(30)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        await client.close()

    virtual_time.run(run())
    return fleet


def get(fleet, path="/", **options):
    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(fleet, **options))) as client:
            return await client.get(f"http://127.0.0.1{path}")

    return asyncio.run(ask())


def together(folder, *fleets):
    fleet = fleet_in(folder)
    fleet.monitors = {name: monitor for each in fleets for name, monitor in each.monitors.items()}
    return fleet
