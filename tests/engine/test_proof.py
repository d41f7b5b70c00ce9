"""Every fault, in every deployment: no broken server is green, and no healthy one is regressed."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from random import Random

import pytest

from specwatch.engine.journal import Journal
from specwatch.engine.one_shot import Question, inspect_server
from specwatch.model.report_file import load_report, save_report
from specwatch.model.settings import Waiver
from specwatch.simulator import (
    AcceptLoss,
    BadOutput,
    Group,
    NoHits,
    Profile,
    Simulator,
    SlowSteps,
    Steady,
    TinyCache,
    WeakDrafter,
)
from tests.benchmarks.watching import HOUR, watching
from tests.support import virtual_time
from tests.support.direct import DirectClient
from tests.support.gateways import Balancer, Buffering, Stumbling, WithoutStartTime
from tests.support.inspecting import as_checked, settings

USERS = Steady(users=4, prefixes=16)
HYBRID = (Group(384), Group(384, "mamba"))
HEALTHY = Profile(groups=(*HYBRID, Group(384, "window")), accept_wobble=0.02, greedy_varies=True)


@dataclass(frozen=True)
class Fault:
    faults: tuple = ()
    # Of the profile. They come with a restart.
    changes: dict = field(default_factory=dict)
    # What it takes to see it: a `reference` from before, a prompt that is too `long` for a queue, or `users`.
    needs: tuple = ()


def fault(*faults, needs="", **changes):
    return Fault(faults, changes, tuple(needs.split()))


FAULTS = {
    "dead drafter": fault(WeakDrafter(1.0)),
    "drafter at 1.47": fault(WeakDrafter(1.47)),
    "later positions": fault(WeakDrafter(1.0, from_position=2)),
    "dead when sampled": fault(WeakDrafter(1.1, only_sampled=True)),
    "dead when batched": fault(WeakDrafter(1.1, only_batched=True)),
    "dead when structured": fault(WeakDrafter(1.1, only_structured=True)),
    "dead when warm": fault(WeakDrafter(1.1, only_warm=True), needs="long"),
    "dead when long": fault(WeakDrafter(1.1, past_context=8000), needs="long"),
    "garbage": fault(BadOutput("garbage")),
    "loops": fault(BadOutput("loop")),
    "empty": fault(BadOutput("empty")),
    "garbage when sampled": fault(BadOutput(only_sampled=True)),
    "garbage when structured": fault(BadOutput(only_structured=True)),
    "garbage when warm": fault(BadOutput(only_warm=True), needs="long"),
    "hangs": fault(SlowSteps(1e6)),
    "20% loss": fault(AcceptLoss(0.2), needs="reference"),
    "worse with a larger k": fault(AcceptLoss(0.3), k=5, needs="reference"),
    "three times slower": fault(SlowSteps(3), needs="reference"),
    "no hits": fault(NoHits()),
    "blow-up": fault(groups=(*HYBRID, Group(1152, "window"))),
    "eviction": fault(TinyCache(4096), needs="reference users long"),
}


@dataclass(frozen=True)
class Deployment:
    profile: Profile
    # Takes a simulator, and gives the way to it.
    connect: Callable = DirectClient
    settings: dict = field(default_factory=dict)
    # The baseline was saved before users came.
    idle_baseline: bool = False
    can_be_probed: bool = True


def deployed(through=lambda client: client, settings=None, idle_baseline=False, **changes):
    profile = replace(HEALTHY, **{"traffic": USERS} | changes)
    return Deployment(profile, lambda each: through(DirectClient(each)), settings or {}, idle_baseline)


def among_replicas(simulator):
    others = [Simulator(replace(HEALTHY, traffic=USERS), seed) for seed in (7, 8)]
    for number, each in enumerate(others, 1):
        each.process_start_time += number
    return Balancer([DirectClient(each) for each in (simulator, *others)], seed=1)


def asleep(simulator):
    simulator.sleep()
    simulator.on_start_or_stop.append(simulator.sleep)
    return DirectClient(simulator)


WAIVED = Waiver("accept-conditional", "Trained to 8k", date(2999, 1, 1), 1)
DEPLOYMENTS = {
    "idle": deployed(traffic=None),
    "users": deployed(),
    "users after an idle baseline": deployed(
        idle_baseline=True, repeats_when_alone=True, greedy_varies=False
    ),
    "stream interval 2": deployed(stream_interval=2),
    "stream interval 4": deployed(stream_interval=4),
    "stream interval 5": deployed(stream_interval=5),
    "stream interval 5, idle": deployed(stream_interval=5, traffic=None),
    "stream interval 20": deployed(stream_interval=20),
    "saturated": deployed(traffic=replace(USERS, users=20), max_running=16),
    "long context waived": deployed(
        settings={"waivers": (WAIVED,)}, faults=(WeakDrafter(1.1, past_context=12_000),)
    ),
    "buffering proxy": deployed(Buffering),
    "buffering proxy, idle": deployed(Buffering, traffic=None),
    "a second of 429": deployed(lambda client: Stumbling(client, 429, 3)),
    "a second of 401": deployed(lambda client: Stumbling(client, 401, 9)),
    "a second of 502": deployed(lambda client: Stumbling(client, 502, 1)),
    "no start time": deployed(WithoutStartTime),
    "three replicas": replace(deployed(), connect=among_replicas, can_be_probed=False),
    "asleep": replace(deployed(), connect=asleep, can_be_probed=False),
    "idle, probes off": replace(deployed(settings={"probes": False}, traffic=None), can_be_probed=False),
}
# The command, whether it is given a baseline, and whether the fault begins while it runs.
WAYS = {
    "check": ("check", False, False),
    "check --baseline": ("check", True, False),
    "serve": ("serve", False, False),
    "serve --baseline": ("serve", True, False),
    "serve, later": ("serve", False, True),
    "serve --baseline, later": ("serve", True, True),
}


async def check(simulator, connect, seed, *, save=False, **changes):
    client = connect(simulator)
    simulator.users_totals()
    await asyncio.sleep(120)
    outcome = await inspect_server(
        Question(settings(**changes), for_baseline=save), client, Journal(), Random(seed)
    )
    return outcome.report


@cache
def baseline_of(name, folder):
    deployment = DEPLOYMENTS[name]
    profile = replace(deployment.profile, traffic=None) if deployment.idle_baseline else deployment.profile
    connect, changes = (
        (deployment.connect, deployment.settings) if deployment.can_be_probed else (DirectClient, {})
    )
    path = folder / f"{name}.json"
    save_report(virtual_time.run(check(Simulator(profile), connect, 0, save=True, **changes)), path)
    return path


def is_visible(fault, name, way):
    """All that specwatch says it cannot see."""
    profile, (_, has_baseline, later) = DEPLOYMENTS[name].profile, WAYS[way]
    lacks = {
        "reference": not (has_baseline or later),
        "users": not profile.traffic
        or ("users" in fault.needs and DEPLOYMENTS[name].idle_baseline and not later),
        "long": name == "saturated",
    }
    is_waived = "waived" in name and fault is FAULTS["dead when long"]
    return not (is_waived or any(lacks[need] for need in fault.needs))


def broken(profile, fault):
    return replace(profile, faults=profile.faults + fault.faults, **fault.changes)


async def serve(simulator, deployment, fault, baseline, later, seed):
    """The states of the server from when the fault should have shown, and the last report."""
    connect, changes = deployment.connect, deployment.settings
    async with watching(
        simulator, seed, connect, baseline=baseline and load_report(baseline), **changes
    ) as monitor:
        if later:
            await asyncio.sleep(HOUR / 3)
            if fault.changes:
                simulator.restart(broken(simulator.profile, fault))
            else:
                simulator.set_faults(*broken(simulator.profile, fault).faults)
            # Long enough for the rarest probe to come round.
            for _ in range(24 * 60 if fault.faults or fault.changes else 0):
                await asyncio.sleep(60)
                if monitor.report.state != "ok":
                    break
        states = []
        for _ in range(80):
            await asyncio.sleep(15)
            states.append(monitor.report.state)
        return states, monitor.report


def outcome(name, fault, way, folder):
    deployment, (command, has_baseline, later) = DEPLOYMENTS[name], WAYS[way]
    baseline, seed = (
        baseline_of(name, folder) if has_baseline else None,
        Random(f"{name} {way} {fault}").getrandbits(16),
    )
    simulator = Simulator(deployment.profile if later else broken(deployment.profile, fault), seed)
    if command == "serve":
        return virtual_time.run(serve(simulator, deployment, fault, baseline, later, seed))
    report = virtual_time.run(
        check(simulator, deployment.connect, seed, baseline=baseline, **deployment.settings)
    )
    return [report.state], report


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("baselines")


@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[pytest.mark.slow] * (way != "check")) for way in WAYS]
)
@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_a_healthy_server_turns_green_if_it_can_be_probed(name, way, folder):
    states, report = outcome(name, Fault(), way, folder)

    # `check` does not wait for a queue to drain, so its long prompts leave it undecided.
    is_proved = DEPLOYMENTS[name].can_be_probed and not (name == "saturated" and "check" in way)
    assert "regressed" not in states, as_checked(report)
    assert (states[-1] == "ok") == is_proved, as_checked(report)


def shares():
    """Each way in four parts. CI has time for all of `check`, and meets each pair in one of the others."""
    for number, way in enumerate(WAYS):
        for share in range(4):
            marks = [] if (way, share) == ("check", 0) else [pytest.mark.slow]
            is_rest = way != "check" and share != number % 4
            yield pytest.param(way, share, marks=marks + [pytest.mark.exhaustive] * is_rest)


@pytest.mark.parametrize(("way", "share"), list(shares()))
@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_no_broken_server_is_green(name, way, share, folder):
    names = list(FAULTS)[(share + list(DEPLOYMENTS).index(name)) % 4 :: 4]
    outcomes = {
        each: outcome(name, FAULTS[each], way, folder)
        for each in names
        if is_visible(FAULTS[each], name, way)
    }

    green = {each: as_checked(report) for each, (states, report) in outcomes.items() if "ok" in states}
    assert not green, "\n".join(f"{each}:\n{report}" for each, report in green.items())


@pytest.mark.slow
def test_one_replay_that_outlives_a_lull_does_not_clear_an_eviction(folder):
    states, _ = outcome("a second of 401", FAULTS["eviction"], "serve, later", folder)

    assert "ok" not in states and "regressed" in states
