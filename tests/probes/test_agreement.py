"""Ways in which real servers differ from the plainest reading of their metrics and their version."""

import json

import httpx
import pytest

from specwatch.simulator import Profile, Simulator
from specwatch.simulator.metrics_page import MetricsPage
from specwatch_probes.client.http import HttpClient
from specwatch_probes.client.protocol import Request
from specwatch_probes.client.stream import ReplyReader
from specwatch_probes.metrics.page import parse_page
from specwatch_probes.versions import release
from tests.support.inspecting import ENDPOINT
from tests.support.pages import page
from tests.support.simulated import transport

COUNTING = Request("1, 2, 3, 4, 5,", max_tokens=20)


def series(**values):
    return "".join(f'vllm:{name}{{engine="0"}} {value}\n' for name, value in values.items())


def client_of(**profile):
    return HttpClient(ENDPOINT, transport(Simulator(Profile(**profile))))


@pytest.mark.parametrize(
    ("stated", "built_from", "believed"),
    [
        ("0.32.0rc1+cpu", "0.32.0", (0, 32, 0)),
        ("0.6.3.post1", "0.6.3", (0, 6, 3)),
        ("0.10.1.1+381074ae.nv25.09", "0.10.1", (0, 10, 1)),
        ("0.3.1.dev3+g1a2b3c4", "0.32.0", (0, 32, 0)),
        ("0.1.1.dev16+g1a2b3c4", "0.29.0", (0, 29, 0)),
        ("0.11.2.dev278+g1a2b3c4", "0.26.0", (0, 26, 0)),
        ("0.6.3", "0.24.0", (0, 24, 0)),
        ("1.2.2", "0.17.0", (0, 16, 0)),
        ("dev", "0.31.0", (0, 31, 0)),
        ("0.1.dev1+g1a2b3c4", "0.6.3", None),
        ("0.23.0+backport", "0.24.0", (0, 23, 0)),
    ],
)
async def test_a_version_is_believed_unless_the_metrics_contradict_it(stated, built_from, believed):
    client = client_of(version=stated, built_from=built_from)

    assert release(await client.version(), (await client.scrape()).releases_shown) == believed


@pytest.mark.parametrize("version", ["0.3.1.dev3+g1a2b3c4", "0.1.0", "0.0.0", "25.10.1", "", None])
def test_a_number_that_vllm_never_served_means_nothing(version):
    assert release(version) is None


async def test_engines_on_a_later_node_are_reached_by_their_local_rank():
    client = client_of(engines=2, first_rank=10)
    assert (await client.scrape()).ranks == ["10", "11"]

    await client.generate(Profile.model, COUNTING, "11")

    totals = (await client.scrape()).totals
    assert (totals["10"].requests, totals["11"].requests) == (0, 1)


def test_draft_tokens_that_were_never_verified_are_not_counted_as_rejected():
    text = page(drafts=100, by_position=(60, 60, 0)) + series(spec_decode_num_verified_tokens_total=120)
    text += 'vllm:spec_decode_num_verified_tokens_per_pos_total{engine="0",position="0"} 60\n'

    scrape = parse_page(text)

    assert (scrape.k, scrape.counters().drafts, scrape.counters().drafted) == (3, 60, 120)


@pytest.mark.parametrize(("verified", "believed"), [(12, True), (5, False)])
def test_a_requests_own_histogram_is_believed_only_if_its_drafts_were_verified(verified, believed):
    figures = {
        "acceptance_histogram": [2, 1, 1, 0],
        "num_draft_tokens": 12,
        "num_verified_draft_tokens": verified,
    }
    event = {"usage": {"prompt_tokens": 5}, "metrics": {"speculative_decoding": figures}}
    reader = ReplyReader()
    reader.feed(f"data: {json.dumps(event)}\ndata: [DONE]\n".encode(), 0.0)

    assert bool(reader.finish(1.0).draft_stats) == believed


@pytest.mark.parametrize(("method", "speculates", "k"), [(None, False, None), ("mtp", True, 4)])
async def test_the_rust_frontend_shows_whether_it_speculates_once_it_has_decoded(method, speculates, k):
    client = client_of(rust_frontend=True, method=method)
    assert (await client.scrape()).speculates is None

    await client.generate(Profile.model, COUNTING, None)

    scrape = await client.scrape()
    assert (scrape.speculates, scrape.k) == (speculates, k)


async def test_a_models_own_penalties_do_not_reach_a_probe():
    bodies, inner = [], transport(Simulator(Profile()))

    async def forward(request):
        bodies.append(json.loads(await request.aread()))
        return await inner.handle_async_request(request)

    await HttpClient(ENDPOINT, httpx.MockTransport(forward)).generate(Profile.model, COUNTING, None)

    assert [bodies[0][f"{kind}_penalty"] for kind in ("repetition", "frequency", "presence")] == [1, 0, 0]


@pytest.mark.parametrize("name", ["umbp_transfer_bytes_total", "simple_kv_offload_info"])
def test_the_newer_connectors_are_seen_before_any_traffic(name):
    assert parse_page(page() + series(**{name: 0})).connector == "offloads"


@pytest.mark.parametrize(("asked", "has_connector"), [(0, False), (90, True)])
def test_a_connectors_empty_series_mean_nothing_if_no_request_was_put_to_it(asked, has_connector):
    text = series(
        nixl_num_failed_transfers_total=0,
        generation_tokens_total=9,
        external_prefix_cache_queries_total=asked,
    )

    assert parse_page(page() + text).connector == ("transfers" if has_connector else None)


async def test_the_old_engine_is_recognised_before_its_first_request():
    scrape = await client_of(version="0.9.2", old_engine=True, method="ngram").scrape()

    assert scrape.v0 and scrape.cache.prefix_caching
    assert scrape.speculates is None


@pytest.mark.parametrize("version", ["0.6.3", "0.10.0", "0.11.0", "0.32.0"])
async def test_the_time_between_steps_is_counted_once_under_either_name(version):
    client = client_of(version=version, method=None, step_seconds=0.05)

    await client.generate(Profile.model, COUNTING, None)

    counters = (await client.scrape()).counters()
    assert (counters.token_gaps, counters.step_seconds) == (19, pytest.approx(0.05))


async def test_prompt_lengths_add_up_over_engines():
    simulator = Simulator(Profile(engines=2))
    client = HttpClient(ENDPOINT, transport(simulator))
    for engine, length in (("0", 15), ("1", 150)):
        await client.generate(Profile.model, Request([300] * length), engine)

    lengths = dict(parse_page(MetricsPage(simulator).render().decode()).prompt_lengths)

    assert [lengths[bound] for bound in (10, 20, 100, 200, float("inf"))] == [0, 1, 1, 2, 2]
