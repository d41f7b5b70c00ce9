"""Two ways to reach a simulator over HTTP: in process, and on a real loopback port."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from specwatch.simulator.app import create_app


def transport(simulator):
    """An httpx transport that streams, honours the read time-out, and works in virtual time."""
    return SimulatedTransport(simulator)


class SimulatedTransport(httpx.AsyncBaseTransport):
    def __init__(self, simulator):
        self._simulator = simulator
        self._app = create_app(simulator)

    async def handle_async_request(self, request):
        if not self._simulator.running:
            raise httpx.ConnectError("All connection attempts failed", request=request)
        exchange = Exchange(self._app, request, await request.aread())
        try:
            start = await exchange.next_message()
        except BaseException:
            await exchange.aclose()
            raise
        return httpx.Response(start["status"], headers=start["headers"], stream=exchange)


class Exchange(httpx.AsyncByteStream):
    """One request to an ASGI app, and the body of its answer as it comes."""

    def __init__(self, app, request, body):
        self._request = request
        self._to_app, self._from_app = asyncio.Queue(), asyncio.Queue()
        self._to_app.put_nowait({"type": "http.request", "body": body})
        scope = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": request.method,
            "scheme": request.url.scheme,
            "path": request.url.path,
            "query_string": request.url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
        }
        self._app = asyncio.create_task(app(scope, self._to_app.get, self._from_app.put))
        self._app.add_done_callback(lambda _: self._from_app.put_nowait(None))

    async def next_message(self):
        try:
            async with asyncio.timeout(self._request.extensions.get("timeout", {}).get("read")):
                message = await self._from_app.get()
        except TimeoutError:
            raise httpx.ReadTimeout("", request=self._request) from None
        if message is None:
            raise httpx.RemoteProtocolError("peer closed the connection mid-answer", request=self._request)
        return message

    async def __aiter__(self):
        while True:
            message = await self.next_message()
            yield message.get("body", b"")
            if not message.get("more_body"):
                return

    async def aclose(self):
        self._to_app.put_nowait({"type": "http.disconnect"})
        await self._app  # A bug in the app surfaces here.


@contextmanager
def serving(simulator):
    """Yields the URL of a real server in a thread. Its port is closed while the simulator is stopped."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    listener = Listener(simulator)

    def follow(wanted=None):
        done = asyncio.run_coroutine_threadsafe(
            listener.set(simulator.running if wanted is None else wanted), loop
        )
        if threading.current_thread() is not thread:
            done.result()

    thread.start()
    simulator.on_start_or_stop.append(follow)
    try:
        follow()
        yield f"http://127.0.0.1:{listener.port}"
    finally:
        simulator.on_start_or_stop.remove(follow)
        follow(False)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
        listener.reservation.close()


class Listener:
    def __init__(self, simulator):
        self._simulator = simulator
        self._config = uvicorn.Config(create_app(simulator), lifespan="off", ws="none", log_config=None)
        self._config.load()
        self._server = None
        self._lock = asyncio.Lock()
        # Bound but never listening: it keeps the port ours while connections are refused.
        self.reservation = bound_socket(0)
        self.port = self.reservation.getsockname()[1]

    async def set(self, listening):
        async with self._lock:
            if listening and not self._server:
                self._simulator.users_totals()  # Any use inside the loop starts its clock.
                self._server = uvicorn.Server(self._config)
                self._server.lifespan = self._config.lifespan_class(self._config)
                await self._server.startup([bound_socket(self.port)])
            elif self._server and not listening:
                server, self._server = self._server, None
                for acceptor in server.servers:
                    acceptor.close()
                for connection in list(server.server_state.connections):
                    connection.transport.abort()
                await asyncio.gather(asyncio.sleep(0), *server.server_state.tasks)


def bound_socket(port):
    bound = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio turns Nagle's delay off only if TCP is named.
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    bound.bind(("127.0.0.1", port))
    return bound
