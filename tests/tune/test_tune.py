"""`specwatch tune`: its picks against a full sweep, and the command with the processes that it starts."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from specwatch.model.report_file import load_report, save_report
from specwatch.model.result import Result
from specwatch.tune.advice import SCHEDULE
from tests.support import logs
from tests.support.command import COMMAND, specwatch
from tests.support.processes import wait_until
from tests.tune.machines import Machine, random_machine
from tests.tune.on_machines import errors, profiled, sweep, tuned

DRAFTER = ("--speculative-config", '{"method": "eagle3", "model": "head", "num_speculative_tokens": 3}')
SMALL = ("--concurrency", "1,2", "--output-tokens", 32, "--load-seconds", 1, "--max-k", 4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_its_picks_are_near_the_best_of_a_full_sweep(seed):
    machine = random_machine(seed)

    lost, off = errors(tuned(machine, seed=seed), sweep(machine))

    assert lost <= 0.03
    assert off <= 0.1


def test_a_k_for_each_load_and_where_speculation_starts_to_lose():
    tuning = tuned(Machine(knee=12, draft_share=0.1))

    ks = [best.k for best in tuning.best]
    assert ks[0] >= 3 and ks[-1] == 0
    assert 1 < tuning.loses_from <= 32
    assert tuning.speculative_config[SCHEDULE][-1][2] == 0


@pytest.mark.parametrize("changes", [{"version": "0.21.0"}, {"ignores_schedule": True}])
def test_a_server_that_takes_one_k_gets_one(changes):
    assert SCHEDULE not in (tuned(Machine(knee=48, **changes)).speculative_config or {})


def test_a_launch_that_contradicts_the_prediction_brings_more():
    machine = Machine(knee=400, cliff=(6, 1.8))

    tuning = tuned(machine)

    assert tuning.launches > 3
    assert tuning.best[0].k in (4, 5)
    assert not tuned(machine, most_launches=3).settled


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    for k in (0, 8):
        save_report(profiled(Machine(), k), folder / f"k{k}.json")
    save_report(replace(profiled(Machine(), 8), profile=None), folder / "bare.json")
    return folder


def test_two_saved_profiles_need_no_launch(saved, tmp_path):
    done = specwatch("tune", saved / "k0.json", saved / "k8.json", "--json", "-o", tmp_path / "curves.html")
    shown = specwatch("tune", saved / "k8.json", saved / "k0.json").stdout

    found = json.loads(done.stdout)
    assert done.returncode == 0
    assert [each["concurrency"] for each in found["best"]] == [1, 16]
    assert found["best"][0]["k"] >= 3 and found["best"][0]["speedup"] > 1.5
    assert "--speculative-config '{" in shown and "~" in shown
    assert "<svg" in (tmp_path / "curves.html").read_text()


def test_a_profile_of_a_broken_server_gives_no_answer(saved, tmp_path):
    dead = Result("regressed", "The drafter fails.", id="accept-collapse")
    save_report(replace(load_report(saved / "k8.json"), checks=[dead]), tmp_path / "dead.json")

    done = specwatch("tune", saved / "k0.json", tmp_path / "dead.json")

    assert done.returncode == 2
    assert "has a finding of accept-collapse" in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["k0.json", "bare.json"], "no speed profile"),
        (["k8.json", "k0.json", "-o", "k0.json"], "also an input"),
        (["k8.json"], "one report of a server without speculation"),
        (["--", "vllm", "serve", "model"], "no drafter"),
        (["vllm", "serve", "model"], "put -- before"),
        (["--", "docker", "run", "vllm/vllm-openai", *DRAFTER], "cannot stop what docker starts"),
        (["--", "no-such-program", "serve", *DRAFTER], "cannot run no-such-program"),
        (["--concurrency", "0", "--", "vllm", "serve", *DRAFTER], "numbers of streams"),
    ],
)
def test_bad_input_gets_one_line(saved, words, cause):
    done = specwatch("tune", *words, cwd=saved)

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr


class Line:
    def __init__(self, folder, *more):
        self._notes = folder / "launches"
        program = (sys.executable, Path(__file__).with_name("fake_vllm.py"))
        self.words = [
            f"LAUNCHES={self._notes}",
            *program,
            "serve",
            "a model; $(x)",
            "--port=80",
            *DRAFTER,
            *more,
        ]

    def launches(self):
        return list(map(json.loads, self._notes.read_text().splitlines())) if self._notes.exists() else []

    def left_running(self):
        states = (Path(f"/proc/{number}/stat") for each in self.launches() for number in each["processes"])
        return [each for each in states if each.exists() and ") Z " not in each.read_text()]


@pytest.mark.slow
def test_it_changes_only_the_drafter_and_the_address_and_leaves_no_process(tmp_path):
    line = Line(tmp_path, "--api-key", "sk-secret-key")

    done = specwatch("tune", *SMALL, "--json", "--", *line.words)

    config = json.loads(done.stdout)["speculative_config"]
    assert (config["method"], config["model"]) == ("eagle3", "head")
    plain = line.launches()[1]["words"]
    assert plain[:-1] == [
        "serve",
        "a model; $(x)",
        "--api-key",
        "sk-secret-key",
        "--host",
        "127.0.0.1",
        "--port",
    ]
    assert "sk-secret-key" not in done.stdout + done.stderr
    assert line.left_running() == []


@pytest.mark.slow
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process(tmp_path, sign):
    line = Line(tmp_path)
    with subprocess.Popen(
        [*COMMAND, "tune", "--", *map(str, line.words)],
        preexec_fn=lambda: signal.signal(sign, signal.SIG_DFL),
    ) as tune:
        wait_until(line.launches)
        tune.send_signal(sign)

    assert tune.returncode == 128 + sign
    assert line.left_running() == []


@pytest.mark.slow
def test_a_failed_launch_is_explained_from_its_log(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    line = Line(tmp_path, "--ends-with", logs.as_bytes(logs.crash("page-unify")).decode())

    done = specwatch("tune", "--", *line.words)

    assert done.returncode == 1
    assert "vLLM crashed (page-unify)" in done.stdout
    assert line.left_running() == []
