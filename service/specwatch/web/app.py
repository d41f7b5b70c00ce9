"""The routes. All are GET, and none takes an address."""

from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from specwatch.monitoring.fleet import Fleet
from specwatch.web.exporter import Exporter


def create_app(fleet: Fleet, *, simulated: bool = False) -> FastAPI:
    # The generated API pages load scripts from the internet.
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    exporter = Exporter(fleet)

    # These run on the event loop, so that they never see a monitor half updated.
    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(exporter), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/api/status")
    async def status() -> dict[str, Any]:
        return {
            "simulated": simulated,
            "history_problem": fleet.database.problem,
            "reload_problem": fleet.reload_problem,
            "servers": [
                {
                    "name": name,
                    "up": monitor.inspector.unreachable is None,
                    "state": monitor.report.state,
                    "report": asdict(monitor.report),
                }
                for name, monitor in fleet.monitors.items()
            ],
        }

    @app.get("/api/baseline")
    async def baseline(server: str | None = None) -> Response:
        monitor = fleet.monitors.get(server or next(iter(fleet.monitors)))
        if monitor is None or monitor.memory.baseline is None:
            return PlainTextResponse("There is no such server, or it has no baseline yet.\n", 404)
        return Response(monitor.memory.baseline.report.to_json(), media_type="application/json")

    # Neither depends on vLLM: a sidecar starts before it, and must not take its pod out of service.
    @app.get("/-/healthy", response_class=PlainTextResponse)
    @app.get("/-/ready", response_class=PlainTextResponse)
    async def alive() -> str:
        return "ok\n"

    return app
