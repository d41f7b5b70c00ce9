"""The client for a real server. It contacts only its endpoint, and bounds every answer in size and time."""

import asyncio
import json
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx

from specwatch_probes.client.address import Address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.client.protocol import Model, Reply, Request
from specwatch_probes.client.stream import ReplyReader, error_message
from specwatch_probes.errors import (
    HungError,
    InputError,
    LaterError,
    RejectedError,
    ServerError,
    ServerGoneError,
)
from specwatch_probes.metrics.other_programs import LITELLM, program_behind
from specwatch_probes.metrics.page import MAX_PAGE_BYTES, parse_page
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.text import printable

ANSWER_SECONDS = 10.0
MAX_REPLY_BYTES = 16 << 20


class HttpClient:
    def __init__(self, endpoint: Endpoint, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._endpoint = endpoint
        self._probe_address = endpoint.probe_address or endpoint.address
        self._first_rank = 0
        self._http = httpx.AsyncClient(
            transport=transport,
            verify=endpoint.certificates(),
            # A proxy named in the environment would be sent the key.
            trust_env=False,
            timeout=None,
            # A connection that is kept would hide a balancer, which picks a replica for each new one.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            # Compression costs both sides more than it saves next door, and hides an answer's size.
            headers={"Accept-Encoding": "identity", "User-Agent": "specwatch"},
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def scrape(self) -> Scrape:
        address, text = self._endpoint.address, ""
        try:
            # Prometheus's /federate is a page already.
            path = "" if address.url.endswith("/federate") else "/metrics"
            text = (await self._fetch(address, path, limit=MAX_PAGE_BYTES)).decode(errors="replace")
            scrape = parse_page(text)
        except InputError as error:
            raise ServerError(f"{address.url}: {self._endpoint.redact(str(error))}") from error
        except RejectedError:
            scrape = None
        except ServerError as error:
            # LiteLLM redirects /metrics, or wants a key for it.
            if type(error) is ServerError and await self._is_litellm():
                raise ServerError(f"{address.url} {LITELLM}") from None
            raise
        if scrape:
            self._first_rank = min(map(int, filter(str.isdecimal, scrape.engines)), default=0)
            scrape.model = scrape.model and self.shown(scrape.model)
            return scrape
        if program := program_behind(text) or (await self._is_litellm() and LITELLM):
            raise ServerError(f"{address.url} {program}")
        if await self.version():
            raise ServerError(
                f"{address.url} exports no vLLM engine metrics: start vLLM without --disable-log-stats"
            )
        raise ServerError(
            f"{address.url} is not a vLLM server: it has neither vLLM's /metrics nor its /version"
        )

    async def _is_litellm(self) -> bool:
        with suppress(ServerError):
            return b"I'm alive" in await self._fetch(
                self._endpoint.address, "/health/liveliness", limit=1 << 20
            )
        return False

    async def version(self) -> str | None:
        try:
            version = json.loads(await self._fetch(self._endpoint.address, "/version"))["version"]
        except (RejectedError, ValueError, TypeError, KeyError, RecursionError):
            return None
        return self.shown(version, 80) if isinstance(version, str) else None

    async def is_healthy(self) -> bool:
        try:
            await self._fetch(self._endpoint.address, "/health")
        except ServerError as error:
            return isinstance(error, RejectedError)
        return True

    async def model(self) -> Model:
        body = await self._fetch(self._probe_address, "/v1/models")
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            for card in json.loads(body)["data"]:
                # A LoRA adapter has a parent.
                if isinstance(card["id"], str) and not card.get("parent"):
                    length = card.get("max_model_len")
                    return Model(
                        name=card["id"],
                        root=self.shown(card.get("root") or card["id"], 200),
                        max_length=length if isinstance(length, int) and length > 0 else None,
                    )
        raise ServerError(f"{self._probe_address.url}/v1/models names no model")

    async def tokenize(self, model: str, text: str) -> list[int]:
        question = {"model": model, "prompt": text}
        body = await self._fetch(self._endpoint.address, "/tokenize", question)
        with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
            if tokens := [int(token) for token in json.loads(body)["tokens"]]:
                return tokens
        raise ServerError(f"{self._endpoint.address.url}/tokenize gave no tokens")

    async def generate(
        self, model: str, request: Request, engine: str | None, on_token: Callable[[], None] = lambda: None
    ) -> Reply:
        clock = asyncio.get_running_loop().time
        began = clock()
        reader = ReplyReader(on_token, may_fail=bool(request.fields))
        await self._exchange(
            self._probe_address,
            "/v1/chat/completions" if request.messages else "/v1/completions",
            _completion_body(model, request),
            lambda data: reader.feed(data, clock() - began),
            # Enough for a CPU server under load.
            seconds=30 + request.estimated_tokens / 25 + request.max_tokens * 2,
            silence=30 + request.estimated_tokens / 25,
            engine=engine,
        )
        return reader.finish(clock() - began)

    async def _fetch(
        self, address: Address, path: str, question: object = None, limit: int = MAX_REPLY_BYTES
    ) -> bytearray:
        body = bytearray()
        await self._exchange(address, path, question, body.extend, limit=limit)
        return body

    async def _exchange(
        self,
        address: Address,
        path: str,
        question: object,
        consume: Callable[[bytes], None],
        *,
        seconds: float = ANSWER_SECONDS,
        silence: float | None = None,
        limit: int = MAX_REPLY_BYTES,
        engine: str | None = None,
    ) -> None:
        url = address.url + path
        headers = httpx.Headers({"Authorization": f"Bearer {key}"} if (key := self._endpoint.key()) else {})
        headers.update(self._endpoint.headers)
        if engine is not None and engine.isdecimal():
            # Labels count the engines of all nodes, but the header only those behind this API server.
            headers["X-data-parallel-rank"] = str(int(engine) - self._first_rank)
        refusal = bytearray()
        try:
            async with (
                asyncio.timeout(seconds),
                self._http.stream(
                    "GET" if question is None else "POST",
                    f"{url}?{address.query}" if address.query else url,
                    json=question,
                    headers=headers,
                    auth=address.login,
                    timeout=silence,
                ) as response,
            ):
                async for data in response.aiter_raw():
                    if response.num_bytes_downloaded > limit:
                        raise ServerError(f"the answer is over {limit >> 20} MiB")
                    (consume if response.status_code == 200 else refusal.extend)(data)
                if response.status_code != 200:
                    raise _refusal(response.status_code, refusal)
        except (TimeoutError, httpx.TimeoutException) as error:
            waited = seconds if isinstance(error, TimeoutError) else silence
            raise HungError(f"{url} timed out: no whole answer within {waited:.0f} s") from error
        except (httpx.ConnectError, httpx.InvalidURL, UnicodeError) as error:
            reason = str(error).replace("All connection attempts failed", "connection refused or no route")
            raise ServerGoneError(f"cannot connect to {address.url}: {self.shown(reason)}") from error
        except (httpx.HTTPError, ssl.SSLError) as error:
            reason = self.shown(str(error) or type(error).__name__)
            raise ServerGoneError(f"the connection to {url} broke: {reason}") from error
        except ServerError as error:
            raise type(error)(f"{url}: {self.shown(str(error))}") from None

    def shown(self, text: str, limit: int = 300) -> str:
        return printable(self._endpoint.redact(text), limit)


def _completion_body(model: str, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": model,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        # A model's own defaults would steer it away from a repeated pattern.
        "repetition_penalty": 1.0,
        "frequency_penalty": 0.0,
        "presence_penalty": 0.0,
        "stream": True,
        # Running usage gives the size of each chunk on versions that cannot return token ids.
        "stream_options": {"include_usage": True, "continuous_usage_stats": True},
    }
    body |= request.fields
    if request.ignore_eos:
        body["ignore_eos"] = True
    if request.seed is not None:
        body["seed"] = request.seed
    # The releases that refuse unknown fields get no salt, and so neither of these.
    if request.salt:
        body |= {"cache_salt": request.salt, "return_token_ids": True}
    if not request.messages:
        return body | {"prompt": request.prompt}
    if request.messages[-1]["role"] == "assistant":
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body | {"messages": request.messages}


def _refusal(status: int, body: bytearray) -> ServerError:
    if status in (401, 403):
        return ServerError(f"the API key is missing or was refused (HTTP {status}); set VLLM_API_KEY")
    if 300 <= status < 400:
        return ServerError(f"a redirect (HTTP {status}), which is not followed; give the server's own URL")
    try:
        reason = error_message(json.loads(body))
    except (ValueError, RecursionError):
        reason = httpx.codes.get_reason_phrase(status)
    if status in (429, 503):
        return LaterError(f"HTTP {status}: {reason}")
    kind = (
        RejectedError if status in (400, 404, 405, 422) else ServerError if status < 500 else ServerGoneError
    )
    return kind(f"HTTP {status}: {reason}")
