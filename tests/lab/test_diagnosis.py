"""Each fault of a real vLLM is named rightly, and nothing else is."""

import pytest

from tests.lab.cases import case
from tests.lab.scenarios import EXACT_FLAGS, SHORT_CONTEXT
from tests.support.command import check

pytestmark = pytest.mark.lab


def checked(server):
    found = check(server.url, *SHORT_CONTEXT, "--verbose")
    print(found, found.cost, sep="\n")
    return found


@pytest.mark.scenario("dflash")
@pytest.mark.parametrize(
    ("fault", "condition"),
    [
        pytest.param("draft-warm", "warm", marks=pytest.mark.exhaustive),
        pytest.param("draft-batched", "batched", marks=pytest.mark.exhaustive),
        pytest.param("draft-long", "long-context", marks=pytest.mark.exhaustive),
        ("grammar-drafts", "structured"),
    ],
)
def test_a_drafter_that_fails_only_sometimes(server, fault, condition):
    server.set_fault(fault)

    found = checked(server)

    assert found.trouble == {"accept-conditional": "regressed"}
    assert found["accept-conditional"]["evidence"]["conditions"] == [condition]
    assert condition in found["accept-conditional"]["summary"]


@pytest.mark.scenario("dflash")
@pytest.mark.exhaustive
def test_drafts_that_escape_the_grammar_are_corruption(server):
    server.set_fault("grammar-mask")

    found = checked(server)

    assert found.trouble == {"output-corruption": "regressed"}
    assert found["output-corruption"]["evidence"]["conditions"] == ["structured"]
    assert found["output-corruption"]["evidence"]["causes"][0] == "grammar-mask"


@pytest.mark.exhaustive
@pytest.mark.scenario("dflash")
def test_a_drafter_that_fails_at_later_positions(server):
    server.set_fault("draft-late")

    found = checked(server)

    assert found.trouble == {"accept-collapse": "regressed"}
    assert found["accept-collapse"]["evidence"]["first_failing_position"] == 2


@pytest.mark.parametrize(
    (), [case("eagle3-stock"), case("eagle3-stock", flags=EXACT_FLAGS), case("draft-stock")]
)
def test_the_released_sampling_bug(server):
    found = checked(server)

    assert found.trouble == {"accept-conditional": "regressed", "output-corruption": "regressed"}
    assert found["accept-conditional"]["evidence"]["conditions"] == ["sampled"]
    assert found["output-corruption"]["evidence"]["conditions"] == ["sampled"]


@pytest.mark.parametrize(
    "scenario",
    [
        *("page-unify", "kv-memory"),
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in (
                "page-indivisible",
                "padded-split",
                "kernel-block",
                "hybrid-manager",
                "mamba-block-size",
            )
        ),
    ],
)
def test_a_crash_at_start_up_is_named_from_its_log(lab, scenario):
    found = check("--log", lab.crash(scenario))

    assert found.status == 1
    assert found["crash"]["evidence"]["signature"] == scenario
