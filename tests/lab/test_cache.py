"""The prefix cache's other faults on real vLLM, each beside its healthy twin."""

import pytest

from tests.lab.users import busy
from tests.support.command import check
from tests.support.processes import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.exhaustive]

# Users with nothing in common turn the first over in seconds, and the second in minutes.
SMALL_CACHE, LARGE_CACHE = "--kv-cache-memory-bytes=256M", "--kv-cache-memory-bytes=6G"
ONLY_HIT_RATE = ("--only", "hit-rate-drop")


@pytest.mark.parametrize(
    ("scenario", "trouble"), [("lcm-13824", {"cache-miss": "regressed"}), ("lcm-fixed", {})]
)
def test_a_grid_longer_than_any_prompt_never_hits(lab, scenario, trouble):
    found = check(lab.start(scenario, "--max-model-len=8192").url)

    assert (found.trouble, found.status) == (trouble, len(trouble))


@pytest.fixture(scope="module")
def shared_prefix_baseline(lab, tmp_path_factory):
    path, server = tmp_path_factory.mktemp("baseline") / "before.json", lab.start("hybrid")
    with busy(server.url) as users:
        wait_until(lambda: users.requests >= 25, seconds=200)
    assert check(server.url, *ONLY_HIT_RATE, "--save", path).measured["hit_rate"] > 0.6
    return path


@pytest.mark.parametrize(
    ("cache", "state", "words"),
    [(LARGE_CACHE, "ok", "the traffic is new"), (SMALL_CACHE, "regressed", "evicted")],
    ids=["large", "small"],
)
def test_eviction_is_told_from_new_traffic(lab, shared_prefix_baseline, cache, state, words):
    server = lab.start("hybrid", cache)
    with busy(server.url, share_prefix=False) as users:
        wait_until(lambda: users.requests >= 40, seconds=200)
        found = check(server.url, *ONLY_HIT_RATE, "--baseline", shared_prefix_baseline, "--verbose")

    assert found["hit-rate-drop"]["state"] == state, found
    assert words in found["hit-rate-drop"]["summary"]
