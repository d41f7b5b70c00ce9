"""The monitors of all configured servers, and the changes that a reloaded config makes to them."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory
from specwatch.model.report_file import load_report
from specwatch.model.settings import ServerSettings
from specwatch.serve.monitor import Monitor
from specwatch_probes.client.http import HttpClient
from specwatch_probes.errors import InputError, SpecwatchError
from specwatch_probes.text import printable

log = logging.getLogger("specwatch")


class Fleet:
    def __init__(self, load_settings: Callable[[], Sequence[ServerSettings]], database: Database) -> None:
        self.database = database
        self.monitors: dict[str, Monitor] = {}
        # Why the config on disk is not the one running.
        self.reload_problem: str | None = None
        self._load_settings = load_settings
        self._tasks: dict[Monitor, asyncio.Task[None]] = {}

    def start(self) -> None:
        """Raises `SpecwatchError`, before anything has changed, if a setting or a file cannot be used."""
        servers = self._load_settings()
        baselines = {server.name: load_report(server.baseline) for server in servers if server.baseline}
        clients: dict[str, HttpClient] = {}
        for server in servers:
            if server.endpoint is None:
                raise InputError("nothing to watch: give a URL, or a --config that names one")
            server.endpoint.key()
            running = self.monitors.get(server.name)
            if not running or _connection(running.settings) != _connection(server):
                clients[server.name] = HttpClient(server.endpoint)

        self.database.commit(force=True)
        former, self.monitors = self.monitors, {}
        for server in servers:
            baseline = baselines.get(server.name)
            if client := clients.get(server.name):
                monitor = Monitor(
                    server, client, ServerHistory(self.database, server.name), baseline=baseline
                )
                replaced = former.get(server.name)
                watch = self._watch(monitor, client, self._tasks[replaced] if replaced else None)
                self._tasks[monitor] = asyncio.create_task(watch)
            else:
                monitor = former.pop(server.name)
                monitor.reconfigure(server, baseline)
            self.monitors[server.name] = monitor
        for monitor in former.values():
            self._tasks[monitor].cancel()

    def reload(self) -> None:
        try:
            self.start()
        except SpecwatchError as error:
            self.reload_problem = printable(str(error))
            log.error("the config was not reloaded, and the old one still runs: %s", self.reload_problem)
        else:
            self.reload_problem = None
            log.info("the config was reloaded")

    async def stop(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.database.close()

    async def _watch(
        self, monitor: Monitor, client: HttpClient, predecessor: asyncio.Task[None] | None
    ) -> None:
        try:
            # Its probe must have ended before ours can begin.
            if predecessor:
                await asyncio.wait([predecessor])
            await monitor.run()
        finally:
            del self._tasks[monitor]
            await client.close()


def _connection(settings: ServerSettings) -> object:
    return settings.endpoint, settings.probes, settings.model
