import math
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specwatch.model.settings import Budgets
from specwatch.simulator import Group, Profile, Realistic, Steady
from specwatch.simulator.grid import Grid
from tests.benchmarks.injections import BLOWUP
from tests.benchmarks.servers import MODEL_DRAFTERS, healthy_profile
from tests.support import logs
from tests.support.inspecting import BLOWN_GROUPS, BOTH_FLAGS, SOUND_GROUPS, inspect

ONLY = ["block-blowup"]
SETTINGS = {
    "idle": {},
    "exact": BOTH_FLAGS,
    "users never hit": {"traffic": Steady(prefix_tokens=2400)},
    "users share a long prefix": {"traffic": Steady(prefix_tokens=28_000)},
    "heavy load": {"traffic": Steady(users=48, prefix_tokens=9000, prefixes=20, fresh_tokens=2000)},
    "two engines": {"traffic": Steady(prefix_tokens=28_000), "engines": 2},
}
HEALTHY_GRIDS = {
    "label 4": (256, {"groups": (Group(256), Group(64, "window"), Group(4, "window"), Group(8, "window"))}),
    "stale label": (
        528,
        {"groups": (Group(528), Group(528, "mamba")), "block_size_label": 16, "version": "0.21.0"},
    ),
    "wider drafter": (4480, {"groups": (Group(4480), Group(2240, "mamba"), Group(2240))}),
    "fine-grained": (384, {"groups": (Group(1536), Group(1536, "mamba"), Group(3456))}),
}


@pytest.mark.parametrize(("method", "lost"), [("draft_model", 6912), ("eagle3", 20736)])
@pytest.mark.parametrize("setting", SETTINGS)
def test_the_13824_grid_is_measured_and_priced(setting, method, lost):
    found = inspect(Profile(groups=BLOWN_GROUPS, method=method, **SETTINGS[setting]), only=ONLY)

    assert found.trouble == {"block-blowup": "regressed"}
    assert found.measured["hit_alignment"] == 13824
    assert found.measured["reported_block_size"] == 1536
    assert found.measured["scheduler_block_size"] is None
    assert found["block-blowup"]["evidence"]["tokens_lost_per_request"] == lost


@pytest.mark.parametrize("method", ["draft_model", "mtp"])
@pytest.mark.parametrize("setting", ["idle", "users never hit", "heavy load"])
@pytest.mark.parametrize("name", HEALTHY_GRIDS)
def test_healthy_grids_are_not_flagged(name, setting, method):
    alignment, layout = HEALTHY_GRIDS[name]

    found = inspect(Profile(method=method, **layout, **SETTINGS[setting]), only=[*ONLY, "cache-miss"])

    assert found.trouble == {}
    assert found.measured["hit_alignment"] == alignment


@settings(max_examples=40)
@given(
    block=st.sampled_from([16, 128, 384, 528, 1168]),
    multiple=st.integers(1, 7),
    hybrid=st.booleans(),
    method=st.sampled_from(["draft_model", "eagle3"]),
    prefix=st.sampled_from([None, 0, 2500, 12_000]),
)
def test_any_layout_gives_its_true_grid(block, multiple, hybrid, method, prefix):
    groups = (Group(block), Group(block * multiple, "window"), *([Group(block, "mamba")] * hybrid))
    traffic = None if prefix is None else Steady(prefix_tokens=prefix)

    found = inspect(Profile(groups=groups, method=method, traffic=traffic), only=ONLY)

    assert found.measured["hit_alignment"] == math.lcm(*(group.block for group in groups))


@pytest.mark.parametrize(("hint", "most"), [(None, 6), ("log", 2), ("counters", 2)])
def test_the_price_of_finding_the_grid(hint, most, tmp_path):
    (tmp_path / "vllm.log").write_bytes(logs.as_bytes(logs.start()))
    traffic = Steady(users=1, prefix_tokens=14_000) if hint == "counters" else None
    profile = Profile(groups=BLOWN_GROUPS, method="draft_model", traffic=traffic, **BOTH_FLAGS)

    found = inspect(profile, only=ONLY, log=tmp_path / "vllm.log" if hint == "log" else None)

    assert found.measured["hit_alignment"] == 13824
    assert found.cost["computed_prompt_tokens"] <= most * 13824


def test_before_and_after_a_patch(tmp_path):
    blown, sound = (Profile(groups=groups, method="draft_model") for groups in (BLOWN_GROUPS, SOUND_GROUPS))
    inspect(blown, save=tmp_path / "before.json")

    found = inspect(sound, baseline=tmp_path / "before.json")

    assert found.trouble == {}
    assert found.comparison["fixed"] == ["block-blowup"]
    assert found.comparison["tokens_won_per_request"] == 6144


def test_a_grid_above_the_baselines(tmp_path):
    inspect(Profile(groups=(Group(528), Group(528, "mamba"))), save=tmp_path / "before.json", only=ONLY)
    doubled = Profile(groups=(Group(1056), Group(1056, "mamba")))

    assert inspect(doubled, only=ONLY).trouble == {}
    assert (
        inspect(doubled, only=ONLY, baseline=tmp_path / "before.json")["block-blowup"]["kind"]
        == "above-baseline"
    )


def busy_without_flags(seed):
    sound = healthy_profile(seed, MODEL_DRAFTERS)
    return replace(sound, traffic=Realistic(users=24), prompt_tokens_details=False, engines=1)


# On each of these, the few hits that users have had share a divisor that hides the probe's own.
@pytest.mark.parametrize("seed", [1859, 2435, 2727, 3959, 4116, 8617, 8630])
def test_users_first_hits_after_a_start_do_not_coarsen_the_grid(seed):
    busy = busy_without_flags(seed)

    found = inspect(busy, only=ONLY, seed=seed, after=Random(seed).uniform(0, 3))

    assert found.measured["hit_alignment"] == Grid(busy).alignment


@pytest.mark.parametrize("seed", [4915, 7015])
def test_a_grid_that_chance_doubled_is_searched_again_before_it_is_held_against_the_baseline(seed, tmp_path):
    busy, after = busy_without_flags(seed), Random(seed).uniform(0, 3)
    inspect(replace(busy, traffic=None), save=tmp_path / "before.json", only=ONLY)

    first_search = inspect(busy, only=ONLY, seed=seed, after=after)
    found = inspect(busy, only=ONLY, seed=seed, after=after, baseline=tmp_path / "before.json")

    assert first_search.measured["hit_alignment"] == 2 * Grid(busy).alignment
    assert found.trouble == {}
    assert found.measured["hit_alignment"] == Grid(busy).alignment


@pytest.mark.parametrize(
    ("budgets", "state", "alignment"),
    [
        (Budgets(round_prompt_tokens=200_000), "regressed", 6912),
        (Budgets(round_seconds=22), "suspected", 13824),
    ],
    ids=["tokens", "time"],
)
def test_a_search_that_is_short_of_budget_is_right_or_in_doubt(budgets, state, alignment):
    # A busy server with a grid of 6912 and the drop, whose first hit is two steps long.
    _, broken = BLOWUP.profiles(1153)

    found = inspect(broken, only=ONLY, seed=1153, after=Random(1153).uniform(0, 8), budgets=budgets)

    assert (found["block-blowup"]["state"], found.measured["hit_alignment"]) == (state, alignment)
