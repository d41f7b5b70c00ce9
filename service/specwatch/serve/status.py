"""The status page: one server in depth, or an overview of several."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from specwatch.history.findings import Finding, Judgement, findings_since, read_judgements
from specwatch.history.period import Period, read_period
from specwatch.history.server_history import ServerHistory
from specwatch.model.profile import load_name
from specwatch.model.report import PREDICTABLE, Measured, Report
from specwatch.render import wording
from specwatch.render.panels import draw_panels
from specwatch.render.rendering import render
from specwatch.render.wording import Table
from specwatch.serve.fleet import Fleet
from specwatch.serve.monitor import Monitor
from specwatch_probes.errors import InputError

PERIODS = {"1h": 3600, "24h": 86_400, "7d": 7 * 86_400}
DEFAULT_PERIOD = "24h"
MOST_EVENTS = 10
_WORST_FIRST = ("regressed", "suspected", "unknown", "skipped", "waived", "ok")


class Tile(NamedTuple):
    name: str
    # None when it is not measured.
    value: str | None
    note: str


class ServerView(NamedTuple):
    """What the overview and a server's own page both say."""

    name: str
    report: Report
    state: str
    headline: str
    # Since when and why it does not serve.
    outage: str | None
    tiles: list[Tile]


class StatusPage:
    def __init__(self, fleet: Fleet, *, simulated: bool) -> None:
        self._fleet, self._simulated = fleet, simulated
        # A week of rows takes some megabytes, so readers take turns.
        self._reading = asyncio.Lock()

    def overview(self) -> str:
        if not self._fleet.monitors:
            return self.absent("No server is being watched", "Each one appears here as soon as it is found.")
        servers = sorted(
            map(_view, self._fleet.monitors.values()), key=lambda each: _WORST_FIRST.index(each.state)
        )
        return self._render("overview.html", [], servers=servers)

    def absent(self, headline: str, explanation: str) -> str:
        any_server = bool(self._fleet.monitors)
        return self._render(
            "absent.html", [], headline=headline, explanation=explanation, any_server=any_server
        )

    async def server(self, monitor: Monitor, period_name: str) -> str:
        now, problems = time.time(), []
        since = now - PERIODS[period_name]
        try:
            async with self._reading:
                period, past = await asyncio.to_thread(_read, monitor.recorder.history, since, now)
        except InputError as error:
            period, past = Period(), []
            problems.append(("The charts have no history.", str(error)))
        # Nothing is awaited from here on, so the monitor cannot change halfway.
        events = [
            (wording.moment(at), text) for at, text in wording.events(period, period.watch.outages, since)
        ]
        surplus = "`specwatch report` lists the earlier ones." if len(events) > MOST_EVENTS else ""
        for kind in monitor.report.quarantined:
            lift = (
                f"vLLM died under it. `specwatch quarantine --lift {kind}` or a new build turns it on again."
            )
            problems.append((f"The {kind} probe is off.", lift))
        return self._render(
            "server.html",
            problems,
            server=_view(monitor),
            baseline=monitor.baselines.in_use,
            findings=_standing(monitor, past, now),
            charts=draw_panels(period, now, _measured(monitor), monitor.baselines.in_use, past),
            events=Table(*wording.EVENTS, events[::-1][:MOST_EVENTS], surplus),
            periods=PERIODS,
            period=period_name,
        )

    def _render(self, template: str, problems: list[tuple[str, str]], **values: object) -> str:
        fleet = self._fleet
        own = (
            ("History is not being saved.", fleet.database.problem),
            ("The config was not reloaded, and the old one still runs.", fleet.reload_problem),
            ("The look-up of pods failed, so this list may be out of date.", fleet.discovery_problem),
        )
        return render(
            template,
            simulated=self._simulated,
            several=len(fleet.monitors) > 1,
            problems=[problem for problem in own if problem[1]] + problems,
            now=time.time(),
            **values,
        )


def _read(history: ServerHistory, since: float, now: float) -> tuple[Period, list[Finding]]:
    findings = findings_since(read_judgements(history, now, since_finding=True), since)
    return read_period(history, since, now, tail_only=True), findings


def _standing(monitor: Monitor, past: Sequence[Finding], now: float) -> list[Finding]:
    # The history knows of a finding that is older than this run of specwatch.
    began = {(each.result.id, each.result.kind): each.began for each in past if each.end is None}
    return [
        Finding([Judgement(since, each, monitor.recorder.transcript(each.id))])
        for each in monitor.report.checks
        if each.is_finding and (since := began.get((each.id, each.kind)) or each.since or now)
    ]


def _view(monitor: Monitor) -> ServerView:
    report, (since, availability) = monitor.report, monitor.recorder.availability or (0.0, "up")
    outage = None if availability == "up" else availability
    told = outage and f"Since {wording.moment(since)} UTC. {monitor.inspection.unreachable or ''}"
    state, headline = wording.verdict(report, outage)
    return ServerView(monitor.settings.name, report, state, headline, told, _tiles(monitor))


def _measured(monitor: Monitor) -> Measured:
    # What was measured on a server that has since gone away says nothing about now.
    return Measured() if monitor.inspection.unreachable else monitor.report.measured


def _tiles(monitor: Monitor) -> list[Tile]:
    now, baseline = _measured(monitor), monitor.baselines.in_use
    before = baseline.report.measured if baseline else Measured()
    origin = "self-made baseline" if baseline and baseline.self_made else "baseline"

    def tile(name: str, form: str, value: float | None, against: str, other: float | None) -> Tile:
        note = "" if other is None else f"{against} {other:{form}}"
        return Tile(name, None if value is None else format(value, form), note)

    def of_users(name: str, form: str, value: float | None) -> Tile:
        window = f"in the last {wording.duration(now.window_seconds)}" if now.window_seconds else ""
        return Tile(name, None, "") if value is None else Tile(name, f"{value:{form}}", window)

    speedup = now.speedup
    probe, probe_before = (each.probe_accept_length.get(PREDICTABLE) for each in (now, before))
    return [
        tile("Probe accept length", ".2f", probe, origin, probe_before),
        of_users("Users' accept length", ".2f", now.accept_length),
        of_users("Users' hit rate", ".1%", now.hit_rate),
        tile("Hit alignment, tokens", ",", now.hit_alignment, "reported block", now.reported_block_size),
        tile(
            "Tokens lost per request",
            ",",
            now.tokens_lost_per_request,
            origin,
            before.tokens_lost_per_request,
        ),
        *(
            [Tile("Speed-up for users", f"{speedup.ratio:.2f}x", f"at {load_name(speedup.concurrency)}")]
            if speedup
            else []
        ),
    ]
