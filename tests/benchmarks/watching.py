"""Runs the real monitor beside a simulator in virtual time, and notes each change of verdict."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory
from specwatch.model.settings import ServerSettings
from specwatch.serve.monitor import Monitor
from specwatch_probes.client.http import HttpClient
from tests.support.direct import DirectClient
from tests.support.inspecting import ENDPOINT
from tests.support.simulated import transport

HOUR, DAY = 3600, 86_400


class Change(NamedTuple):
    at: float
    check: str
    state: str
    kind: str | None
    summary: str


class DiscardingDatabase(Database):
    """A monitor keeps its baselines in memory too, and reads the history only when it starts."""

    def write(self, statement, *values):
        pass

    def read(self, query, *values):
        return []


class InlineExecutor(ThreadPoolExecutor):
    """Virtual time would race ahead while a thread read the log."""

    def submit(self, function, *arguments):
        done = Future()
        done.set_result(function(*arguments))
        return done


class WatchedMonitor(Monitor):
    def __init__(self, client, seed, baseline, changes):
        self.changes, self._standing, self._changed = [], {}, asyncio.Event()
        self._clock = asyncio.get_running_loop().time
        super().__init__(
            ServerSettings("simulated", ENDPOINT, **changes),
            client,
            ServerHistory(DiscardingDatabase(Path()), "simulated"),
            baseline=baseline,
            random=Random(f"monitor {seed}"),
            wall_clock=lambda: 1_750_000_000 + self._clock(),
        )

    def judged(self):
        super().judged()
        for check, result in self.inspection.results.items():
            if self._standing.get(check) != (result.state, result.kind):
                self._standing[check] = (result.state, result.kind)
                self.changes.append(Change(self._clock(), check, result.state, result.kind, result.summary))
                self._changed.set()

    async def next_regression(self, checks, seconds):
        """The first time from now that one of these checks turns to `regressed`, or None."""
        seen = len(self.changes)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    for change in self.changes[seen:]:
                        if change.state == "regressed" and change.check in checks:
                            return change
                    self._changed.clear()
                    await self._changed.wait()
        return None


def over_http(simulator):
    return HttpClient(ENDPOINT, transport(simulator))


@asynccontextmanager
async def watching(simulator, seed, connect=DirectClient, baseline=None, **changes):
    asyncio.get_running_loop().set_default_executor(InlineExecutor())
    monitor = WatchedMonitor(connect(simulator), seed, baseline, changes)
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(monitor.run())
        yield monitor
        task.cancel()


def seconds_in(state, changes, end):
    """How long at least one check was in this state."""
    total, checks = 0.0, set()
    for change, until in zip(changes, [*(each.at for each in changes[1:]), end], strict=True):
        (checks.add if change.state == state else checks.discard)(change.check)
        total += until - change.at if checks else 0.0
    return total
