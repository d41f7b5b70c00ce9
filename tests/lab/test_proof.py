"""Broken servers that are easily taken for healthy, and restarts that are easily taken for crashes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.cases import case
from tests.lab.scenarios import SHORT_CONTEXT
from tests.lab.users import busy
from tests.support.command import check, running
from tests.support.processes import wait_until

pytestmark = pytest.mark.lab

PATIENCE_SECONDS = 300


def has_baseline(sidecar):
    return sidecar.value("specwatch_baseline_self_made") is not None


def wait_for(sidecar, condition):
    return wait_until(condition, PATIENCE_SECONDS, explain=lambda: repr(sidecar.report()))


def is_green(sidecar):
    return sidecar.states().get("accept-collapse") == "ok" and not sidecar.trouble()


@pytest.mark.exhaustive
@pytest.mark.scenario("hybrid-mtp")
def test_garbage_from_the_start_is_never_healthy_nor_a_baseline(server):
    with busy(server.url, max_tokens=64) as users:
        wait_until(lambda: users.steps > 300, PATIENCE_SECONDS)
        by_counters, probed = check(server.url, "--no-probes"), check(server.url, "--verbose")

        with running("serve", server.url) as sidecar:
            wait_for(sidecar, lambda: sidecar.states().get("output-corruption") in ("suspected", "regressed"))
            wait_for(sidecar, lambda: sidecar.states()["block-blowup"] == "ok")
            wait_for(sidecar, lambda: sidecar.states()["accept-collapse"] == "regressed")
            assert not has_baseline(sidecar)

    assert by_counters.status == probed.status == 1, probed
    assert probed["output-corruption"]["state"] in ("suspected", "regressed")


def interval(tokens):
    return (f"--stream-interval={tokens}",)


@pytest.mark.parametrize(
    "state",
    [
        case("dflash-misread", "regressed", flags=interval(5), in_ci=True),
        case("dflash-misread", "regressed", flags=interval(4)),
        case("dflash-misread", "regressed", flags=interval(2)),
        case("dflash", "ok", flags=interval(5)),
        case("dflash", "ok", flags=interval(4)),
    ],
)
def test_chunks_of_several_steps_are_not_taken_for_accepted_drafts(server, state):
    with busy(server.url, max_tokens=64):
        found = check(server.url, "--only", "accept-collapse", "--verbose")

    assert found["accept-collapse"]["state"] == state, found
    assert not found["accept-collapse"]["evidence"].get("first_failing_position")


@pytest.mark.scenario("dflash")
def test_a_server_that_hangs_before_it_has_a_baseline_does_not_stay_green(server):
    with running("serve", server.url, *SHORT_CONTEXT) as sidecar:
        wait_for(sidecar, lambda: sidecar.states().get("accept-collapse") == "ok")
        server.set_fault("hang")
        found = check(server.url, *SHORT_CONTEXT)

        wait_for(sidecar, lambda: sidecar.states()["accept-collapse"] == "unknown")
        assert sidecar.value("specwatch_up") == 1
        assert not has_baseline(sidecar)

    assert found.status == 2
    assert "timed out" in found["accept-collapse"]["summary"]


@pytest.mark.fatal
@pytest.mark.parametrize("how", [case("dflash", "raise", in_ci=True), case("eagle3", "kill")])
def test_a_death_during_a_check_is_a_crash(server, how):
    answered = server.requests_answered()
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(check, server.url, *SHORT_CONTEXT, "--log", server.log, "--verbose")
        wait_until(lambda: server.requests_answered() > answered)
        server.set_fault(how)
        found = checking.result()

    assert (found["crash"]["state"], found.status) == ("regressed", 1), found


@pytest.mark.parametrize("restarts", [case("dflash", 10)])
def test_ordinary_restarts_leave_no_finding_and_no_probe_off(lab, server, restarts, tmp_path):
    """Every other one falls on a probe."""
    config = tmp_path / "config.yaml"
    # Few servers restart so often in an hour. Without pauses, the first rounds are soon over.
    config.write_text("budgets: {rounds_per_hour: 20, fixed_gap_seconds: 0, start_jitter_seconds: 0}")
    server.set_fault(None, step_seconds=0.11)
    with running("serve", server.url, *SHORT_CONTEXT, "--log", server.log, "--config", config) as sidecar:

        def once(condition):
            def holds():
                assert not {"regressed", "suspected"} & set(sidecar.states().values()), sidecar.report()
                return condition()

            wait_for(sidecar, holds)

        once(lambda: has_baseline(sidecar))
        for number in range(1, restarts + 1):
            server = lab.restart()
            server.set_fault(None, step_seconds=0.11)
            once(lambda number=number: sidecar.value("specwatch_server_restarts_total") == number)
            if number % 2:
                once(lambda server=server, number=number: server.requests_answered() >= number)
            else:
                once(lambda: is_green(sidecar))
        assert sidecar.report().report["quarantined"] == []
