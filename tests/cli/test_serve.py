"""`specwatch serve` as a process of its own."""

import json
import signal
import ssl
import subprocess
from dataclasses import replace

import pytest

from specwatch.simulator import Simulator, SlowSteps, Steady, WeakDrafter
from tests.support import logs
from tests.support.bad_server import bad_server
from tests.support.command import running, specwatch
from tests.support.inspecting import BLOWN_GROUPS, FAST
from tests.support.processes import free_port, wait_until
from tests.support.simulated import serving

QUICK = {"budgets": {"scrape_seconds": 0.2, "start_jitter_seconds": 0}, "probes_off": ["fixed"]}


def write_config(folder, **keys):
    (folder / "config.yaml").write_text(json.dumps(QUICK | keys))
    return folder / "config.yaml"


@pytest.mark.slow
def test_verdicts_and_figures_reach_prometheus_through_restarts(tmp_path):
    simulator = Simulator(replace(FAST, traffic=Steady()))
    with serving(simulator) as url:
        simulator.stop()
        with running("serve", url, "--config", write_config(tmp_path)) as sidecar:
            assert sidecar.value("specwatch_up", server=url) == 0
            assert sidecar.value("specwatch_hit_alignment_tokens") is None
            assert "ok" not in sidecar.states().values()

            simulator.restart(replace(simulator.profile, faults=(WeakDrafter(1.47),)))
            wait_until(lambda: sidecar.trouble() == {"accept-collapse": "regressed"})
            assert sidecar.value("specwatch_probe_accept_length", probe="predictable") < 2
            assert sidecar.value("specwatch_finding_severity", check="accept-collapse") > 2
            assert sidecar.value("specwatch_user_drafts_total") > 0

            simulator.restart(replace(FAST, groups=BLOWN_GROUPS))
            wait_until(lambda: sidecar.trouble() == {"block-blowup": "regressed"})
            assert sidecar.value("specwatch_hit_alignment_tokens") == 13824
            assert sidecar.value("specwatch_server_restarts_total") == 1
            assert sidecar.http.get("/api/status").json()["servers"][0]["state"] == "regressed"


def test_sighup_reloads_and_a_bad_file_leaves_the_old_config_running(tmp_path):
    with serving(Simulator(replace(FAST, faults=(WeakDrafter(1.47),)))) as url:
        one = [{"url": url, "name": "one"}]
        with running("serve", "--config", write_config(tmp_path, servers=one)) as sidecar:
            wait_until(lambda: sidecar.trouble() == {"accept-collapse": "regressed"})
            probes = sidecar.value("specwatch_probe_runs_total")

            write_config(tmp_path, servers=one, wavers=[])
            sidecar.process.send_signal(signal.SIGHUP)
            wait_until(lambda: sidecar.value("specwatch_config_reload_success") == 0)
            assert "unknown key wavers" in sidecar.http.get("/api/status").json()["reload_problem"]

            waiver = {"check": "accept-collapse", "reason": "Known", "until": "2999-01-01", "severity": 4}
            two = [*one, {"url": f"127.0.0.1:{free_port()}", "name": "two"}]
            write_config(tmp_path, servers=two, waivers=[waiver])
            sidecar.process.send_signal(signal.SIGHUP)
            wait_until(lambda: sidecar.value("specwatch_check_waived", server="one") == 1)
            assert sidecar.value("specwatch_up", server="two") == 0
            assert sidecar.value("specwatch_probe_runs_total", server="one") == probes
            assert specwatch("check", url, "--config", tmp_path / "config.yaml").returncode == 0

            write_config(tmp_path, servers=two[1:])
            sidecar.process.send_signal(signal.SIGHUP)
            wait_until(lambda: sidecar.value("specwatch_up", server="one") is None)


def test_a_log_is_followed_through_rotation(tmp_path):
    log = tmp_path / "vllm.log"
    log.write_bytes(logs.as_bytes(logs.start()))
    with running(
        "serve", f"127.0.0.1:{free_port()}", "--log", log, "--config", write_config(tmp_path)
    ) as sidecar:
        wait_until(lambda: sidecar.states()["crash"] == "ok")
        log.rename(tmp_path / "vllm.log.1")
        log.write_bytes(logs.as_bytes(logs.crash("page-unify")))

        wait_until(lambda: sidecar.value("specwatch_finding_severity", check="crash", cause="page-unify"))


def test_sigterm_ends_it_and_cancels_its_probe(tmp_path):
    simulator = Simulator(replace(FAST, faults=(SlowSteps(10_000),)))
    with serving(simulator) as url, running("serve", url, "--config", write_config(tmp_path)) as sidecar:
        wait_until(lambda: simulator.requests)
        sidecar.process.terminate()

        assert sidecar.process.wait(timeout=10) == 0
        wait_until(lambda: simulator.requests[-1].finish_reason == "abort")
    assert "no probe is quarantined" in specwatch("quarantine").stdout


def test_nobody_who_reaches_the_port_can_start_a_probe_or_aim_it(tmp_path):
    simulator = Simulator(FAST)
    with (
        serving(simulator) as url,
        bad_server(url) as other,
        running("serve", url, "--config", write_config(tmp_path)) as sidecar,
    ):
        wait_until(lambda: not sidecar.trouble())
        sent = len(simulator.requests)
        aim = dict.fromkeys(("target", "url", "server"), f"{other.url}/html/on-all")
        for path in ("/", "/metrics", "/api/status", "/api/baseline", "/-/ready", "/-/reload", "/probe"):
            assert sidecar.http.get(path, params=aim).status_code in (200, 404)
            for method in ("POST", "PUT", "DELETE"):
                assert sidecar.http.request(method, path, json=aim).status_code in (404, 405)

        assert (len(simulator.requests), other.seen) == (sent, [])


