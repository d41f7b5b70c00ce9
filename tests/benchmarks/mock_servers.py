"""Simulators on one loopback port, each under a path of its own, which note when they are scraped."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from fastapi import Response

from specwatch.simulator import Simulator
from specwatch.simulator.app import create_app
from specwatch.simulator.metrics_page import MetricsPage
from tests.benchmarks.pages import padded
from tests.support.processes import wait_until


class MockServer:
    def __init__(self, url, profile, seed, page):
        self.url, self.simulator, self.scraped_at = url, Simulator(profile, seed), []
        self._app, self._live_page, self._fixed_page = (
            create_app(self.simulator),
            MetricsPage(self.simulator),
            page,
        )

    async def answer(self, scope, receive, send):
        if scope["path"] != "/metrics":
            await self._app(scope, receive, send)
            return
        self.scraped_at.append(time.monotonic())
        page = self._fixed_page or padded(self._live_page.render(), self.simulator.profile)
        await Response(page, media_type="text/plain; version=0.0.4")(scope, receive, send)


@contextmanager
def mock_servers(profile, count=1, page=None):
    """With a fixed `page`, a tool that fetches it often is not charged for the time to render it."""

    async def route(scope, receive, send):
        _, index, path = scope["path"].split("/", 2)
        await servers[int(index)].answer(scope | {"path": f"/{path}"}, receive, send)

    # asyncio turns Nagle's delay off only if TCP is named.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        servers = [MockServer(f"{url}/{index}", profile, index, page) for index in range(count)]
        web = uvicorn.Server(uvicorn.Config(route, lifespan="off", ws="none", log_config=None))
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: web.started)
            yield servers
        finally:
            web.should_exit = True
            thread.join()
