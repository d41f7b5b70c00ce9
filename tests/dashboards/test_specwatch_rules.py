from typing import NamedTuple

import pytest

from tests.dashboards.sidecar import UNKNOWN, VLLM_DOWN, VLLM_STARTED, sidecar, unreachable
from tests.dashboards.timeline import Ago, PerMinute, Phase, run, without
from tests.support.programs import SHIPPED, output_of, program, read_yaml

pytestmark = pytest.mark.programs

RULES = "specwatch.yml"
HEALTHY = sidecar()
PEERS = sidecar("b") | sidecar("c")
WEEK = 7 * 24 * 60


class Fault(NamedTuple):
    series: dict
    # Minutes for which it must last.
    lasting: int
    # The series that the alert cannot do without.
    needs: str
    healthy: dict = HEALTHY


def regressed(check, lasting=1):
    return Fault(sidecar(states={check: "regressed"}), lasting, "specwatch_check_state")


FINDINGS = {
    "SpecwatchAcceptCollapse": regressed("accept-collapse"),
    "SpecwatchAcceptConditional": regressed("accept-conditional"),
    "SpecwatchAcceptRegression": regressed("accept-regression"),
    "SpecwatchOutputCorruption": regressed("output-corruption", 0),
    "SpecwatchSlowdown": regressed("slowdown"),
    "SpecwatchBlockBlowup": regressed("block-blowup"),
    "SpecwatchCacheMiss": regressed("cache-miss"),
    "SpecwatchHitRateDrop": regressed("hit-rate-drop"),
    "SpecwatchCrash": regressed("crash", 0),
}
FAULTS = FINDINGS | {
    "SpecwatchSuspected": Fault(sidecar(states={"slowdown": "suspected"}), 15, "specwatch_check_state"),
    "SpecwatchDown": Fault(unreachable() | sidecar("b"), 10, 'up{job="specwatch",instance="a"}'),
    "SpecwatchVllmUnreachable": Fault(VLLM_DOWN, 15, "specwatch_up"),
    "SpecwatchUndecided": Fault(VLLM_STARTED, 30, "specwatch_check_state"),
    "SpecwatchScrapesStale": Fault(sidecar(last_scrape_timestamp_seconds=Ago(400)), 5, "last_scrape"),
    "SpecwatchProbesStale": Fault(sidecar(last_probe_timestamp_seconds=Ago(13 * 3600)), 15, "last_probe"),
    "SpecwatchHistoryUnwritable": Fault(sidecar(history_writable=0), 15, "history_writable"),
    "SpecwatchProbeQuarantined": Fault(sidecar(probe_quarantined=1), 1, "quarantined"),
    "SpecwatchDiscoveryFailing": Fault(sidecar(discovery_success=0), 10, "discovery"),
    "SpecwatchConfigRejected": Fault(sidecar(config_reload_success=0), 5, "config_reload"),
    "SpecwatchReplicaBelowPeers": Fault(sidecar(accepts=0.91) | PEERS, 45, "probe_accept", HEALTHY | PEERS),
}


def idle(series):
    return {name: PerMinute(0) if isinstance(value, PerMinute) else value for name, value in series.items()}


def reset(series):
    return without(series, "_total")


