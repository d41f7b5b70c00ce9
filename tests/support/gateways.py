"""What stands between specwatch and vLLM in a real deployment, each around a client."""

import asyncio
from dataclasses import replace
from random import Random

from specwatch_probes.client.http import _refusal


class Gateway:
    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        return getattr(self._client, name)


class Buffering(Gateway):
    """A proxy that passes a reply on only when it is whole."""

    async def generate(self, model, request, engine, on_token=lambda: None):
        reply = await self._client.generate(model, request, engine)
        count = len(reply.chunks)
        reply.chunks = [
            chunk._replace(seconds=reply.seconds - 1e-5 * (count - at))
            for at, chunk in enumerate(reply.chunks)
        ]
        on_token()
        return reply


class Stumbling(Gateway):
    """Answers with `status` for one second, from the request with this number on."""

    def __init__(self, client, status, number):
        super().__init__(client)
        self._status, self._left, self._until = status, number, 0.0

    async def generate(self, *arguments):
        now, self._left = asyncio.get_running_loop().time(), self._left - 1
        if self._left == 0:
            self._until = now + 1
        if now < self._until:
            raise _refusal(self._status, bytearray())
        return await self._client.generate(*arguments)


class WithoutStartTime(Gateway):
    """As with several API servers, whose page has no process series."""

    async def scrape(self):
        return replace(await self._client.scrape(), started=None)


class Balancer:
    """A Service: each request may go to any replica."""

    def __init__(self, clients, seed):
        self._clients, self._random = clients, Random(seed)

    def __getattr__(self, name):
        return getattr(self._random.choice(self._clients), name)
