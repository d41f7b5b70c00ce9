"""The status page: one server in depth, or an overview of several."""

import asyncio
import time
from typing import NamedTuple

from specwatch.history.findings import Finding
from specwatch.history.period import Period, read_period
from specwatch.model.report import PREDICTABLE, Measured
from specwatch.render import wording
from specwatch.render.panels import draw_panels
from specwatch.render.rendering import render
from specwatch.serve.fleet import Fleet
from specwatch.serve.monitor import Monitor
from specwatch_probes.errors import InputError

PERIODS = {"1h": 3600, "24h": 86_400, "7d": 7 * 86_400}
DEFAULT_PERIOD = "24h"
_WORST_FIRST = ("regressed", "suspected", "unknown", "skipped", "waived", "ok")


class Tile(NamedTuple):
    name: str
    # None when it is not measured.
    value: str | None
    note: str


class StatusPage:
    def __init__(self, fleet: Fleet, *, simulated: bool) -> None:
        self._fleet, self._simulated = fleet, simulated
        # A week of rows takes some megabytes, so readers take turns.
        self._reading = asyncio.Lock()

    def overview(self) -> str:
        servers = [(monitor, _tiles(monitor)) for monitor in self._fleet.monitors.values()]
        servers.sort(key=lambda server: _WORST_FIRST.index(wording.overall_state(server[0].report)))
        states = [wording.overall_state(monitor.report) for monitor, _ in servers]
        return self._render("overview.html", [], servers=servers, states=states)

    async def server(self, monitor: Monitor, period_name: str) -> str:
        now, period, problems = time.time(), Period(), []
        try:
            async with self._reading:
                period = await asyncio.to_thread(
                    read_period, monitor.recorder.history, now - PERIODS[period_name], now, tail_only=True
                )
        except InputError as error:
            problems.append(("The charts have no history.", str(error)))
        # Nothing is awaited from here on, so the monitor cannot change halfway.
        findings = (verdict for verdict in monitor.report.checks if verdict.is_finding)
        return self._render(
            "server.html",
            problems,
            monitor=monitor,
            tiles=_tiles(monitor),
            findings=[Finding(each, monitor.recorder.transcript(each.id)) for each in findings],
            charts=draw_panels(period, now, _measured(monitor), monitor.memory.baseline),
            periods=PERIODS,
            period=period_name,
        )

    def _render(self, template: str, problems: list[tuple[str, str]], **values: object) -> str:
        fleet = self._fleet
        own = (
            ("History is not being saved.", fleet.database.problem),
            ("The config was not reloaded, and the old one still runs.", fleet.reload_problem),
        )
        return render(
            template,
            simulated=self._simulated,
            several=len(fleet.monitors) > 1,
            problems=[problem for problem in own if problem[1]] + problems,
            now=time.time(),
            **values,
        )


def _measured(monitor: Monitor) -> Measured:
    # What was measured on a server that has since gone away says nothing about now.
    return Measured() if monitor.inspector.unreachable else monitor.report.measured


def _tiles(monitor: Monitor) -> list[Tile]:
    now, baseline = _measured(monitor), monitor.memory.baseline
    before = baseline.report.measured if baseline else Measured()
    origin = "self-made baseline" if baseline and baseline.self_made else "baseline"

    def tile(name: str, form: str, value: float | None, against: str, other: float | None) -> Tile:
        note = "" if other is None else f"{against} {other:{form}}"
        return Tile(name, None if value is None else format(value, form), note)

    def of_users(name: str, form: str, value: float | None) -> Tile:
        return (
            Tile(name, None, "") if value is None else Tile(name, f"{value:{form}}", "since the last start")
        )

    probe, probe_before = (each.probe_accept_length.get(PREDICTABLE) for each in (now, before))
    return [
        tile("Probe accept length", ".2f", probe, origin, probe_before),
        of_users("Users' accept length", ".2f", now.accept_length),
        of_users("Users' hit rate", ".1%", now.hit_rate),
        tile("Hit grid, tokens", ",", now.hit_alignment, "reported block", now.reported_block_size),
        tile(
            "Tokens lost per request",
            ",",
            now.tokens_lost_per_request,
            origin,
            before.tokens_lost_per_request,
        ),
    ]