@pytest.mark.slow
def test_no_secret_reaches_any_output(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hush-environment")
    (tmp_path / "key").write_text("hush-file")
    arguments = "'api_key': ['hush-log'], 'hf_token': 'hush-token'"
    crash = logs.engine_failure(logs.traceback("ValueError: bad key hush-log", logs.STEP))
    (tmp_path / "vllm.log").write_bytes(logs.as_bytes([*logs.start(arguments=arguments), *crash]))
    with serving(Simulator(FAST)) as upstream, bad_server(upstream) as bad:
        echo = f"{bad.url}/echoes/on-completions"
        servers = [
            {"url": f"{bad.url}/echoes/on-all", "log": "vllm.log"},
            {"url": echo, "name": "file", "key_file": "key"},
            {"url": echo, "name": "header", "headers": {"X-Token": "Token hush-header"}},
            {"url": echo.replace("//", "//me:hush-password@"), "name": "login"},
            {"url": f"{echo}?key=hush-query", "name": "query"},
        ]
        config, data = write_config(tmp_path, servers=servers), tmp_path / "data"
        with running(
            "serve", "--config", config, "--data-dir", data, stderr=subprocess.PIPE, text=True
        ) as sidecar:
            wait_until(lambda: sidecar.value("specwatch_probe_failures_total") >= 4)
            outputs = [sidecar.http.get(path).text for path in ("/", "/metrics", "/api/status")]
            outputs += [sidecar.http.get("/", params={"server": each.get("name")}).text for each in servers]
            sidecar.process.terminate()
            outputs.append(sidecar.process.stderr.read())
        once = specwatch(
            "check", servers[3]["url"], "--log", tmp_path / "vllm.log", "-v", "--save", data / "saved"
        )
        basic = next(header for _, header in bad.seen if header.startswith("Basic")).split()[1]

    outputs += [once.stdout, once.stderr, *(file.read_text(errors="replace") for file in data.iterdir())]
    everything = "\n".join(outputs)
    assert "Bearer ***" in everything and "bad key" in everything
    assert "hush" not in everything and basic not in everything
    assert "\x1b[2J" not in everything


def test_a_private_ca(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(Simulator(FAST)) as upstream, bad_server(upstream, tls) as secure:
        arguments = ("check", f"{secure.url}/html/on-nowhere", "--only", "block-blowup")

        assert "certificate verify failed" in specwatch(*arguments).stderr
        assert specwatch(*arguments, "--config", write_config(tmp_path, ca_file="ca.pem")).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"), [([], "nothing to watch"), (["localhost", "--log", "-"], "standard input")]
)
def test_it_refuses_to_start_with_nothing_usable(arguments, cause):
    done = specwatch("serve", *arguments, "--port", 0, timeout=30)

    assert done.returncode == 2
    assert cause in done.stderr


HABITS = {
    "hangs/on-all": "timed out",
    "hangs/on-completions": "timed out",
    "drips/on-metrics": "timed out",
    "endless/on-metrics": "over 32 MiB",
    "endless/on-completions": "over 16 MiB",
    "cuts/on-completions": "cut short",
    "errs/on-completions": "out of luck",
    "says-401/on-models": "API key",
    "says-401/on-completions": "API key",
    "says-429/on-completions": "HTTP 429",
    "says-503/on-completions": "HTTP 503",
    "says-503/on-metrics": "HTTP 503",
    "redirects/on-all": "redirect",
    "html/on-all": "not a vLLM server",
    "html/on-completions": "not a vLLM completion stream",
    "nan/on-metrics": "NaN",
    "replicas/on-metrics": "several replicas",
}


@pytest.mark.slow
@pytest.mark.exhaustive
def test_each_bad_server_is_unknown_with_its_cause_delays_no_other_and_recovers(tmp_path):
    with serving(Simulator(FAST)) as upstream, bad_server(upstream) as bad:
        servers = [{"url": f"{bad.url}/{habit}", "name": habit} for habit in HABITS]
        budgets = QUICK["budgets"] | {"scrape_seconds": 1, "total_share": 0.1}
        config = write_config(
            tmp_path, servers=[*servers, {"url": upstream, "name": "good"}], budgets=budgets
        )
        with running("serve", "--config", config) as sidecar:

            def collapse_verdicts():
                status = sidecar.http.get("/api/status").json()["servers"]
                assert {each["state"] for each in status}.isdisjoint({"regressed", "suspected"})
                return {each["name"]: each["report"]["checks"][0] for each in status}

            wait_until(lambda: collapse_verdicts()["good"]["state"] == "ok")
            assert "timed out" not in collapse_verdicts()["hangs/on-completions"]["summary"]
            for habit, cause in HABITS.items():
                wait_until(lambda habit=habit, cause=cause: cause in collapse_verdicts()[habit]["summary"])
                assert collapse_verdicts()[habit]["state"] == "unknown"

            bad.mended.set()
            wait_until(
                lambda: all(each["state"] == "ok" for each in collapse_verdicts().values()), seconds=200
            )
