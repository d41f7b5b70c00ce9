"""`check` and `serve` on a simulator, through the real HTTP client and in virtual time."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from random import Random

from specwatch.checks.registry import CHECK_IDS
from specwatch.engine.journal import Journal
from specwatch.engine.one_shot import Question, inspect_server
from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory
from specwatch.model.report_file import save_report
from specwatch.model.settings import ServerSettings
from specwatch.serve.monitor import Monitor
from specwatch.simulator import Group, Profile, Simulator
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.client.http import HttpClient
from tests.support import virtual_time
from tests.support.command import Checked
from tests.support.direct import DirectClient
from tests.support.simulated import transport

# Nothing connects to it: both clients lead to the simulator.
ENDPOINT = Endpoint(parse_address("127.0.0.1:8000"))
EPOCH = 1_800_000_000.0

BOTH_FLAGS = {"prompt_tokens_details": True, "per_request_spec_metrics": "summary"}
SOUND_GROUPS = (Group(1536), Group(1536, "mamba"), Group(1536, "window"))
BLOWN_GROUPS = (Group(1536), Group(1536, "mamba"), Group(3456, "window"))
# For tests that run in real time.
FAST = Profile(method="draft_model", step_seconds=0.0005, prefill_tokens_per_second=2e6)


def settings(**changes):
    return ServerSettings(**{"name": "vllm", "endpoint": ENDPOINT} | changes)


def as_checked(report):
    return Checked(json.loads(report.to_json()))


def inspect(server, *, only=CHECK_IDS, save=None, seed=1, after=20, **changes):
    """`server` is a Profile, or a Simulator that has not run yet. `after` lets its users get going."""
    simulator = Simulator(server, seed) if isinstance(server, Profile) else server
    configured = settings(**changes)

    async def inspection():
        simulator.users_totals()
        await asyncio.sleep(after)
        client = HttpClient(configured.endpoint, transport(simulator))
        question = Question(configured, selected=only, for_baseline=save is not None)
        return await inspect_server(question, client, Journal(), Random(seed))

    report = virtual_time.run(inspection()).report
    if save:
        save_report(report, save)
    return as_checked(report)


class Watched:
    def __init__(self, monitor, folder):
        self.monitor, self._database = monitor, Database(folder)

    @property
    def now(self):
        return as_checked(self.monitor.report)

    def ever(self, *states):
        """The checks that history has seen in any of those states."""
        rows = self._database.read("SELECT check_id, state FROM verdicts")
        return {check for check, state in rows if state in states}

    async def until(self, check, state, within):
        """Seconds until the check reached that state."""
        for waited in range(within + 1):
            result = self.monitor.inspection.results.get(check)
            if result and result.state == state:
                return waited
            await asyncio.sleep(1)
        raise AssertionError(f"{check} was not {state} within {within} s:\n{self.now}")


@asynccontextmanager
async def watching(simulator, folder, *, client=None, baseline=None, seed=1, wall_clock=None, **changes):
    """A running monitor. Its client skips HTTP unless one is given, so that hours take a moment."""
    database = Database(folder)
    loop = asyncio.get_running_loop()
    monitor = Monitor(
        settings(**changes),
        client or DirectClient(simulator),
        ServerHistory(database, "vllm"),
        baseline=baseline,
        random=Random(seed),
        wall_clock=wall_clock or (lambda: EPOCH + loop.time()),
    )
    task = asyncio.create_task(monitor.run())
    try:
        yield Watched(monitor, folder)
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        database.close()
