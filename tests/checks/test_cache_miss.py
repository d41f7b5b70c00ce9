import pytest

from specwatch.simulator import HiddenHits, NoFollowUpReuse, NoHits, NoSecondSendReuse, Profile, Steady
from tests.support.inspecting import BOTH_FLAGS, SOUND_GROUPS, inspect

SERVERS = {
    "plain": {},
    "hybrid and busy": {"groups": SOUND_GROUPS, "traffic": Steady()},
    "short context, small cache": {"max_model_len": 4096, "kv_capacity_tokens": 16_384, **BOTH_FLAGS},
}


@pytest.mark.parametrize("server", SERVERS)
def test_caching_that_never_hits(server):
    found = inspect(Profile(faults=(NoHits(),), **SERVERS[server]))

    assert found.trouble == {"cache-miss": "regressed"}
    assert found.measured["hit_alignment"] is None
    assert found.cost["computed_prompt_tokens"] <= 300_000


@pytest.mark.parametrize("server", SERVERS)
def test_a_counter_stuck_at_zero_while_replays_are_fast(server):
    found = inspect(Profile(faults=(HiddenHits(),), **SERVERS[server]))

    assert found.trouble == {}
    assert found["cache-miss"]["state"] == "ok"
    assert found.measured["hit_alignment"] is None


def test_misses_short_of_the_models_limit_are_only_suspected():
    assert inspect(Profile(max_model_len=262_144, faults=(NoHits(),))).trouble == {"cache-miss": "suspected"}


def test_the_one_engine_that_never_hits_is_named():
    found = inspect(Profile(engines=2, traffic=Steady(), faults=(NoHits(engine=1),)))

    assert found.trouble == {"cache-miss": "regressed"}
    assert found["cache-miss"]["evidence"]["engine"] == "1"


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "before.json"
    inspect(Profile(), save=path)
    return path


@pytest.mark.parametrize(
    ("fault", "way"), [(NoSecondSendReuse(), "second-send"), (NoFollowUpReuse(), "follow-up")]
)
def test_reuse_that_the_baseline_had(before, fault, way):
    assert inspect(Profile(faults=(fault,))).trouble == {}

    found = inspect(Profile(faults=(fault,)), baseline=before)

    assert found.trouble == {"cache-miss": "regressed"}
    assert found["cache-miss"]["kind"] == way


@pytest.mark.parametrize("seed", [0, 5, 6])
@pytest.mark.slow
def test_a_baseline_made_beside_busy_users_sees_each_way_of_reuse(tmp_path, seed):
    busy, saved = Steady(users=16), tmp_path / "before.json"
    sound = inspect(Profile(traffic=busy), save=saved, only=["cache-miss"], seed=seed)

    broken = Profile(traffic=busy, faults=(NoFollowUpReuse(),))
    found = inspect(broken, baseline=saved, only=["cache-miss"], seed=seed)

    assert all(sound["cache-miss"]["evidence"]["reused"].values())
    assert found.trouble == {"cache-miss": "regressed"}


def test_reuse_that_users_hide_every_time_is_said_to_be_hidden():
    found = inspect(Profile(traffic=Steady(users=200)), only=["cache-miss"])["cache-miss"]

    assert found["evidence"]["reused"]["follow-up"] is None
    assert "Users' traffic hid whether a prompt is reused" in found["summary"]


def test_misses_where_the_baseline_hit_are_certain(before):
    found = inspect(Profile(max_model_len=262_144, faults=(NoHits(),)), baseline=before)

    assert found.trouble == {"cache-miss": "regressed"}


def test_caching_that_is_off_is_a_finding_only_if_it_was_on(before):
    off = Profile(prefix_caching=False, traffic=Steady())

    assert inspect(off)["cache-miss"]["state"] == "skipped"
    assert inspect(off).measured["hit_rate"] is None
    assert inspect(off, baseline=before).trouble == {"cache-miss": "regressed"}


def test_replays_that_cannot_be_pinned_to_an_engine_are_not_sent():
    found = inspect(Profile(version="0.10.2", engines=2))

    assert found.trouble == {}
    assert found["cache-miss"]["state"] == found["block-blowup"]["state"] == "skipped"
