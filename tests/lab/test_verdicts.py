"""`specwatch check` on real vLLM: each broken server beside its healthy twin.

Each runs as most servers do, with no optional flag and never idle, and also idle with both flags.
"""

from contextlib import nullcontext

import pytest

from tests.lab.cases import case
from tests.lab.scenarios import EXACT_FLAGS, SHORT_CONTEXT
from tests.lab.users import busy
from tests.support.command import check

pytestmark = pytest.mark.lab


def both_ways(*rows, in_ci=(), idle_in_ci=()):
    return [
        *(case(*row, in_ci=row[0] in in_ci) for row in rows),
        *(case(*row, flags=EXACT_FLAGS, in_ci=row[0] in idle_in_ci) for row in rows),
    ]


def checked(server, *options):
    with nullcontext() if server.flags else busy(server.url):
        found = check(server.url, *SHORT_CONTEXT, *options, "--verbose")
    print(found, found.measured, found.cost, sep="\n")
    return found


@pytest.mark.parametrize(
    "collapse",
    both_ways(
        ("dflash", "ok"),
        ("dflash-padded", "ok"),
        ("dflash-misread", "regressed"),
        ("eagle3", "ok"),
        ("eagle3-misread", "regressed"),
        ("draft", "ok"),
        ("draft-misstrided", "regressed"),
        ("ngram", "ok"),
        ("plain", "skipped"),
        # Beside users, a whole check takes minutes on a CPU.
        idle_in_ci={"dflash", "dflash-misread"},
    ),
)
def test_a_dead_drafter_is_told_from_a_live_one(server, collapse):
    found = checked(server)

    broken = collapse == "regressed"
    assert found["accept-collapse"]["state"] == collapse
    assert found.trouble == ({"accept-collapse": "regressed"} if broken else {})
    assert found.status == int(broken)
    assert found["output-corruption"]["state"] == "ok"
    assert found.measured["hit_alignment"] == 128


@pytest.mark.parametrize(
    "collapse", [case("eagle3", "ok", in_ci=True), case("eagle3-misread", "regressed", in_ci=True)]
)
def test_the_cold_probe_alone_tells_them_apart_beside_users(server, collapse):
    found = checked(server, "--only", "accept-collapse")

    assert (found["accept-collapse"]["state"], found.status) == (collapse, int(collapse == "regressed"))


@pytest.mark.parametrize("dead", [case("two-engines-one-dead", ["1"], in_ci=True), case("two-engines", None)])
def test_one_dead_engine_of_two_is_named(server, dead):
    found = checked(server, "--only", "accept-collapse")

    assert found.report["server"]["engines"] == 2
    assert found["accept-collapse"]["evidence"].get("engines") == dead
    assert found.status == int(bool(dead))


# Dummy weights write noise, so only the cache of these servers can be sound.
ONLY_CACHE = ("--only", "block-blowup", "--only", "cache-miss")


@pytest.mark.parametrize(
    ("alignment", "lost"),
    both_ways(
        ("lcm-13824", 13824, 6912),
        ("lcm-13824-drop", 13824, 20736),
        ("hybrid-lcm", 1152, 576),
        ("hybrid-lcm-drop", 1152, 1728),
        ("hybrid-eagle3-narrow", 1152, 1728),
        in_ci={"hybrid-lcm"},
    ),
)
def test_blown_up_hits_are_measured_and_priced(server, alignment, lost):
    found = checked(server, *ONLY_CACHE)

    assert found.trouble == {"block-blowup": "regressed"}
    assert found.status == 1
    assert found.measured["hit_alignment"] == alignment
    assert found["block-blowup"]["evidence"]["tokens_lost_per_request"] == lost


@pytest.mark.parametrize(
    ("alignment", "lost"),
    both_ways(
        ("lcm-fixed", 1536, 768),
        ("lcm-harmless", 384, 192),
        ("hybrid", 384, 192),
        ("hybrid-matched", 384, 192),
        # These give up a hit's last block.
        ("hybrid-mtp", 384, 576),
        ("hybrid-eagle", 384, 576),
        ("hybrid-dflash-window", 384, 576),
        ("hybrid-dflash-wide", 768, 1152),
        in_ci={"hybrid-mtp"},
    ),
)
def test_sound_hits_give_no_finding(server, alignment, lost):
    found = checked(server, *ONLY_CACHE)
    with_log = check(server.url, *ONLY_CACHE, "--log", server.log)

    for each in (found, with_log):
        assert (each.trouble, each.status) == ({}, 0)
        assert (each.measured["hit_alignment"], each.measured["tokens_lost_per_request"]) == (alignment, lost)
    scheduler_block = 13824 if server.scenario == "lcm-harmless" else alignment
    assert with_log.measured["scheduler_block_size"] == scheduler_block
    assert check("--log", server.log)["block-blowup"]["state"] == "skipped"
