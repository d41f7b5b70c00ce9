"""The report of what a real monitor recorded, held against what was done to the server."""

import os
from dataclasses import replace
from random import Random

import pytest

from specwatch.history.figures import describe
from specwatch.simulator import AcceptLoss, BadOutput, Group, NoHits, Simulator, SlowSteps, WeakDrafter
from tests.history.stories import (
    BEGAN,
    HEALTHY,
    HOUR,
    LOOK_SECONDS,
    Told,
    minute,
    restart,
    seconds,
    set_faults,
    tell,
)

FIXED, PREDICTABLE, USERS = (
    f"Accept length, {name}" for name in ("fixed prompts", "predictable text", "users")
)
STORIES = int(os.environ.get("SPECWATCH_STORIES", 12))


def hybrid(window):
    groups = (Group(1536), Group(1536, "mamba"), Group(window, "window"))
    return {"groups": groups, "max_model_len": 131_072, "kv_capacity_tokens": 8_000_000, "traffic": None}


@pytest.mark.parametrize(("loss", "seed"), [(0.2, 1), (0.12, 2)])
def test_a_loss_and_its_fix_are_each_at_their_restart(tmp_path, loss, seed):
    broken, fixed = restart(AcceptLoss(loss), version="0.33.0"), restart(version="0.34.0")
    truth = tell(tmp_path, ("return", HOUR), (broken, HOUR), (fixed, HOUR), seed=seed)
    told = Told(tmp_path, truth.acts[-1])

    fall, recovery = told.steps(FIXED)
    assert (fall[0], recovery[0]) == tuple(truth.acts[1:3])
    assert 1 - float(fall[2]) / float(fall[1]) == pytest.approx(loss, abs=0.04)
    assert (
        "just before (vLLM 0.32.0 → 0.33.0)" in fall[3]
        and "just before (vLLM 0.33.0 → 0.34.0)" in recovery[3]
    )
    assert not [row for row in told.table("Changes in the server") if row[1].endswith(" prompt")]

    finding = told.section("accept-regression: regressed")
    assert "vLLM 0.33.0" in finding.partition("**Server:**")[2] and "…" not in finding
    assert (
        "by position, probe" in finding and "by position, users" in finding and "hit alignment 16" in finding
    )
    assert "specwatch 0." in told.markdown
    assert "0.34.0" not in Told(tmp_path, truth.acts[2] - 60).markdown


def test_a_short_period_has_its_real_first_and_last_level(tmp_path):
    truth = tell(tmp_path, ("return", 600), (set_faults(WeakDrafter(1.47)), 240))
    told = Told(tmp_path, truth.acts[-1], since=truth.acts[1] - 130)
    assert [float(level) for level in told.levels(USERS)] == pytest.approx([4.2, 1.47], abs=0.2)


def test_a_figure_that_is_no_longer_measured_has_no_last_level(tmp_path):
    truth = tell(tmp_path, ("return", 600), (restart(k=None, method=None), 300))
    told = Told(tmp_path, truth.acts[-1])
    assert all(told.levels(each)[1].startswith("not measured since") for each in (USERS, PREDICTABLE))


def test_a_finding_that_shrinks_is_told_twice_with_both_times(tmp_path):
    truth = tell(
        tmp_path, ("return", 300), (restart(**hybrid(2304)), 300), profile=replace(HEALTHY, **hybrid(3456))
    )
    found = Told(tmp_path, truth.acts[-1]).section("block-blowup: regressed")
    for at, alignment in zip(truth.acts, (13824, 4608), strict=False):
        assert f"Found at {minute(at)}:** Cache hits land on multiples of {alignment} " in found


FAULTS = (WeakDrafter(1.47), AcceptLoss(0.2), AcceptLoss(0.12), SlowSteps(1.5), NoHits(), BadOutput())


def random_acts(random):
    acts = [("return", 1200)]
    for number in range(random.randint(1, 2)):
        fault, pause = random.choice(FAULTS), random.choice([600, 1200, 2400])
        acts.append((random.choice([restart(fault, version=f"0.33.{number}"), set_faults(fault)]), pause))
        acts += random.choice([[], [(Simulator.stop, 900)], [("leave", 900), ("return", 300)]])
        acts.append((restart(version=f"0.34.{number}"), 900))
    return acts


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(STORIES))
def test_every_finding_is_told_at_its_time_with_its_fix_and_the_tables_agree_with_the_csv(tmp_path, seed):
    truth = tell(tmp_path, *random_acts(Random(seed)), seed=seed)
    told = Told(tmp_path, truth.acts[-1])
    findings, rows = told.table("Findings"), told.csv

    def minutes(at):
        return {minute(at - LOOK_SECONDS), minute(at)}

    for check, began, *cleared in truth.findings:
        of_check = [row for row in findings if row[1].startswith(check)]
        assert any(row[0] in minutes(began) for row in of_check), told.markdown
        for at in filter(None, cleared):
            restarted = max(each for each in truth.acts if each < at)
            outcomes = {f"Cleared at {each}" for each in minutes(at)}
            (outcome,) = (row[3] for row in of_check if row[3].partition(",")[0] in outcomes)
            assert f"after the restart at {minute(restarted)}" in outcome and "→ 0.34." in outcome
    assert "…" not in told.markdown.partition("### Changes in the server")[0].partition("Evidence:")[0]

    in_tables = told.table("Changes in the server") + told.table("Changes in users' figures")
    in_csv = [
        (
            minute(seconds(row["time"][:-1])),
            describe(row["name"]),
            float(row["step_from"]),
            float(row["step_to"]),
        )
        for row in rows
        if row["step_to"]
    ]
    assert len(in_tables) == len(in_csv)
    for (at, title, *levels, _), (csv_at, figure, *csv_levels) in zip(
        sorted(in_tables), sorted(in_csv, key=lambda each: (each[0], each[1].title)), strict=True
    ):
        scale = 100 if "%" in figure.form else 1
        assert (at, title) == (csv_at, figure.title)
        assert [float(each.strip("%").replace(",", "")) / scale for each in levels] == pytest.approx(
            csv_levels, abs=0.051 / scale
        )
    assert all(seconds(row[0]) >= BEGAN + 1200 for row in told.table("Changes in the server"))
