import pytest

from specwatch.simulator import ChunkedPrefillCrash, Profile, Simulator
from tests.support import logs
from tests.support.command import check
from tests.support.inspecting import inspect


def old_server(*faults, **changes):
    return Simulator(Profile(version="0.6.3", method=None, faults=faults, **changes))


@pytest.mark.parametrize(
    "signature", ["page-unify", "swa-page", "ascend-align", "padded-split", "chunked-prefill"]
)
def test_a_log_alone_names_the_crash_and_its_remedy(signature):
    found = check("--log", "-", stdin=logs.as_bytes(logs.crash(signature)).decode())

    assert found.status == 1
    assert found["crash"]["evidence"]["signature"] == signature
    assert found["crash"]["remedy"]


def test_the_old_engine_is_warned_about_and_sent_nothing():
    simulator = old_server(ChunkedPrefillCrash())

    found = inspect(simulator)

    assert found.trouble == {"crash": "suspected"}
    assert found["crash"]["evidence"]["signature"] == "chunked-prefill"
    assert not simulator.requests


def test_with_risky_it_crashes_unpatched():
    simulator = old_server(ChunkedPrefillCrash())

    found = inspect(simulator, risky=True)

    assert not simulator.running
    assert found["crash"]["state"] == "regressed"
    assert found["crash"]["evidence"]["signature"] == "chunked-prefill"


def test_with_risky_it_passes_patched():
    found = inspect(old_server(), risky=True)

    assert found.trouble == {}
    assert found["crash"]["state"] == "ok"


def test_without_prefix_caching_there_is_nothing_to_warn_about():
    assert inspect(old_server(ChunkedPrefillCrash(), prefix_caching=False)).trouble == {}


@pytest.mark.parametrize(
    ("ending", "state"), [(logs.waiting() * 2, "suspected"), (logs.waiting() + logs.engine_status(9), "ok")]
)
def test_a_log_that_ends_in_a_wait_for_a_worker(ending, state):
    lines = logs.start() + logs.access() + logs.engine_status(9) + ending

    assert check("--log", "-", stdin=logs.as_bytes(lines).decode())["crash"]["state"] == state


@pytest.mark.parametrize(
    ("last_line", "state"),
    [
        ("Segmentation fault (core dumped)", "regressed"),
        ("Killed", "regressed"),
        ("/start.sh: line 3:     7 Killed                  vllm serve model", "regressed"),
        ("Killed the old job, and nothing else", "ok"),
    ],
)
def test_the_shells_word_of_a_death_is_no_part_of_the_line_before(last_line, state):
    served = '(APIServer pid=10) INFO:     127.0.0.1:47524 - "GET /v1/models HTTP/1.1" 200 OK'
    lines = [*logs.start(groups=(1536,), lcm=1536), served, last_line]

    assert check("--log", "-", stdin=logs.as_bytes(lines).decode())["crash"]["state"] == state
