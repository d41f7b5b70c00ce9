"""Real vLLM against its own baseline: a small loss shows, a healthy server agrees, a fix is seen to work."""

import pytest

from tests.lab.scenarios import SHORT_CONTEXT
from tests.lab.users import busy
from tests.support.command import check

pytestmark = [pytest.mark.lab, pytest.mark.exhaustive, pytest.mark.scenario("draft")]

# The lab's heads accept too little of the fixed prompts to lose any, so this needs the real draft model.
# A shared CPU's speed wanders by more than a slowdown, so these tests hold steps to a slower pace.
STEP_SECONDS = 0.25
ONLY_COMPARED = ("--only", "accept-regression", "--only", "slowdown")


def checked(server, *options, fault=None, step_seconds=STEP_SECONDS):
    server.set_fault(fault, step_seconds=step_seconds)
    found = check(server.url, *SHORT_CONTEXT, *options, "--verbose")
    print(found, found.comparison, found.cost, sep="\n")
    return found


@pytest.fixture(scope="module")
def baseline(lab, tmp_path_factory):
    """Of an idle server."""
    path = tmp_path_factory.mktemp("baseline") / "before.json"
    assert checked(lab.start("draft"), *ONLY_COMPARED, "--save", path).status == 0
    return "--baseline", path


@pytest.mark.parametrize("run", range(5))
def test_a_healthy_server_agrees_with_its_own_baseline(server, baseline, run):
    found = checked(server, *baseline, *ONLY_COMPARED)

    assert (found.trouble, found.status) == ({}, 0)
    assert found["accept-regression"]["state"] == found["slowdown"]["state"] == "ok"


def test_an_idle_baseline_still_holds_once_users_come(server, baseline):
    with busy(server.url):
        found = checked(server, *baseline, *ONLY_COMPARED)

    assert found["accept-regression"]["state"] == "ok"
    assert found["slowdown"]["state"] not in ("regressed", "suspected")


def test_a_small_loss_shows(server, baseline):
    found = checked(server, *baseline, *ONLY_COMPARED, fault="draft-weak")

    assert found.trouble == {"accept-regression": "regressed"}
    assert 0.06 <= found["accept-regression"]["severity"] < 0.3


def test_slower_steps_show(server, baseline):
    found = checked(server, *baseline, *ONLY_COMPARED, step_seconds=STEP_SECONDS * 1.5)

    assert found.trouble == {"slowdown": "regressed"}
    assert found["slowdown"]["severity"] == pytest.approx(1 / 3, abs=0.05)


def test_a_mended_drafter_is_reported_fixed(server, tmp_path):
    before, only = tmp_path / "before.json", ("--only", "accept-collapse")
    assert checked(server, *only, "--save", before, fault="dead", step_seconds=0).status == 1

    found = checked(server, *only, "--baseline", before, step_seconds=0)

    assert (found.trouble, found.status) == ({}, 0)
    assert found.comparison["fixed"] == ["accept-collapse"]
    assert found.comparison["tokens_won_per_step"] > 3


@pytest.mark.scenario("lcm-13824")
def test_mended_blocks_are_reported_fixed(lab, server, tmp_path):
    before, only = tmp_path / "before.json", ("--only", "block-blowup")
    assert check(server.url, *only, "--save", before).status == 1

    found = check(lab.start("lcm-fixed").url, *only, "--baseline", before)

    assert (found.trouble, found.status) == ({}, 0)
    assert found.comparison["fixed"] == ["block-blowup"]
    assert found.comparison["tokens_won_per_request"] == 6912 - 768
