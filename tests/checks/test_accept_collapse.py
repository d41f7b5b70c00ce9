import pytest

from specwatch.simulator import Profile, Simulator, Steady, WeakDrafter
from tests.support import logs
from tests.support.command import check
from tests.support.inspecting import BOTH_FLAGS, inspect

SETTINGS = {
    "idle": {},
    "busy": {"traffic": Steady(users=8, accept_length=1.4, sampled=True)},
    "busy with both flags": {"traffic": Steady(users=8, accept_length=1.4, sampled=True), **BOTH_FLAGS},
    "no token ids": {"traffic": Steady(), "version": "0.9.2"},
    "some chunks merge": {"traffic": Steady(), "merged_chunk_share": 0.05},
    "chat only": {"ends_raw_prompts": True, "thinking": True},
}
ONLY = ["accept-collapse"]


@pytest.mark.parametrize("k", [1, 4, 12])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_dead_drafter_is_told_from_its_healthy_twin(setting, k):
    dead = WeakDrafter(1.47 if k > 1 else 1.3)

    broken = inspect(Profile(k=k, faults=(dead,), **SETTINGS[setting]), only=ONLY)
    healthy = inspect(Profile(k=k, **SETTINGS[setting]), only=ONLY)

    assert broken.trouble == {"accept-collapse": "regressed"}
    assert broken["accept-collapse"]["evidence"]["accept_length"] == pytest.approx(
        dead.accept_length, abs=0.35
    )
    assert healthy["accept-collapse"]["state"] == "ok"


def test_one_fault_is_one_finding_with_its_cost_cause_and_remedy():
    found = inspect(Profile(k=12, faults=(WeakDrafter(1.47),)))

    assert found.trouble == {"accept-collapse": "regressed"}
    finding = found["accept-collapse"]
    assert finding["evidence"]["tokens_lost_per_step"] == pytest.approx(9.4, abs=0.4)
    assert finding["evidence"]["causes"][0] == "checkpoint"
    assert "trained for this very target" in finding["remedy"] and "stride" not in finding["cause"]
    for explained in ("accept-conditional", "accept-regression", "slowdown"):
        assert found[explained]["evidence"] == {"explained_by": "accept-collapse"}


def test_a_failing_drafter_gets_no_long_prompt():
    simulator = Simulator(Profile(faults=(WeakDrafter(1.47),)))

    inspect(simulator)

    assert max(len(sent.request.prompt) for sent in simulator.requests) < 512


@pytest.mark.parametrize(("k", "position"), [(4, 1), (4, 3), (12, 8)])
def test_a_drafter_that_fails_from_some_position_on(k, position):
    found = inspect(Profile(k=k, traffic=Steady(), faults=(WeakDrafter(1.0, from_position=position),)))

    assert found.trouble == {"accept-collapse": "regressed"}
    assert found["accept-collapse"]["evidence"]["first_failing_position"] == position
    assert f"num_speculative_tokens to {position}" in found["accept-collapse"]["remedy"]


def test_the_one_bad_engine_is_named():
    found = inspect(Profile(engines=4, traffic=Steady(), faults=(WeakDrafter(1.47, engine=2),)))

    assert found.trouble == {"accept-collapse": "regressed"}
    assert found["accept-collapse"]["evidence"]["engines"] == ["2"]


def test_a_middling_drafter_is_only_suspected():
    assert inspect(Profile(pattern_acceptance=0.62)).trouble == {"accept-collapse": "suspected"}


@pytest.mark.parametrize("flags", [{}, BOTH_FLAGS])
@pytest.mark.parametrize(
    ("profile", "state"),
    [
        ({"method": "ngram"}, "ok"),
        ({"method": None}, "skipped"),
        ({"k_under_load": ((3, 0),)}, "skipped"),
        ({"k": 8, "k_under_load": ((3, 2),)}, "ok"),
        ({"k_under_load": ((10, 0),)}, "ok"),
    ],
)
def test_steps_with_no_draft_are_no_rejections(profile, state, flags):
    found = inspect(Profile(traffic=Steady(users=4, accept_length=1.4), **profile, **flags))

    assert found.trouble == {}
    assert found["accept-collapse"]["state"] == state


@pytest.mark.parametrize("seed", range(8))
def test_drafts_that_the_load_has_shortened_do_not_flatter_a_dead_drafter(seed):
    profile = Profile(k_under_load=((8, 2),), traffic=Steady(users=12), faults=(WeakDrafter(1.47),))

    assert inspect(profile, only=ONLY, seed=seed).trouble == {"accept-collapse": "regressed"}


def test_a_stream_that_merges_most_steps_does_not_clear_a_dead_drafter():
    profile = Profile(traffic=Steady(), merged_chunk_share=0.8, faults=(WeakDrafter(1.47),))

    assert inspect(profile, only=ONLY)["accept-collapse"]["state"] != "ok"


@pytest.mark.parametrize(
    ("profile", "state"),
    [
        ({"faults": (WeakDrafter(1.1),)}, "regressed"),
        ({"faults": (WeakDrafter(1.1, engine=1),), "engines": 2}, "regressed"),
        ({"faults": (WeakDrafter(1.45),)}, "suspected"),
        ({"faults": (WeakDrafter(1.25),), "k": 2}, "skipped"),
        ({"faults": (WeakDrafter(1.1),), "method": "ngram"}, "skipped"),
        ({}, "ok"),
    ],
)
def test_without_probes_only_a_very_low_accept_length_counts(profile, state):
    found = inspect(Profile(traffic=Steady(), **profile), probes=False)

    assert found["accept-collapse"]["state"] == state
    assert found.cost["requests"] == 0


def from_log(*windows, k=3):
    lines = logs.engine_line(k=k) + [line for each in windows for line in logs.window(100, each)]
    return check("--log", "-", stdin=logs.as_bytes(lines).decode())["accept-collapse"]


SOUND, DEAD, WEAK = (80, 60, 40), (2, 0, 0), (33, 10, 4)


@pytest.mark.parametrize(
    ("windows", "state"),
    [
        ([SOUND] * 50 + [DEAD] * 3, "regressed"),
        ([SOUND] * 50 + [WEAK] * 9, "suspected"),
        ([SOUND] * 50 + [WEAK] * 3, "ok"),
        ([SOUND] * 25 + [DEAD] * 5 + [SOUND] * 25, "ok"),
    ],
    ids=["just died", "weak for long", "one hard request", "recovered"],
)
def test_a_log_is_judged_by_how_it_ends(windows, state):
    found = from_log(*windows)

    assert found["state"] == state
    assert state == "ok" or found["evidence"]["causes"][0] == "latched"


def test_nothing_accepted_is_a_fault_at_any_k():
    assert from_log(*[(0, 0)] * 5, k=2)["state"] == "regressed"


def test_a_few_drafts_that_are_plainly_low_are_no_pass():
    assert from_log((19, 5, 1), (19, 5, 1))["state"] == "suspected"
