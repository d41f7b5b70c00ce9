"""`specwatch check` on real vLLM: each broken server beside its healthy twin.

Each runs first as most servers do, with no optional flag and never idle, and then idle with both flags.
"""

from contextlib import nullcontext

import pytest

from tests.lab.scenarios import EXACT_FLAGS
from tests.lab.users import busy
from tests.support.command import check

pytestmark = pytest.mark.lab


def cases(*rows, in_ci):
    """Every row in both settings. Those that CI has no time for are `exhaustive`."""
    return [
        pytest.param(
            *row,
            setting,
            id=f"{row[0]}-{setting}",
            marks=() if f"{row[0]}-{setting}" in in_ci else pytest.mark.exhaustive,
        )
        for setting in ("busy", "exact")
        for row in rows
    ]


def checked(lab, scenario, setting):
    server = lab.start(scenario, *(EXACT_FLAGS if setting == "exact" else ()))
    with busy(server.url) if setting == "busy" else nullcontext():
        found = check(server.url, "--verbose")
    print(found, found.measured, found.cost, sep="\n")
    return server, found


@pytest.mark.parametrize(
    ("scenario", "collapse", "setting"),
    cases(
        ("draft-misstrided", "regressed"),
        ("draft", "ok"),
        ("ngram", "ok"),
        ("plain", "skipped"),
        in_ci={"draft-misstrided-busy", "draft-busy", "ngram-busy"},
    ),
)
def test_a_dead_drafter_is_told_from_a_live_one(lab, scenario, collapse, setting):
    _, found = checked(lab, scenario, setting)

    broken = collapse == "regressed"
    assert found["accept-collapse"]["state"] == collapse
    assert found.trouble == ({"accept-collapse": "regressed"} if broken else {})
    assert found.status == int(broken)
    assert found["output-corruption"]["state"] == "ok"
    assert found.measured["hit_alignment"] == 128
    if (scenario, setting) == ("draft", "busy"):
        assert found.measured["accept_length"] < 1.5


@pytest.mark.parametrize(
    ("scenario", "alignment", "lost", "setting"),
    cases(
        ("lcm-13824", 13824, 6912),
        ("lcm-13824-drop", 13824, 20736),
        ("hybrid-lcm", 1152, 576),
        ("hybrid-lcm-drop", 1152, 1728),
        in_ci={"hybrid-lcm-exact", "hybrid-lcm-drop-busy"},
    ),
)
def test_a_blown_up_grid_is_measured_and_priced(lab, scenario, alignment, lost, setting):
    _, found = checked(lab, scenario, setting)

    assert found.trouble == {"block-blowup": "regressed"}
    assert found.status == 1
    assert found.measured["hit_alignment"] == alignment
    assert found["block-blowup"]["evidence"]["tokens_lost_per_request"] == lost


@pytest.mark.parametrize(
    ("scenario", "alignment", "setting"),
    cases(
        ("lcm-fixed", 1536),
        ("lcm-harmless", 384),
        ("hybrid", 384),
        ("hybrid-matched", 384),
        in_ci={"lcm-harmless-busy", "hybrid-exact"},
    ),
)
def test_a_sound_grid_gives_no_finding(lab, scenario, alignment, setting):
    server, found = checked(lab, scenario, setting)
    with_log = check(server.url, "--log", server.log)

    for each in (found, with_log):
        assert (each.trouble, each.status) == ({}, 0)
        assert each["block-blowup"]["state"] == "ok"
        assert each.measured["hit_alignment"] == alignment
    assert with_log.measured["scheduler_block_size"] == (13824 if scenario == "lcm-harmless" else alignment)
    assert check("--log", server.log)["block-blowup"]["state"] == "skipped"
