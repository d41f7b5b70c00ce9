"""A probe must not harm the server."""

from dataclasses import replace

import pytest

from specwatch.model.settings import Budgets
from specwatch.simulator import DiesOnPrompt, Group, Profile, Simulator, Steady
from tests.support.inspecting import BLOWN_GROUPS, ENDPOINT, inspect


def test_a_sleeping_engine_is_sent_nothing():
    simulator = Simulator(Profile())
    simulator.sleep()

    found = inspect(simulator, risky=True)

    assert not simulator.requests
    assert {check["state"] for check in found.checks.values()} == {"unknown", "skipped"}
    assert "asleep" in found["accept-collapse"]["summary"]


@pytest.mark.parametrize(
    ("changes", "probed"),
    [
        ({}, False),
        ({"risky": True}, True),
        ({"endpoint": replace(ENDPOINT, probe_address=ENDPOINT.address)}, True),
    ],
)
def test_a_kv_connector_is_probed_only_through_its_proxy_or_by_leave(changes, probed):
    simulator = Simulator(Profile(kv_connector="NixlConnector", traffic=Steady()))

    assert inspect(simulator, **changes).trouble == {}
    assert bool(simulator.requests) == probed


@pytest.mark.parametrize(
    ("traffic", "logged", "probed"),
    [
        (Steady(), None, True),
        (Steady(output_tokens=1, accept_length=1), None, False),
        (None, "kv_connector='OffloadingConnector', kv_role='kv_both'", True),
        (None, "kv_connector='LMCacheConnectorV1', kv_role='kv_both'", False),
        (Steady(), "kv_connector='LMCacheConnectorV1', kv_role='kv_consumer'", False),
    ],
    ids=["serves whole requests", "only prefills", "offloads", "no traffic tells", "a decode half"],
)
def test_a_connector_that_only_offloads_is_probed(tmp_path, traffic, logged, probed):
    simulator, log = (
        Simulator(Profile(kv_connector="LMCacheConnectorV1", traffic=traffic)),
        tmp_path / "vllm.log",
    )
    arguments = f"non-default args: {{'kv_transfer_config': KVTransferConfig({logged})}}"
    log.write_text(f"INFO 01-02 03:04:05 [utils.py:233] {arguments}\n")

    found = inspect(simulator, log=log if logged else None, only=["accept-collapse", "block-blowup"])

    assert bool(simulator.requests) == probed
    assert (found.measured["hit_alignment"] == 16) == probed


def test_a_server_whose_users_queue_gets_only_small_probes():
    simulator = Simulator(Profile(traffic=Steady(users=20), max_running=16))

    found = inspect(simulator)

    assert found["accept-collapse"]["state"] == "ok"
    assert found["accept-conditional"]["state"] == "unknown"
    assert "queueing" in found["accept-conditional"]["summary"]
    assert max(len(sent.request.prompt) for sent in simulator.requests) <= 512


def test_probes_fill_at_most_half_of_the_cache():
    simulator = Simulator(Profile(kv_capacity_tokens=20_000, traffic=Steady(users=2)))

    assert inspect(simulator).trouble == {}
    assert simulator.api_totals.computed_prompt_tokens <= 10_000


@pytest.mark.parametrize("budgets", [Budgets(round_prompt_tokens=30_000), Budgets(round_seconds=3)])
def test_a_spent_budget_is_unknown_and_never_a_guess(budgets):
    simulator = Simulator(Profile(groups=BLOWN_GROUPS))

    found = inspect(simulator, budgets=budgets)

    assert found["block-blowup"]["state"] == "unknown"
    assert found.measured["hit_alignment"] is None
    assert set(found.trouble.values()) == {"unknown"}
    assert simulator.api_totals.computed_prompt_tokens <= budgets.round_prompt_tokens
    assert simulator.api_totals.seconds_in_flight <= budgets.round_seconds + 0.001


def test_a_probe_can_be_left_off():
    simulator = Simulator(Profile(faults=(DiesOnPrompt(past_context=8000),)))

    found = inspect(simulator, probes_off=frozenset({"long-context"}))

    assert found.trouble == {}
    assert "Not tested: long-context" in found["accept-conditional"]["summary"]


def test_a_death_under_a_probe_is_named_and_ends_the_probing():
    found = inspect(Profile(faults=(DiesOnPrompt(past_context=8000),)))

    assert set(found.trouble.values()) == {"unknown"}
    assert "went down under the long-context probe" in found["crash"]["summary"]


def test_the_stated_cost_is_what_the_server_did():
    simulator = Simulator(Profile())

    cost, truth = inspect(simulator).cost, simulator.api_totals

    assert cost["requests"] == truth.requests
    assert (cost["computed_prompt_tokens"], cost["output_tokens"]) == (
        truth.computed_prompt_tokens,
        truth.output_tokens,
    )


def test_a_stale_block_label_does_not_make_the_cache_look_tiny():
    groups = (Group(528), Group(528, "mamba"))
    profile = Profile(version="0.21.0", groups=groups, kv_capacity_tokens=500_000, traffic=Steady())

    assert inspect(profile).trouble == {}
