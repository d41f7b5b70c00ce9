import asyncio

import httpx
import pytest

from specwatch.simulator import (
    BadOutput,
    ChunkedPrefillCrash,
    DiesOnPrompt,
    Profile,
    Request,
    Simulator,
    Steady,
)
from tests.simulator.client import Client, in_virtual_time, noise
from tests.support.contract import COUNTING, total
from tests.support.simulated import serving

LONG_STREAM = {"prompt": COUNTING, "max_tokens": 5000, "stream": True}


def start_time(page):
    return next(sample.value for sample in page if sample.name == "process_start_time_seconds")


@in_virtual_time
async def test_a_restart_forgets_the_counters_and_the_cache():
    client = Client(traffic=Steady())
    await client.cached(noise(40))
    await asyncio.sleep(60)
    before = await client.metrics()
    client.simulator.stop()
    with pytest.raises(httpx.ConnectError):
        await client.metrics()
    await asyncio.sleep(60)
    client.simulator.restart()
    after = await client.metrics()
    assert start_time(after) - start_time(before) == pytest.approx(120, abs=1)
    assert total(after, "generation_tokens_total") == total(after, "time_to_first_token_seconds_bucket") == 0
    assert client.simulator.users_totals().generation_tokens == total(before, "generation_tokens_total") - 1
    assert await client.cached(noise(40)) == 0


@in_virtual_time
async def test_a_death_cuts_a_stream_at_once():
    client, loop = Client(), asyncio.get_running_loop()
    loop.call_later(1, client.simulator.stop)
    with pytest.raises(httpx.RemoteProtocolError):
        await client.post(**LONG_STREAM)
    assert loop.time() == pytest.approx(1)


@pytest.mark.parametrize("stream", [False, True])
@in_virtual_time
async def test_a_client_that_gives_up_aborts_its_request(stream):
    client = Client(prefill_tokens_per_second=100)
    client.http.timeout = 2
    with pytest.raises(httpx.ReadTimeout):
        await client.post(noise(1000), stream=stream)
    assert total(await client.metrics(), "num_requests_running") == 0
    assert client.simulator.requests[-1].finish_reason == "abort"
    assert client.simulator.api_totals.seconds_in_flight == pytest.approx(2)


@in_virtual_time
async def test_time_in_flight_counts_an_overlap_once():
    simulator = Simulator(Profile(method=None, step_growth=0, prefill_tokens_per_second=1e9))
    for _ in range(2):
        await asyncio.gather(*(simulator.generate(Request([10], steps)) for steps in (50, 100)))
        await asyncio.sleep(60)
    assert simulator.api_totals.seconds_in_flight == pytest.approx(4)
    assert [chunk.time for chunk in simulator.requests[0].chunks[:2]] == pytest.approx([0.02, 0.04])


@in_virtual_time
async def test_a_request_kills_a_sleeping_engine_only():
    client = Client()
    client.simulator.sleep()
    client.simulator.wake()
    assert (await client.post("Hello")).is_success
    client.simulator.sleep()
    assert total(await client.metrics(), "engine_sleep_state", sleep_state="awake") == 0
    assert (await client.post("Hello")).status_code == 500
    assert (client.simulator.running, client.simulator.crashes) == (False, 1)


@in_virtual_time
async def test_a_long_prompt_can_kill():
    client = Client(faults=(DiesOnPrompt(past_context=100),))
    assert [(await client.post(noise(length))).status_code for length in (100, 101)] == [200, 500]
    assert [generation.finish_reason for generation in client.simulator.requests] == ["length", "died"]


@pytest.mark.parametrize(("faults", "status"), [((ChunkedPrefillCrash(),), 500), ((), 200)])
@in_virtual_time
async def test_v0_crashes_on_a_hit_followed_by_two_chunks_until_patched(faults, status):
    client = Client(version="0.6.3", prefill_chunk_tokens=512, faults=faults)
    await client.complete(noise(2000))
    await client.complete(noise(64) + noise(512, 1))
    assert (await client.post(noise(64) + noise(513, 2))).status_code == status


@in_virtual_time
async def test_replies_can_turn_empty_after_an_hour():
    client = Client(faults=(BadOutput("empty", after_uptime=3600),))
    assert await client.text(COUNTING)
    await asyncio.sleep(3600)
    assert await client.text(COUNTING) == ""


def test_a_real_port_follows_stops_and_restarts():
    simulator = Simulator()
    with serving(simulator) as url, httpx.Client(base_url=url, trust_env=False) as http:
        with http.stream("POST", "/v1/completions", json=LONG_STREAM) as response:
            simulator.stop()
            with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
                response.read()
        with pytest.raises(httpx.ConnectError):
            http.get("/health")
        simulator.restart(Profile(version="0.36.0"))
        assert http.get("/version").json() == {"version": "0.36.0"}
