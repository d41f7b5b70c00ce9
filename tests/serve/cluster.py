"""A deployment of simulated pods that a real fleet follows, in virtual time."""

import asyncio
from contextlib import asynccontextmanager
from itertools import count

from specwatch.model.settings import ServerSettings
from specwatch.serve.discovery import Target
from specwatch.serve.fleet import LOOK_UP_SECONDS, Fleet
from specwatch.simulator import Simulator
from tests.support.direct import DirectClient
from tests.support.inspecting import ENDPOINT, EPOCH


class Cluster:
    def __init__(self, database, seed, changes):
        self.pods, self.regressed = {}, set()
        self._numbers, self._seed = count(), seed
        self.fleet = Fleet(
            lambda: [ServerSettings("any", ENDPOINT, **changes)],
            database,
            discovers=True,
            connect=lambda endpoint: DirectClient(self.pods[endpoint.address.url]),
            wall_clock=lambda: EPOCH + asyncio.get_running_loop().time(),
        )

    def add(self, profile, number=1):
        urls = [f"http://pod-{next(self._numbers)}.invalid" for _ in range(number)]
        self.pods |= {url: Simulator(profile, f"{self._seed} {url}") for url in urls}
        return urls

    def replace_oldest(self, profile):
        del self.pods[next(iter(self.pods))]
        return self.add(profile)[0]

    def states(self, check):
        return {name: each.inspection.results[check].state for name, each in self.fleet.monitors.items()}

    async def wait(self, seconds):
        for _ in range(max(round(seconds / LOOK_UP_SECONDS), 1)):
            self.fleet.follow([Target(url, "vllm") for url in self.pods])
            await asyncio.sleep(LOOK_UP_SECONDS)
            results = ((name, each.inspection.results) for name, each in self.fleet.monitors.items())
            self.regressed |= {
                (name, check) for name, each in results for check in each if each[check].state == "regressed"
            }


@asynccontextmanager
async def cluster_of(database, seed=0, **changes):
    cluster = Cluster(database, seed, changes)
    cluster.fleet.start()
    try:
        yield cluster
    finally:
        await cluster.fleet.stop()