def test_every_alert_has_its_stories():
    groups = read_yaml(SHIPPED / "prometheus/rules" / RULES)["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    assert alerts == {*FAULTS, "SpecwatchAbsent", "SpecwatchFleetBelowLastWeek"}


@pytest.mark.parametrize("alert", FAULTS)
def test_one_fault_raises_one_alert(tmp_path, alert):
    fault, lasting, needs, healthy = FAULTS[alert]
    too_soon = [Phase(lasting, fault)] if lasting else []
    fires = [Phase(2, healthy), *too_soon, Phase(1, fault, (alert,))]
    stories = {
        "firing, then healthy": [*fires, Phase(35, fault, (alert,)), Phase(1, healthy)],
        # Probes decide, so a fault needs no traffic.
        "idle": [Phase(lasting + 1, idle(fault), (alert,)), Phase(1, idle(healthy))],
        "counter reset": [*fires, Phase(1, reset(fault), (alert,)), Phase(1, fault, (alert,))],
        "series missing": [Phase(lasting + 5, without(fault, needs))],
    }
    run(tmp_path, RULES, stories)


def test_absent(tmp_path):
    absent = ("SpecwatchAbsent",)
    stories = {
        "firing, then healthy": [Phase(2, HEALTHY), Phase(10, {}), Phase(1, {}, absent), Phase(1, HEALTHY)],
        "series never there": [Phase(11, {}, absent)],
        "the only target is down": [Phase(20, unreachable(), ("SpecwatchDown",))],
    }
    run(tmp_path, RULES, stories)


def test_a_healthy_server_raises_nothing(tmp_path):
    stories = {
        "healthy": [Phase(60, HEALTHY | PEERS)],
        "idle": [Phase(60, idle(HEALTHY))],
        "counter reset": [Phase(5, HEALTHY), Phase(9, unreachable()), Phase(45, HEALTHY)],
        "slow start": [Phase(14, reset(VLLM_DOWN)), Phase(5, VLLM_STARTED), Phase(40, HEALTHY)],
        "no probes": [Phase(60, without(HEALTHY, "probe"))],
        "probes hours apart": [Phase(20, sidecar(last_probe_timestamp_seconds=Ago(6 * 3600)))],
        "skipped checks": [Phase(40, sidecar(states=dict.fromkeys(UNKNOWN, "skipped")))],
    }
    run(tmp_path, RULES, stories)


def test_a_finding_stands_until_it_is_decided_again(tmp_path):
    fault, firing = FINDINGS["SpecwatchBlockBlowup"].series, ("SpecwatchBlockBlowup",)
    found = Phase(3, fault, firing)
    starting = Phase(5, VLLM_STARTED, firing)
    stories = {
        "vLLM restarts": [found, Phase(10, VLLM_DOWN, firing), starting, Phase(1, HEALTHY)],
        "specwatch restarts": [found, Phase(8, unreachable(), firing), starting, Phase(1, fault, firing)],
        "the pod is deleted": [found, Phase(1, PEERS)],
        "a cleared finding stays cleared": [found, Phase(1, HEALTHY), Phase(5, VLLM_DOWN)],
    }
    run(tmp_path, RULES, stories)


def test_waivers(tmp_path):
    states = {"block-blowup": "regressed", "slowdown": "suspected"}
    firing = ("SpecwatchBlockBlowup", "SpecwatchSuspected")
    stories = {
        "waived, then expired": [
            Phase(20, sidecar(states=states, waived=states)),
            Phase(5, unreachable()),
            Phase(20, sidecar(states=states), firing),
        ],
        "waived on another pod": [Phase(20, sidecar(states=states) | sidecar("b", waived=states), firing)],
    }
    run(tmp_path, RULES, stories)


def test_only_the_cause_is_reported(tmp_path):
    conditional, corrupt = {"accept-conditional": "regressed"}, {"output-corruption": "regressed"}
    both = ("SpecwatchAcceptConditional", "SpecwatchOutputCorruption")
    collapsed = sidecar(states={"accept-collapse": "regressed"}, accepts=0.3)
    restart = [Phase(2, VLLM_STARTED), Phase(5, VLLM_DOWN)]
    stories = {
        "corruption": [Phase(5, sidecar(states=conditional | corrupt), both[1:])],
        "two pods, two faults": [Phase(5, sidecar(states=conditional) | sidecar("b", states=corrupt), both)],
        "crash": [Phase(40, sidecar(states=UNKNOWN | {"crash": "regressed"}, up=0), ("SpecwatchCrash",))],
        "collapse among peers": [Phase(50, collapsed | PEERS, ("SpecwatchAcceptCollapse",))],
        "restart loop": [*restart * 4, Phase(5, VLLM_DOWN, ("SpecwatchUndecided",))],
    }
    run(tmp_path, RULES, stories)


def test_only_like_replicas_are_compared(tmp_path):
    fleets = {
        "noise": sidecar(accepts=0.95) | PEERS,
        "better than its peers": sidecar(accepts=1.3) | PEERS,
        "another model": sidecar(accepts=0.5, model="other") | PEERS,
        "another k": sidecar(accepts=0.5, k=2) | PEERS,
        "one peer": sidecar(accepts=0.5) | sidecar("b"),
        "a prompt not yet run": without(HEALTHY, 'probe="code"') | PEERS,
    }
    run(tmp_path, RULES, {name: [Phase(75, fleet)] for name, fleet in fleets.items()}, step=15)


def test_a_rollout_is_compared_with_last_week(tmp_path):
    def rollout(**changes):
        return sidecar("x", **changes) | sidecar("y", **changes) | sidecar("z", **changes)

    firing, worse = ("SpecwatchFleetBelowLastWeek",), rollout(accepts=0.91)
    before = Phase(WEEK + 120, HEALTHY)
    stories = {
        "firing, idle, counter reset, rolled back": [
            before,
            Phase(60, worse),
            Phase(60, worse, firing),
            Phase(60, idle(worse), firing),
            Phase(60, reset(worse), firing),
            Phase(60, HEALTHY),
        ],
        "healthy, another k, series missing": [
            before,
            Phase(180, rollout(accepts=0.96)),
            Phase(180, rollout(accepts=0.5, k=2)),
            Phase(180, without(rollout(), 'probe="code"')),
            Phase(180, without(worse, "probe_accept")),
        ],
        "no history": [Phase(180, worse)],
    }
    run(tmp_path, RULES, stories, step=60)


def test_wording():
    output_of(program("promtool"), "test", "rules", SHIPPED / "prometheus/tests/wording.yml")
