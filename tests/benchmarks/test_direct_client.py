"""The benchmarks mean something only if DirectClient shows no more and no less than HTTP does."""

import asyncio
from dataclasses import replace

import pytest

from specwatch.simulator import DiesOnPrompt, Profile, Simulator, Steady
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.client.http import HttpClient
from specwatch_probes.client.protocol import Request
from specwatch_probes.errors import ServerError
from tests.support import virtual_time
from tests.support.direct import DirectClient
from tests.support.simulated import transport

VERSIONS = "0.6.3 0.7.3 0.8.5 0.9.1 0.10.0 0.11.2 0.16.0 0.24.0 0.32.0".split()
FLAGS = {
    "plain": {},
    "exact": {"prompt_tokens_details": True, "per_request_spec_metrics": "summary", "engines": 2},
    "odd": {"thinking": True, "merged_chunk_share": 0.2, "kv_connector": "LMCacheConnectorV1"},
    "bare": {"method": None, "prefix_caching": False},
    "locked": {"api_key": "sesame", "log_stats": False},
    "fragile": {"faults": (DiesOnPrompt(past_context=250),)},
}
REPLAYED = Request(list(range(300, 500)), max_tokens=8, salt="a")
REQUESTS = (
    Request("1, 2, 3, 4, 5,", max_tokens=30),
    Request(messages=[{"role": "user", "content": "Tell a story."}], max_tokens=200, salt="b"),
    Request("Once upon a time", max_tokens=20, temperature=1.0, seed=3),
    Request("Too long", max_tokens=10**6),
    REPLAYED,
    REPLAYED,
    replace(REPLAYED, salt="c"),
    Request(list(range(300, 600))),
)


def over_http(simulator):
    return HttpClient(Endpoint(parse_address("127.0.0.1:8000")), transport(simulator))


async def answers(profile, connect):
    simulator = Simulator(profile, seed=1)
    simulator.process_start_time = 1000.0
    client, seen = connect(simulator), []

    async def ask(question):
        try:
            seen.append(await question)
        except ServerError as error:
            seen.append(type(error))

    async def scrape():
        """The direct client has no histograms, and the page's sum of seconds is rounded."""
        scrape = await client.scrape()
        engines = {
            rank: each._replace(
                counters=each.counters._replace(token_gap_seconds=round(each.counters.token_gap_seconds, 6))
            )
            for rank, each in scrape.engines.items()
        }
        return replace(scrape, engines=engines, prompt_lengths=())

    async def generate(request):
        reply = await client.generate(profile.model, request, str(profile.engines - 1))
        chunks = [chunk._replace(seconds=round(chunk.seconds, 6)) for chunk in reply.chunks]
        return replace(reply, thought="", chunks=chunks, seconds=round(reply.seconds, 6))

    for request in REQUESTS:
        await ask(scrape())
        await ask(generate(request))
        await asyncio.sleep(1.01)
    for question in (client.version(), client.model(), client.is_healthy(), client.tokenize("other", "a")):
        await ask(question)
    for change in (simulator.sleep, simulator.stop, simulator.restart):
        change()
        await ask(scrape())
    return seen


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("version", VERSIONS)
def test_it_answers_as_http_does(version, flags):
    profile = Profile(version=version, traffic=Steady(), **FLAGS[flags])
    direct, http = (virtual_time.run(answers(profile, connect)) for connect in (DirectClient, over_http))
    assert direct == http
