"""The monitors of all servers, and the changes that a reloaded config or discovery makes to them."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory
from specwatch.model.report import Report
from specwatch.model.report_file import load_report
from specwatch.model.settings import ServerSettings
from specwatch.serve.deployment import Deployment
from specwatch.serve.discovery import Target
from specwatch.serve.monitor import Monitor
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.client.http import HttpClient
from specwatch_probes.client.protocol import Client
from specwatch_probes.errors import InputError, SpecwatchError
from specwatch_probes.text import printable

LOOK_UP_SECONDS = 15.0
MOST_PODS = 2000

log = logging.getLogger("specwatch")


class Fleet:
    def __init__(
        self,
        load_settings: Callable[[], Sequence[ServerSettings]],
        database: Database,
        *,
        discovers: bool = False,
        connect: Callable[[Endpoint], Client] = HttpClient,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """If it `discovers`, the settings are of one server, and hold for each pod under its own address."""
        self.database, self.discovers = database, discovers
        self.monitors: dict[str, Monitor] = {}
        # Why the config on disk is not the one running, and why the list of pods may be out of date.
        self.reload_problem: str | None = None
        self.discovery_problem: str | None = None
        self._load_settings, self._connect, self._wall_clock = load_settings, connect, wall_clock
        self._settings: Sequence[ServerSettings] = ()
        self._baselines: dict[str, Report] = {}
        self._targets: dict[str, Target] = {}
        self._deployments: dict[str, Deployment] = {}
        self._tasks: dict[Monitor, asyncio.Task[None]] = {}

    def start(self) -> None:
        """Raises `SpecwatchError`, before anything has changed, if a setting or a file cannot be used."""
        servers = self._load_settings()
        baselines = {server.name: load_report(server.baseline) for server in servers if server.baseline}
        for server in servers:
            if server.endpoint is None:
                raise InputError("nothing to watch: give a URL, --discover, or a --config that names a URL")
            server.endpoint.verify()
        self._settings, self._baselines = servers, baselines
        self.database.commit(force=True)
        self._arrange(reconfigure=True)

    def reload(self) -> None:
        try:
            self.start()
        except SpecwatchError as error:
            self.reload_problem = printable(str(error))
            log.error("the config was not reloaded, and the old one still runs: %s", self.reload_problem)
        else:
            self.reload_problem = None
            log.info("the config was reloaded")

    async def discover(self, look_up: Callable[[], list[Target]]) -> None:
        while True:
            try:
                self.follow(await asyncio.to_thread(look_up))
                self.discovery_problem = None
            except Exception as error:
                problem = (
                    printable(str(error)) if isinstance(error, SpecwatchError) else "specwatch met an error"
                )
                if problem != self.discovery_problem:
                    log.warning(
                        "the look-up failed, so the last list of pods stays: %s",
                        problem,
                        exc_info=not isinstance(error, SpecwatchError),
                    )
                self.discovery_problem = problem
            await asyncio.sleep(LOOK_UP_SECONDS)

    def follow(self, targets: Sequence[Target]) -> None:
        by_url = {each.url: each for each in targets}.values()
        if len(by_url) > MOST_PODS:
            raise InputError(f"it names over {MOST_PODS:,} pods: narrow it with --match")
        pods = Counter(each.pod for each in by_url)
        named = {each.pod if each.pod and pods[each.pod] == 1 else each.url: each for each in by_url}
        members: dict[str, list[str]] = defaultdict(list)
        for name, target in named.items():
            members[target.deployment].append(name)
        for name in members.keys() - self._deployments.keys():
            self._deployments[name] = Deployment(ServerHistory(self.database, f"deployment {name}"))
        if named != self._targets:
            self._targets = named
            self._arrange(reconfigure=False)
        for name, deployment in self._deployments.items():
            deployment.keep(members[name])
            monitors = [self.monitors[pod] for pod in members[name]]
            deployment.hold_against_peers(
                {each.settings.name: track for each in monitors if (track := each.baselines.shared_track)}
            )

    def _arrange(self, *, reconfigure: bool) -> None:
        former, self.monitors = self.monitors, {}
        for server, baseline, deployment in self._wanted():
            assert server.endpoint
            running = former.get(server.name)
            if running and (_connection(running.settings), running.deployment) == (
                _connection(server),
                deployment,
            ):
                monitor = former.pop(server.name)
                if reconfigure:
                    monitor.reconfigure(server, baseline)
            else:
                client, history = self._connect(server.endpoint), ServerHistory(self.database, server.name)
                monitor = Monitor(
                    server,
                    client,
                    history,
                    baseline=baseline,
                    wall_clock=self._wall_clock,
                    deployment=deployment,
                )
                watch = _watch(monitor, client, self._tasks.get(running) if running else None)
                self._tasks[monitor] = asyncio.create_task(watch)
                self._tasks[monitor].add_done_callback(partial(self._tasks.pop, monitor))
            self.monitors[server.name] = monitor
        for name, monitor in former.items():
            if name not in self.monitors:
                monitor.departed()
            self._tasks[monitor].cancel()

    def _wanted(self) -> list[tuple[ServerSettings, Report | None, Deployment | None]]:
        if not self.discovers:
            return [(each, self._baselines.get(each.name), None) for each in self._settings]
        (like,) = self._settings
        assert like.endpoint
        return [
            (
                replace(like, name=name, endpoint=replace(like.endpoint, address=parse_address(target.url))),
                self._baselines.get(like.name),
                self._deployments[target.deployment],
            )
            for name, target in self._targets.items()
        ]

    async def stop(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.database.close()


async def _watch(monitor: Monitor, client: Client, predecessor: asyncio.Task[None] | None) -> None:
    try:
        # Its probe must have ended before ours can begin.
        if predecessor:
            await asyncio.wait([predecessor])
        await monitor.run()
    finally:
        await client.close()


def _connection(settings: ServerSettings) -> object:
    return settings.endpoint, settings.probes, settings.model
