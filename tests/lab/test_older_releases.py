"""Older releases of vLLM: the simulator answers as each does, and `check` is right about each."""

from dataclasses import replace

import httpx
import pytest

from specwatch.simulator import Group, Profile, Simulator
from specwatch_probes.metrics.page import find_samples, parse_page
from specwatch_probes.versions import release
from tests.lab.scenarios import OLDER_RELEASES, SHORT_CONTEXT
from tests.support.command import check
from tests.support.contract import Server, events, fresh_salt
from tests.support.simulated import serving

pytestmark = [pytest.mark.lab, pytest.mark.exhaustive]

DETAILS = "--enable-prompt-tokens-details"
WORDS = "The same words, over and over:" + " lemon horse clock river paper music stone tiger cloud bread" * 4
each_release = pytest.mark.parametrize(
    "version", [pytest.param(each, marks=pytest.mark.scenario(f"ngram@{each}")) for each in OLDER_RELEASES]
)


def behaviour(url):
    """All that specwatch relies on and that differs between releases."""
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
        server = Server(http)
        streaming = {
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        }
        first, *_ = events(server.complete(WORDS, max_tokens=16, return_token_ids=True, **streaming).text)
        # Its start is new, since not every release heeds the salt.
        prompt, salt = (server.tokenize(fresh_salt()) + server.prompt_of(300))[:300], fresh_salt()
        before = parse_page(http.get("/metrics").text).counters()
        replies = [server.counted(prompt, cache_salt=each)[0].json() for each in (salt, salt, fresh_salt())]
        page = http.get("/metrics").text
        scrape = parse_page(page)
        gained = scrape.counters().minus(before)
        series = {sample[1].partition("{")[0] for sample in find_samples(page)}
        return {
            "release": release(http.get("/version").json()["version"], scrape.releases_shown),
            "newest landmark": scrape.releases_shown[-1],
            # V0 publishes its drafter's figures on a timer.
            "series": {name for name in series if not (scrape.v0 and "spec_decode" in name)},
            "engine": (
                bool(scrape.v0),
                scrape.counts_hits,
                scrape.connector,
                None if scrape.v0 else scrape.k,
            ),
            "cache": replace(scrape.cache, capacity_tokens=None, capacity_blocks=None),
            "lookups and hits": (gained.queries, gained.hits, gained.prompt_tokens, gained.cached_tokens),
            "cached tokens": [
                (reply["usage"].get("prompt_tokens_details") or {}).get("cached_tokens") for reply in replies
            ],
            "token ids": first["choices"][0].get("token_ids") is not None,
            "running usage": first["usage"]["completion_tokens"],
            "error is nested": "error" in server.complete("Hello", model="absent").json(),
            "rank out of range": http.post(
                "/v1/completions",
                json={"model": server.card["id"], "prompt": "Hello", "max_tokens": 1},
                headers={"X-data-parallel-rank": "5"},
            ).is_error,
        }


@each_release
def test_the_simulator_answers_as_the_release_does(lab, version):
    profile = Profile(
        version=version,
        old_engine=version == "0.9.2",
        method="ngram",
        groups=(Group(128),),
        prompt_tokens_details=True,
    )
    real = behaviour(lab.start(f"ngram@{version}", DETAILS).url)
    with serving(Simulator(profile)) as url:
        assert behaviour(url) == real


@each_release
def test_a_healthy_server_gives_no_finding(lab, version):
    server = lab.start(f"ngram@{version}", DETAILS)

    found = check(server.url, *SHORT_CONTEXT, "--log", server.log, "--verbose")

    # The old engine gives no proof that its drafter works.
    assert (found.trouble, found.status) == ({}, 2 if version == "0.9.2" else 0), found
    assert found.report["server"]["speculates"]
    assert found["output-corruption"]["state"] == found["crash"]["state"] == "ok"
    if version != "0.9.2":
        assert found["accept-collapse"]["state"] == "ok"
        assert found.measured["hit_alignment"] == 128


@pytest.mark.parametrize("scenario", ["plain@0.9.2", "ngram@0.9.2"])
def test_the_old_engine_can_be_probed_before_its_first_request(lab, scenario):
    found = check(lab.start(scenario).url, *SHORT_CONTEXT, "--verbose")

    assert found["output-corruption"]["state"] == "ok", found
    assert found.status != 1
    assert scenario.startswith("plain") or found.report["server"]["speculates"] is not False


@pytest.mark.parametrize(
    ("scenario", "state"), [("dflash@0.25.1", "ok"), ("dflash-misread@0.25.1", "regressed")]
)
def test_dflash_and_its_fault(lab, scenario, state):
    found = check(lab.start(scenario).url, *SHORT_CONTEXT, "--verbose")

    assert found["accept-collapse"]["state"] == state
    assert found.trouble == ({} if state == "ok" else {"accept-collapse": state}), found


@pytest.mark.parametrize(
    ("scenario", "alignment"), [("hybrid-mtp@0.25.1", 384), ("hybrid-dflash-window@0.25.1", 1152)]
)
def test_the_first_check_of_a_hybrid_finds_its_last_block_drop(lab, scenario, alignment):
    # On a CPU these die when they decode, so no other check can run.
    found = check(lab.start(scenario).url, "--only", "block-blowup", "--verbose")

    assert found.measured["hit_alignment"] == alignment
    assert found["block-blowup"]["evidence"]["tokens_lost_per_request"] == alignment * 3 // 2, found


def test_a_wide_dflash_head_crashes_a_hybrid(lab):
    assert (
        check("--log", lab.crash("hybrid-dflash-wide@0.25.1"))["crash"]["evidence"]["signature"]
        == "page-unify"
    )
