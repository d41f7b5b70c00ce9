"""Weak drafters of real vLLM, each for another reason. The true one comes first."""

import json

import pytest

from tests.lab.cases import case
from tests.lab.scenarios import SHORT_CONTEXT
from tests.support.command import check

pytestmark = pytest.mark.lab


@pytest.mark.parametrize(
    ("cause", "check_id", "impossible"),
    [
        case(
            "dflash-misread", "page-stride", "accept-collapse", {"quantization", "length-limit"}, in_ci=True
        ),
        case("eagle3-untrained", "checkpoint", "accept-collapse", {"page-stride", "lookup"}),
        case("eagle3-short", "length-limit", "accept-conditional", {"untrained-length"}),
    ],
)
def test_from_the_server_and_its_log(server, cause, check_id, impossible):
    found = check(server.url, *SHORT_CONTEXT, "--only", check_id, "--log", server.log, "--verbose")

    finding = found[check_id]
    print(finding)
    assert finding["evidence"]["causes"][0] == cause
    assert impossible.isdisjoint(finding["evidence"]["causes"])
    assert finding["evidence"]["cause_is_clear"] or "To tell:" in finding["remedy"]
    assert "0.26" not in finding["remedy"]


@pytest.mark.scenario("dflash")
def test_a_drafter_that_dies_while_it_runs(server, tmp_path):
    only, before = ("--only", "accept-collapse"), tmp_path / "before.json"
    before.write_text(json.dumps(check(server.url, *only).report))
    server.set_fault("dead")

    evidence = check(server.url, *only, "--baseline", before)["accept-collapse"]["evidence"]

    assert (evidence["causes"][0], evidence["cause_is_clear"]) == ("latched", True)
    assert {"checkpoint", "page-stride"}.isdisjoint(evidence["causes"])


@pytest.mark.scenario("dflash")
def test_two_causes_of_failing_later_positions_are_both_named(server):
    only = ("--only", "accept-collapse", "--log", server.log)
    server.set_fault("draft-late")

    finding = check(server.url, *only)["accept-collapse"]

    assert set(finding["evidence"]["causes"][:2]) == {"depth", "later-steps"}
    assert "cannot be told from" in finding["cause"] and "To tell:" in finding["remedy"]
