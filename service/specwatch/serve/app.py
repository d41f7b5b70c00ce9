"""The routes. All are GET, and none takes an address."""

from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from specwatch.render.rendering import PAGE_POLICY
from specwatch.serve.exporter import Exporter
from specwatch.serve.fleet import Fleet
from specwatch.serve.monitor import Monitor
from specwatch.serve.runbooks import runbook
from specwatch.serve.status import DEFAULT_PERIOD, PERIODS, StatusPage
from specwatch_probes.text import printable

_PAGE_HEADERS = {
    "Content-Security-Policy": PAGE_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(fleet: Fleet, *, simulated: bool = False, external_url: str | None = None) -> FastAPI:
    # The generated API pages load scripts from the internet.
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    exporter = Exporter(fleet)
    page = StatusPage(fleet, simulated=simulated)

    def named(server: str | None) -> Monitor | None:
        return fleet.monitors.get(server or next(iter(fleet.monitors), ""))

    # Its pages differ only in their query, so their links hold behind any path prefix.
    @app.get("/")
    async def status_page(server: str | None = None, period: str = DEFAULT_PERIOD) -> Response:
        if server is None and len(fleet.monitors) != 1:
            return HTMLResponse(page.overview(), headers=_PAGE_HEADERS)
        monitor = named(server)
        if monitor is None:
            why = (
                "It was removed or renamed. `specwatch report --server NAME` shows any history that it left."
            )
            return HTMLResponse(page.absent("This server is not being watched", why), 404, _PAGE_HEADERS)
        if period not in PERIODS:
            why = f"The periods are {', '.join(PERIODS)}. `specwatch report --since` shows any other."
            return HTMLResponse(page.absent("There is no such period", why), 404, _PAGE_HEADERS)
        return HTMLResponse(await page.server(monitor, period), headers=_PAGE_HEADERS)

    # These run on the event loop, so that they never see a monitor half updated.
    @app.get("/metrics")
    async def metrics(request: Request) -> Response:
        own_url = external_url or f"http://{printable(request.headers.get('host', ''), 260)}"
        return Response(exporter.page(own_url), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/docs/{name:path}")
    async def manual(name: str) -> Response:
        if text := runbook(name):
            return HTMLResponse(text, headers=_PAGE_HEADERS)
        return PlainTextResponse("The manual has no such page.\n", 404)

    @app.get("/api/status")
    async def status() -> dict[str, Any]:
        return {
            "simulated": simulated,
            "history_problem": fleet.database.problem,
            "reload_problem": fleet.reload_problem,
            "discovery_problem": fleet.discovery_problem,
            "servers": [
                {
                    "name": name,
                    "up": monitor.inspection.unreachable is None,
                    "state": monitor.report.state,
                    "report": asdict(monitor.compared_report),
                }
                for name, monitor in fleet.monitors.items()
            ],
        }

    @app.get("/api/baseline")
    async def baseline(server: str | None = None) -> Response:
        monitor = named(server)
        if monitor is None or monitor.baselines.in_use is None:
            return PlainTextResponse("There is no such server, or it has no baseline yet.\n", 404)
        return Response(monitor.baselines.in_use.report.to_json(), media_type="application/json")

    # Neither depends on vLLM: a sidecar starts before it, and must not take its pod out of service.
    @app.get("/-/healthy", response_class=PlainTextResponse)
    @app.get("/-/ready", response_class=PlainTextResponse)
    async def alive() -> str:
        return "ok\n"

    return app
