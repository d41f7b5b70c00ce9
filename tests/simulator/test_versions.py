import asyncio

import pytest

from specwatch.simulator import Group, Steady
from tests.simulator.client import Client, in_virtual_time, noise
from tests.support.contract import cache_config, total

DRAFTS, HITS, OLD_HITS = (
    "spec_decode_num_drafts_total",
    "prefix_cache_hits_total",
    "gpu_prefix_cache_hits_total",
)
SOURCES, SLEEP = "prompt_tokens_by_source_total", "engine_sleep_state"


@pytest.mark.parametrize(
    ("profile", "present", "absent"),
    [
        ({"version": "0.6.3.post1"}, ["gpu_prefix_cache_hit_rate"], [DRAFTS, HITS, OLD_HITS]),
        ({"version": "0.8.5"}, [DRAFTS, OLD_HITS, "gpu_cache_usage_perc"], [HITS]),
        ({"version": "0.10.0"}, [HITS, OLD_HITS], [SOURCES, SLEEP]),
        ({"version": "0.32.0+cpu"}, [HITS, SOURCES, SLEEP, "prefix_cache_hits_created"], [OLD_HITS]),
        ({"method": None}, [HITS], [DRAFTS]),
        ({"log_stats": False}, [], [HITS, DRAFTS, "cache_config_info"]),
    ],
)
@in_virtual_time
async def test_series_come_and_go(profile, present, absent):
    names = {sample.name.removeprefix("vllm:") for sample in await Client(**profile).metrics()}
    assert names >= set(present)
    assert not names & set(absent)


@in_virtual_time
async def test_histograms_hold_each_request_once():
    client = Client()
    for length in (10, 20_000):
        await client.complete(noise(length, length))
        page = await client.metrics()
    buckets = [total(page, "time_to_first_token_seconds_bucket", le=le) for le in ("0.01", "0.1", "+Inf")]
    assert buckets == [0, 1, 2]


@in_virtual_time
async def test_v0_has_true_gauges_and_counters_that_run_away():
    client = Client(version="0.6.3", traffic=Steady(accept_length=2.5))
    for _ in range(4):
        await asyncio.sleep(5)
        page = await client.metrics()
    assert total(page, "spec_decode_efficiency") * 5 == pytest.approx(2.5, abs=0.1)
    assert (
        total(page, "spec_decode_num_draft_tokens_total") > 2 * client.simulator.users_totals().draft_tokens
    )


@pytest.mark.parametrize(
    ("profile", "label"), [({}, "528"), ({"version": "0.21.0"}, "16"), ({"block_size_label": 4}, "4")]
)
@in_virtual_time
async def test_the_block_size_label_can_mislead(profile, label):
    client = Client(groups=(Group(528), Group(528, "mamba")), **profile)
    assert cache_config(await client.metrics())["block_size"] == label


@in_virtual_time
async def test_a_connector_is_asked_for_what_the_local_cache_lacks():
    client = Client(kv_connector="NixlConnector")
    await client.replays(noise(40))
    assert total(await client.metrics(), "external_prefix_cache_queries_total") == 40 + 8 + 8


@in_virtual_time
async def test_a_field_from_the_future_is_refused_by_0_6_3_in_the_old_shape():
    response = await Client(version="0.6.3").post("Hello", cache_salt="a")
    assert (response.status_code, response.json()["object"]) == (400, "error")


@in_virtual_time
async def test_later_versions_ignore_what_they_do_not_know():
    client = Client(version="0.9.2")
    for salt in "ab":
        answer = await client.complete(noise(40), cache_salt=salt, return_token_ids=True, engine=7)
    assert "token_ids" not in answer["choices"][0]
    assert "metrics" not in answer
    assert answer["usage"]["prompt_tokens_details"] is None
    assert total(await client.metrics(), HITS) == 32


@in_virtual_time
async def test_up_to_0_23_a_miss_looks_like_the_flag_being_off():
    client = Client(version="0.23.0")
    details = [(await client.complete(noise(40)))["usage"]["prompt_tokens_details"] for _ in range(2)]
    assert details == [None, {"cached_tokens": 32}]


@pytest.mark.parametrize(
    "fields", [{"prompt": ""}, {"prompt": {}}, {"max_tokens": 0}, {"stream_options": {"include_usage": True}}]
)
@in_virtual_time
async def test_a_bad_request_is_refused(fields):
    assert (await Client().post(**{"prompt": "Hello"} | fields)).json()["error"]["code"] == 400


@in_virtual_time
async def test_the_key_guards_only_v1():
    client = Client(api_key="secret")
    for refused in (await client.post("Hello"), await client.http.get("/v1/models")):
        assert (refused.status_code, refused.json()) == (401, {"error": "Unauthorized"})
    assert (await client.http.post("/tokenize", json={"prompt": "Hello"})).is_success
    client.http.headers["Authorization"] = "Bearer secret"
    assert (await client.post("Hello")).is_success
