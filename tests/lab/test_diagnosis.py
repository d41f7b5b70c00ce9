"""Each fault of a real vLLM is named rightly, nothing else is, and a fix is shown to have worked."""

import pytest

from tests.lab.scenarios import EXACT_FLAGS
from tests.support.command import check

pytestmark = pytest.mark.lab

# A shared CPU's speed wanders by more than a slowdown, so tests with a baseline hold steps to a slower pace.
STEP_SECONDS = 0.33


def shown(found):
    print(found, found.comparison, found.cost, sep="\n")
    return found


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("fault", "condition"),
    [("draft-warm", "warm"), ("draft-batched", "batched"), ("draft-long", "long-context")],
)
def test_a_drafter_that_fails_only_sometimes(lab, fault, condition):
    server = lab.start("draft")
    server.set_fault(fault)

    found = shown(check(server.url))

    assert found.trouble == {"accept-conditional": "regressed"}
    assert found["accept-conditional"]["evidence"]["conditions"] == [condition]
    assert condition in found["accept-conditional"]["summary"]


@pytest.mark.exhaustive
def test_a_drafter_that_fails_at_later_positions(lab):
    server = lab.start("draft")
    server.set_fault("draft-late")

    found = shown(check(server.url))

    assert found.trouble == {"accept-collapse": "regressed"}
    assert found["accept-collapse"]["evidence"]["first_failing_position"] == 2


def paced(lab, fault=None, step_seconds=STEP_SECONDS):
    server = lab.start("draft")
    server.set_fault(fault, step_seconds=step_seconds)
    return server.url


@pytest.fixture(scope="module")
def healthy_baseline(lab, tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "before.json"
    assert shown(check(paced(lab), "--save", path)).status == 0
    return path


@pytest.mark.exhaustive
@pytest.mark.parametrize("run", range(1, 6))
def test_a_healthy_server_agrees_with_its_own_baseline(lab, healthy_baseline, run):
    found = shown(check(paced(lab), "--baseline", healthy_baseline))

    assert (found.trouble, found.status) == ({}, 0)
    assert found["accept-regression"]["state"] == found["slowdown"]["state"] == "ok"


@pytest.mark.exhaustive
def test_a_small_loss_shows_against_the_baseline(lab, healthy_baseline):
    found = shown(check(paced(lab, "draft-weak"), "--baseline", healthy_baseline))

    assert found.trouble == {"accept-regression": "regressed"}
    # The prompt that was always accepted loses the most, and may be named before the others show it.
    assert found["accept-regression"]["severity"] >= 0.06
    assert found["accept-regression"]["evidence"]["loss"] < 0.25


@pytest.mark.exhaustive
def test_slower_steps_show_against_the_baseline(lab, healthy_baseline):
    found = shown(check(paced(lab, step_seconds=STEP_SECONDS * 1.5), "--baseline", healthy_baseline))

    assert found.trouble == {"slowdown": "regressed"}
    assert found["slowdown"]["severity"] == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.exhaustive
def test_a_mended_drafter_is_reported_fixed(lab, tmp_path):
    assert shown(check(lab.start("draft-misstrided").url, "--save", tmp_path / "before.json")).status == 1

    found = shown(check(lab.start("draft").url, "--baseline", tmp_path / "before.json"))

    assert (found.trouble, found.status) == ({}, 0)
    assert found.comparison["fixed"] == ["accept-collapse"]
    assert found.comparison["tokens_won_per_step"] > 3


@pytest.mark.parametrize(
    "flags", [(), pytest.param(EXACT_FLAGS, marks=pytest.mark.exhaustive)], ids=["plain", "exact"]
)
def test_the_released_sampling_bug(lab, flags):
    found = shown(check(lab.start("draft-stock", *flags).url, "--verbose"))

    assert found.trouble == {"accept-conditional": "regressed", "output-corruption": "regressed"}
    assert found["accept-conditional"]["evidence"]["conditions"] == ["sampled"]
    assert found["output-corruption"]["evidence"]["conditions"] == ["sampled"]


@pytest.mark.exhaustive
def test_a_mended_grid_is_reported_fixed(lab, tmp_path):
    assert shown(check(lab.start("lcm-13824").url, "--save", tmp_path / "before.json")).status == 1

    found = shown(check(lab.start("lcm-fixed").url, "--baseline", tmp_path / "before.json"))

    assert (found.trouble, found.status) == ({}, 0)
    assert found.comparison["fixed"] == ["block-blowup"]
    assert found.comparison["tokens_won_per_request"] == 6912 - 768


@pytest.mark.parametrize(
    "scenario",
    [
        *("page-unify", "page-indivisible", "padded-split", "kv-memory"),
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in ("kernel-block", "hybrid-manager", "mamba-block-size")
        ),
    ],
)
def test_a_crash_at_start_up_is_named_from_its_log(lab, scenario):
    found = check("--log", lab.crash(scenario))

    assert found.status == 1
    assert found["crash"]["evidence"]["signature"] == scenario
