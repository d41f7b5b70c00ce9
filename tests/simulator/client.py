"""A plain client for the simulator's own tests."""

import functools
import inspect
from random import Random

import httpx

from specwatch.simulator import Profile, Simulator
from tests.support.contract import events, samples
from tests.support.simulated import transport
from tests.support.virtual_time import run


def in_virtual_time(test):
    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        run(test(*args, **kwargs))

    wrapper.__signature__ = inspect.signature(test)
    return wrapper


def noise(length, seed=0):
    return Random(seed).choices(range(300, 30_000), k=length)


class Client:
    """Builds a simulator, with both optional flags unless told otherwise, and talks HTTP to it."""

    def __init__(self, **profile):
        defaults = {
            "method": "draft_model",
            "prompt_tokens_details": True,
            "per_request_spec_metrics": "detailed",
        }
        self.simulator = Simulator(Profile(**defaults | profile), seed=1)
        self.http = httpx.AsyncClient(
            transport=transport(self.simulator), base_url="http://vllm", timeout=600
        )

    async def post(self, prompt, engine=None, **fields):
        headers = {} if engine is None else {"X-data-parallel-rank": str(engine)}
        body = {"prompt": prompt, "max_tokens": 1, "temperature": 0} | fields
        return await self.http.post("/v1/completions", json=body, headers=headers)

    async def complete(self, prompt, **fields):
        return (await self.post(prompt, **fields)).raise_for_status().json()

    async def text(self, prompt, max_tokens=40, **fields):
        return (await self.complete(prompt, max_tokens=max_tokens, **fields))["choices"][0]["text"]

    async def cached(self, prompt, **fields):
        return (await self.complete(prompt, **fields))["usage"]["prompt_tokens_details"]["cached_tokens"]

    async def replays(self, prompt, **fields):
        return [await self.cached(prompt, **fields) for _ in range(3)]

    async def speculation(self, prompt, max_tokens=1500, **fields):
        answer = await self.complete(prompt, max_tokens=max_tokens, ignore_eos=True, **fields)
        return answer["metrics"]["speculative_decoding"]

    async def accept_length(self, prompt, **fields):
        return (await self.speculation(prompt, **fields))["mean_acceptance_length"]

    async def chunk_sizes(self, prompt, max_tokens=60):
        response = await self.post(prompt, max_tokens=max_tokens, stream=True, return_token_ids=True)
        return [len(event["choices"][0]["token_ids"]) for event in events(response.text)]

    async def chat(self, content, **fields):
        body = {"messages": [{"role": "user", "content": content}], "temperature": 0} | fields
        return (await self.http.post("/v1/chat/completions", json=body)).raise_for_status()

    async def metrics(self):
        return samples((await self.http.get("/metrics")).text)
