import pytest

from specwatch.simulator import Group, NoSecondSendReuse, Profile, Steady
from tests.support.inspecting import BLOWN_GROUPS, inspect

HYBRID = {"groups": (Group(384), Group(384, "mamba")), "method": "draft_model"}
ONLY = ["block-blowup", "cache-miss"]


def advice(**profile):
    found = inspect(Profile(**profile), only=ONLY, after=300)
    return {each["id"]: each for each in found.report["advice"]}, found


@pytest.mark.parametrize(
    ("expected", "profile"),
    [
        ("prompts-too-short", {"traffic": Steady(prefix_tokens=300, fresh_tokens=20), **HYBRID}),
        ("no-shared-prefixes", {"traffic": Steady(prefix_tokens=0, fresh_tokens=3000), **HYBRID}),
        ("cache-too-small", {"traffic": Steady(prefixes=200), "kv_capacity_tokens": 100_000}),
        ("late-reuse", {"faults": (NoSecondSendReuse(),), **HYBRID}),
        ("caching-off", {"traffic": Steady(), "prefix_caching": False}),
    ],
)
def test_each_limit_gets_its_own_explanation_and_no_finding(expected, profile):
    given, found = advice(**profile)

    assert list(given) == [expected]
    assert found.trouble == {}
    assert given[expected]["remedy"]
    assert "shortest prefix that can hit" in given[expected]["summary"] or expected == "caching-off"


def test_short_prompts_get_the_shortest_prefix_and_the_flag_that_lowers_it():
    given, found = advice(traffic=Steady(prefix_tokens=300, fresh_tokens=20), **HYBRID)

    assert found.measured["shortest_prefix_tokens"] == 384
    assert "--prefix-match-unit 128" in given["prompts-too-short"]["remedy"]


@pytest.mark.parametrize(
    "profile",
    [
        {},
        {"traffic": Steady()},
        {"traffic": Steady(), **HYBRID},
        {"traffic": Steady(), "groups": BLOWN_GROUPS},
    ],
    ids=["idle", "good hit rate", "good hit rate on a hybrid", "a finding explains it"],
)
def test_no_advice(profile):
    assert advice(**profile)[0] == {}


@pytest.mark.parametrize("probes", [True, False])
def test_the_server_is_cleared_only_once_its_alignment_is_measured(probes):
    profile = Profile(traffic=Steady(prefix_tokens=0, fresh_tokens=3000), **HYBRID)

    [given] = inspect(profile, only=ONLY, after=300, probes=probes).report["advice"]

    assert ("The server is not the limit" in given["summary"]) == probes
    assert ("alignment was not measured" in given["summary"]) != probes
