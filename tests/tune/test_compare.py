"""The speed profile, `specwatch compare`, and the same from Python."""

import asyncio
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

import specwatch as api
from specwatch.model.profile import LoadPlan
from specwatch.model.report_file import load_report, save_report
from specwatch.serve.exporter import Exporter
from specwatch.serve.fleet import Fleet
from specwatch.simulator import Profile, Simulator, Steady, WeakDrafter
from specwatch_probes.errors import BusyError
from specwatch_probes.prompts.fixed import FixedPrompt
from tests.support.command import specwatch
from tests.support.inspecting import FAST, inspect, watching
from tests.support.simulated import serving
from tests.tune.machines import Machine
from tests.tune.on_machines import profiled

SOUND = Machine()
UPGRADES = {
    "prefill": replace(SOUND, prefill_slowdown=4),
    "KV capacity": replace(SOUND, capacity=120_000),
    "throughput at 16 streams": replace(SOUND, max_streams=4),
    "decode at 1 stream": replace(SOUND, floor_seconds=SOUND.floor_seconds / 0.9),
}


@pytest.fixture(scope="module")
def before():
    return profiled(SOUND, seed=100)


@pytest.mark.parametrize("lost", UPGRADES)
def test_a_bad_upgrade_fails(before, lost):
    comparison = api.compare(before, profiled(UPGRADES[lost]))

    assert lost in comparison.losses
    with pytest.raises(AssertionError, match=lost):
        comparison.assert_ok()


@pytest.mark.parametrize("seed", range(2))
def test_the_same_server_passes(before, seed):
    api.compare(before, profiled(SOUND, seed=seed)).assert_ok()


@pytest.fixture(scope="module")
def files(before, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    reports = {
        "before": before,
        "faster": profiled(replace(SOUND, floor_seconds=0.008, version="0.33.0")),
        "bare": replace(before, profile=None),
        "other-model": replace(before, server=replace(before.server, model="other", weights="other")),
        "other-prompts": replace(before, profile=replace(before.profile, prompts={"own": 1})),
        "damaged": replace(before, profile=replace(before.profile, loads=[])),
    }
    for name, report in reports.items():
        save_report(report, folder / f"{name}.json")
    return folder


@pytest.mark.parametrize(("bound", "status"), [("decode>=+5%", 0), ("decode>=+60%", 1), ("ttft@7<=0%", 2)])
def test_a_requirement_sets_the_exit_status(files, bound, status):
    done = specwatch(
        "compare", "before.json", "faster.json", "--require", bound, "--format", "markdown", cwd=files
    )

    assert done.returncode == status
    assert done.stdout.startswith("| What differs")
    assert "| vLLM version | 0.32.0 | 0.33.0 |" in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("compare before.json bare.json", "no speed profile"),
        ("compare before.json other-model.json", "different model"),
        ("compare before.json other-prompts.json", "different prompts"),
        ("compare before.json damaged.json", "cannot have measured"),
        ("compare before.json faster.json --require speed>=5%", "no figure speed"),
        ("check --baseline before.json faster.json", "specwatch compare"),
        ("check 127.0.0.1:1 --output-tokens 64", "belong to --concurrency"),
    ],
)
def test_bad_input_gets_one_line(files, words, cause):
    done = specwatch(*words.split(), cwd=files)

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr


def test_check_with_a_baseline_fails_a_loss_of_capacity(tmp_path):
    with serving(simulator := Simulator(FAST)) as url:
        only = ("--only", "accept-collapse")
        assert (
            specwatch("check", url, "--only", "slowdown", "--save", tmp_path / "before.json").returncode == 0
        )
        simulator.restart(replace(FAST, kv_capacity_tokens=300_000))
        done = specwatch("check", url, *only, "--baseline", tmp_path / "before.json")

    assert done.returncode == 1
    assert "Regressed: KV capacity." in done.stdout


def test_load_goes_to_a_server_with_users_only_by_leave():
    simulator, load = Simulator(Profile(traffic=Steady())), LoadPlan((1, 2), 16, seconds=1)

    with pytest.raises(BusyError, match="--risky"):
        inspect(simulator, load=load)

    assert not simulator.requests
    assert inspect(Profile(traffic=Steady()), load=load, risky=True, only=()).report["profile"][
        "beside_users"
    ]


def test_a_profile_has_its_figures_with_intervals_and_uses_own_prompts():
    own = (FixedPrompt("support", "Where is my order?"),)

    profile = inspect(Profile(), load=LoadPlan((1, 4), 32, seconds=20), prompts=own, only=()).report[
        "profile"
    ]

    assert list(profile["prompts"]) == ["support"]
    assert profile["prefill"]["value"] == pytest.approx(Profile.prefill_tokens_per_second, rel=0.15)
    for load in profile["loads"]:
        assert all(
            load[name]["interval"] for name in ("decode", "throughput", "ttft_cold", "ttft_warm", "accept")
        )
        assert load["ttft_warm"]["value"] < load["ttft_cold"]["value"] / 3


@pytest.fixture
def plain(tmp_path):
    inspect(Profile(method=None), load=LoadPlan((1, 8), 32, seconds=1), only=(), save=tmp_path / "plain.json")
    return load_report(tmp_path / "plain.json")


async def test_serve_tells_what_speculation_gains_users(tmp_path, plain):
    simulator = Simulator(Profile(traffic=Steady(users=4, accept_length=2.8), step_seconds=0.028))
    async with watching(simulator, tmp_path, baseline=plain) as watched:
        await asyncio.sleep(900)

        assert watched.now.measured["speedup"]["ratio"] == pytest.approx(2.8 / 1.4, rel=0.05)
        fleet = Fleet(list, watched.monitor.recorder.history.database)
        fleet.monitors = {"vllm": watched.monitor}
        assert re.search(r'speculation_speedup_ratio{server="vllm"} (1\.9|2\.0)', Exporter(fleet).page(""))


def test_from_python():
    with serving(simulator := Simulator(FAST)) as url:
        report = api.check(url, only=["accept-collapse"])
        report.assert_ok()
        simulator.set_faults(WeakDrafter(1.47))

        with pytest.raises(AssertionError, match="accept-collapse: The drafter fails"):
            api.check(url, baseline=report, only=["accept-collapse"]).assert_ok()
    with pytest.raises(api.SpecwatchError, match="cannot connect"):
        api.check(url)


def test_importing_it_loads_nothing_else():
    script = "import json, sys, specwatch; print(json.dumps([m for m in sys.modules if 'specwatch' in m]))"

    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == ["specwatch"]
