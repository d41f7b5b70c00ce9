"""`specwatch check URL`, over real sockets."""

import json
import threading
from dataclasses import replace

import pytest

from specwatch.simulator import Simulator, Steady, WeakDrafter
from tests.support import logs
from tests.support.bad_server import bad_server
from tests.support.command import check, specwatch
from tests.support.inspecting import BLOWN_GROUPS, FAST
from tests.support.processes import free_port
from tests.support.simulated import serving

KEY = "sk-very-secret-123"


@pytest.fixture(scope="module")
def healthy():
    with serving(Simulator(replace(FAST, traffic=Steady()))) as url:
        yield url


@pytest.fixture(scope="module")
def bad(healthy):
    with bad_server(healthy) as server:
        yield server


def assert_one_line(done, cause):
    assert (done.returncode, done.stdout) == (2, "")
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr


def test_a_healthy_server_at_a_glance(healthy):
    done = specwatch("check", healthy)

    assert done.returncode == 0
    for expected in (
        "Accept length",
        "position 3",
        "█",
        "Hit rate",
        "hits land on 16",
        "No regression found.",
    ):
        assert expected in done.stdout
    assert "Probed predictable text" in done.stderr


def test_the_json_has_its_documented_shape(healthy):
    found = check(healthy)

    assert found.report["schema"] == 1
    assert (
        found.report["server"] | {"url": healthy, "model": FAST.model, "version": "0.32.0"}
        == found.report["server"]
    )
    assert found.measured["scheduler_block_size"] is None
    assert found.measured["reported_block_size"] == found.measured["hit_alignment"] == 16
    assert set(found.cost) == {"requests", "computed_prompt_tokens", "output_tokens", "seconds"}
    assert len(found.checks) == 9
    assert all(
        each.keys() >= {"id", "state", "summary", "evidence", "remedy"} for each in found.checks.values()
    )


def test_two_faults_before_and_after(tmp_path):
    simulator = Simulator(replace(FAST, faults=(WeakDrafter(1.47),), groups=BLOWN_GROUPS))
    with serving(simulator) as url:
        only = ("--only", "accept-collapse,block-blowup")
        before = specwatch("check", url, *only, "--save", tmp_path / "before.json")
        simulator.restart(FAST)
        after = specwatch("check", url, *only, "--baseline", tmp_path / "before.json")

    assert before.returncode == 1
    assert "Regressed: accept-collapse, block-blowup." in before.stdout
    assert all(label in before.stdout for label in ("Found", "Cost", "Cause", "Remedy", "6,912"))
    assert after.returncode == 0
    assert "Fixed: accept-collapse, block-blowup; 6,904 tokens won per request" in after.stdout


@pytest.mark.parametrize("typed", ["{bare}", "{url}/", "{url}/v1", "{url}/metrics"])
def test_the_url_as_people_type_it(healthy, typed):
    found = check(typed.format(url=healthy, bare=healthy.removeprefix("http://")), "--no-probes")

    assert found.report["server"]["url"] == healthy


@pytest.mark.slow
def test_a_check_that_was_asked_for_and_skipped_is_not_a_pass(healthy):
    assert check(healthy, "--only", "block-blowup").status == 0
    assert check(healthy, "--only", "block-blowup,slowdown").status == 2
    assert "cache-miss" not in check(healthy, "--no-probes", "--skip", "cache-miss").checks


def test_wait_gates_a_deployment():
    simulator = Simulator(FAST)
    with serving(simulator) as url:
        simulator.stop()
        threading.Timer(1.5, simulator.restart).start()

        assert check(url, "--wait", 30, "--only", "accept-collapse").status == 0


def test_a_refused_connection():
    assert_one_line(specwatch("check", f"127.0.0.1:{free_port()}"), "connection refused")


def test_a_server_that_died_is_explained_by_its_log():
    found = check(
        f"127.0.0.1:{free_port()}", "--log", "-", stdin=logs.as_bytes(logs.crash("swa-page")).decode()
    )

    assert (found.status, found["crash"]["kind"]) == (1, "swa-page")


def test_keys(monkeypatch, tmp_path):
    (tmp_path / "key").write_text(f"\ufeff{KEY}\r\n")
    with serving(Simulator(replace(FAST, api_key=KEY))) as url:
        monkeypatch.setenv("VLLM_API_KEY", "a-wrong-one")
        assert_one_line(specwatch("check", url), "API key")
        assert check(url, "--key-file", tmp_path / "key", "--only", "accept-collapse").status == 0
        monkeypatch.setenv("VLLM_API_KEY", KEY)
        assert check(url, "--only", "accept-collapse").status == 0


def test_a_server_without_statistics():
    with serving(Simulator(replace(FAST, log_stats=False))) as url:
        assert_one_line(specwatch("check", url), "--disable-log-stats")


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ("html/on-all", "not a vLLM server"),
        ("says-404/on-all", "not a vLLM server"),
        ("redirects/on-all", "redirect"),
        ("endless/on-all", "over 32 MiB"),
        ("nan/on-metrics", "NaN"),
        ("cuts/on-completions", "cut short"),
        pytest.param("hangs/on-all", "timed out", marks=pytest.mark.slow),
        pytest.param("hangs/on-completions", "timed out", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_bad_server_gives_one_line(bad, habit, cause):
    assert_one_line(specwatch("check", f"{bad.url}/{habit}"), cause)
    assert not any("followed" in path for path, _ in bad.seen)


def test_a_failed_run_keeps_the_saved_baseline_and_still_prints_json(tmp_path):
    (tmp_path / "before.json").write_text("precious")

    done = specwatch("check", f"127.0.0.1:{free_port()}", "--save", tmp_path / "before.json", "--json")

    assert (tmp_path / "before.json").read_text() == "precious"
    assert {each["state"] for each in json.loads(done.stdout)["checks"]} == {"unknown", "skipped"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to check"),
        (["ftp://user:hunter22@localhost"], "URL is not usable"),
        (["localhost:port"], "URL is not usable"),
        (["--only", "speed"], "no check speed"),
        (["--log", "missing.log"], "No such file"),
        (["--log", "-", "--metrics", "-"], "standard input"),
        (["--log", "-", "--save", "no/such/folder.json"], "cannot write"),
    ],
)
def test_unusable_input(arguments, cause):
    done = specwatch("check", *arguments, stdin="")

    assert_one_line(done, cause)
    assert "hunter22" not in done.stderr
