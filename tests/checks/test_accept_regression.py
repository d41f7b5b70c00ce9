import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from specwatch.model.settings import Budgets
from specwatch.simulator import AcceptLoss, Profile, Steady, WeakDrafter
from specwatch_probes.errors import InputError
from specwatch_probes.prompts.fixed import FixedPrompt
from tests.support.inspecting import inspect

NOISY = Profile(traffic=Steady(), greedy_varies=True, accept_wobble=0.03)
ONLY = ["accept-regression"]


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "before.json"
    inspect(NOISY, save=path, seed=100)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_no_difference(before, seed):
    found = inspect(NOISY, baseline=before, seed=seed)

    assert found.trouble == {}
    assert found["accept-regression"]["state"] == "ok"
    changes = {figure["name"]: figure["change"] for figure in found.comparison["figures"]}
    assert changes["accept length: all fixed prompts"] in ("same", "too noisy")
    assert not {"better", "worse"} & set(changes.values())


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_of_twelve_percent(before, seed):
    found = inspect(replace(NOISY, faults=(AcceptLoss(0.12),)), baseline=before, seed=seed)

    assert found.trouble == {"accept-regression": "regressed"}
    assert found["accept-regression"]["severity"] == pytest.approx(0.12, abs=0.07)
    assert found.comparison["worse"] == ["accept-regression"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_an_unsteady_loss_on_a_server_that_used_to_repeat_itself(tmp_path, seed):
    steady = Profile(repeats_when_alone=True, step_seconds=0.2)
    inspect(steady, save=tmp_path / "before.json")

    same = inspect(steady, baseline=tmp_path / "before.json", seed=seed)
    weaker = inspect(replace(steady, faults=(AcceptLoss(0.2),)), baseline=tmp_path / "before.json", seed=seed)

    assert (same.trouble, same["accept-regression"]["evidence"]["loss"]) == ({}, 0)
    assert weaker.trouble == {"accept-regression": "regressed"}


def test_a_loss_that_the_budget_leaves_in_doubt_is_not_ok(before):
    weaker, few_rounds = replace(NOISY, faults=(AcceptLoss(0.1),)), Budgets(round_prompt_tokens=600)

    runs = [inspect(weaker, baseline=before, seed=seed, only=ONLY, budgets=few_rounds) for seed in range(8)]

    results = [found["accept-regression"] for found in runs]
    assert "unknown" in {result["state"] for result in results}
    assert all(result["evidence"]["loss"] < 0.08 for result in results if result["state"] == "ok")


def test_a_drafter_that_is_worse_only_on_sampled_prose(before):
    fault = AcceptLoss(0.3, only_sampled=True, only_prose=True)

    found = inspect(replace(NOISY, faults=(fault,)), baseline=before)

    assert found.trouble == {"accept-regression": "regressed"}
    assert found["accept-regression"]["evidence"]["prompt"] == "sampled-prose"


def test_speculation_that_has_gone(before):
    found = inspect(replace(NOISY, method=None), baseline=before)

    assert found.trouble == {"accept-regression": "regressed"}
    assert found["accept-regression"]["kind"] == "speculation-gone"


def test_a_shorter_draft_is_compared_on_the_positions_that_it_has(before):
    assert inspect(replace(NOISY, k=2), baseline=before, only=ONLY)["accept-regression"]["state"] == "ok"


def test_another_target_is_refused(before):
    with pytest.raises(InputError, match="different model"):
        inspect(replace(NOISY, model="another/one"), baseline=before)


def test_a_mended_drafter_is_reported_fixed_with_the_tokens_won(tmp_path):
    inspect(Profile(k=12, faults=(WeakDrafter(1.47),)), save=tmp_path / "before.json")

    found = inspect(Profile(k=12), baseline=tmp_path / "before.json")

    assert found.trouble == {}
    assert found.comparison["fixed"] == ["accept-collapse"]
    assert found.comparison["tokens_won_per_step"] == pytest.approx(9.4, abs=2.5)


def test_users_own_prompts_are_compared_only_while_they_stay_the_same(tmp_path):
    chat = FixedPrompt("support", messages=({"role": "user", "content": "Where is my order?"},))
    inspect(Profile(), save=tmp_path / "before.json", prompts=(chat, FixedPrompt("sql", "SELECT")), only=ONLY)

    found = inspect(
        Profile(), baseline=tmp_path / "before.json", prompts=(chat, FixedPrompt("sql", "DROP")), only=ONLY
    )

    compared = found["accept-regression"]["evidence"]["prompts"]
    assert "support" in compared and "sql" not in compared


@pytest.mark.parametrize(("faults", "state"), [((), "ok"), ((AcceptLoss(0.2),), "regressed")])
def test_a_baseline_that_the_first_release_wrote_still_judges(tmp_path, faults, state):
    with closing(sqlite3.connect(":memory:")) as history:
        history.executescript((Path(__file__).parents[1] / "history/format-1.sql").read_text())
        (tmp_path / "old.json").write_text(history.execute("SELECT report FROM baselines").fetchone()[0])

    found = inspect(Profile(faults=faults), baseline=tmp_path / "old.json", only=ONLY)

    assert found["accept-regression"]["state"] == state
