"""vLLM's HTTP API over a simulator."""

import asyncio
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from specwatch.simulator.answers import Answer
from specwatch.simulator.bodies import ChatBody, CompletionBody, DetokenizeBody, GenerationBody, TokenizeBody
from specwatch.simulator.generation import Generation
from specwatch.simulator.metrics_page import MetricsPage
from specwatch.simulator.request import Rejected, ServerDown
from specwatch.simulator.server import Simulator

_ERROR_TYPES = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError"}


def create_app(simulator: Simulator) -> FastAPI:
    app = FastAPI(openapi_url=None)
    page = MetricsPage(simulator)

    @app.exception_handler(Rejected)
    async def rejected(_: Request, error: Rejected) -> Response:
        return _error(simulator, str(error), error.status)

    @app.exception_handler(ServerDown)
    async def dead(_: Request, error: ServerDown) -> Response:
        return _dead(simulator)

    async def health(_: Request) -> Response:
        return Response(status_code=200 if simulator.running else 503)

    async def version(_: Request) -> Response:
        return JSONResponse({"version": simulator.profile.version})

    async def metrics(_: Request) -> Response:
        nonlocal page
        if page.start != simulator.starts:
            page = MetricsPage(simulator)
        return Response(page.render(), media_type="text/plain; version=0.0.4; charset=utf-8")

    async def models(http: Request) -> Response:
        profile = simulator.profile
        card = {"id": profile.model, "object": "model", "owned_by": "vllm", "root": profile.model}
        data = [{**card, "parent": None, "max_model_len": profile.max_model_len}]
        return _refusal(simulator, http) or JSONResponse({"object": "list", "data": data})

    async def tokenize(http: Request) -> Response:
        tokens = simulator.tokenize(TokenizeBody.parse(await http.body(), simulator.profile).prompt)
        limit = simulator.profile.max_model_len
        return JSONResponse({"count": len(tokens), "max_model_len": limit, "tokens": tokens})

    async def detokenize(http: Request) -> Response:
        body = DetokenizeBody.parse(await http.body(), simulator.profile)
        return JSONResponse({"prompt": simulator.detokenize(body.tokens)})

    async def completions(http: Request) -> Response:
        if refusal := _refusal(simulator, http):
            return refusal
        body = CompletionBody.parse(await http.body(), simulator.profile)
        return _Generating(simulator, http, body, body.prompt_tokens())

    async def chat(http: Request) -> Response:
        if refusal := _refusal(simulator, http):
            return refusal
        body = ChatBody.parse(await http.body(), simulator.profile)
        return _Generating(simulator, http, body, body.prompt_tokens(simulator.profile))

    # Plain routes: bodies are read by version, so FastAPI's own parsing would only slow each start.
    for path, reader in {
        "/health": health,
        "/version": version,
        "/metrics": metrics,
        "/v1/models": models,
    }.items():
        app.add_route(path, reader, methods=["GET"])
    app.add_route("/tokenize", tokenize, methods=["POST"])
    app.add_route("/detokenize", detokenize, methods=["POST"])
    app.add_route("/v1/completions", completions, methods=["POST"])
    app.add_route("/v1/chat/completions", chat, methods=["POST"])
    return app


class _Generating(Response):
    """Answers a generation request, and aborts it as soon as its client leaves."""

    def __init__(self, simulator: Simulator, http: Request, body: GenerationBody, prompt: list[int]) -> None:
        super().__init__()
        request = body.request(prompt, http.headers.get("X-data-parallel-rank", ""), simulator.profile)
        self._simulator, self._stream = simulator, body.stream
        self._generation: Generation = simulator.submit(request)
        self._answer = Answer(body, self._generation, simulator.profile, simulator.api_totals.requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                answering = tasks.create_task(self._send(scope, receive, send))
                leaving = tasks.create_task(_disconnect(receive))
                answering.add_done_callback(lambda _: leaving.cancel())
                leaving.add_done_callback(lambda _: answering.cancel())
        finally:
            self._simulator.release(self._generation)

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._stream:
            events = self._answer.events(self._simulator.stream(self._generation))
            # A response left unfinished makes the web server cut the connection, as a death does.
            with suppress(ServerDown):
                await StreamingResponse(events, media_type="text/event-stream").stream_response(send)
            return
        try:
            await self._simulator.finish(self._generation)
            response: Response = JSONResponse(self._answer.whole())
        except ServerDown:
            response = _dead(self._simulator)
        await response(scope, receive, send)


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _refusal(simulator: Simulator, http: Request) -> Response | None:
    key = simulator.profile.api_key
    if key and http.headers.get("Authorization") != f"Bearer {key}":
        return JSONResponse({"error": "Unauthorized"}, 401)
    return None


def _dead(simulator: Simulator) -> Response:
    return _error(simulator, "EngineCore encountered an issue.", 500)


def _error(simulator: Simulator, message: str, status: int) -> Response:
    error = {"message": message, "type": _ERROR_TYPES[status], "param": None, "code": status}
    nested = simulator.profile.release >= (0, 10, 1)
    return JSONResponse({"error": error} if nested else {"object": "error", **error}, status)
