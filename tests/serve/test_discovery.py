"""`serve --discover`: pods that come and go."""

import json
import socket
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from specwatch.history.database import Database
from specwatch.history.server_history import stored_servers
from specwatch.model.settings import Budgets
from specwatch.serve.deployment import DEPARTED_KEPT
from specwatch.serve.discovery import DnsName
from specwatch.serve.exporter import Exporter
from specwatch.simulator import AcceptLoss, DiesOnPrompt, Profile, Simulator, Steady, WeakDrafter
from tests.audit.backfill import prometheus
from tests.serve.cluster import cluster_of
from tests.support.command import running, specwatch
from tests.support.inspecting import FAST
from tests.support.processes import free_port, wait_until
from tests.support.simulated import serving

HEALTHY = Profile(traffic=Steady(), accept_wobble=0.02, greedy_varies=True)
WORSE = replace(HEALTHY, faults=(AcceptLoss(0.15),))
SELDOM = Budgets(scrape_seconds=15)


async def test_the_first_pod_of_a_bad_rollout_is_held_against_pods_that_have_gone(tmp_path):
    async with cluster_of(Database(tmp_path), budgets=SELDOM) as cluster:
        cluster.add(HEALTHY, 3)
        await cluster.wait(600)
        assert set(cluster.states("accept-regression").values()) == {"ok"}
        assert sum(len(each.requests) > 120 for each in cluster.pods.values()) == 1

    async with cluster_of(Database(tmp_path), budgets=SELDOM) as cluster:
        (bad,) = cluster.add(WORSE)
        await cluster.wait(360)

        assert cluster.regressed == {(bad, "accept-regression")}


async def test_a_weak_pod_that_set_the_baseline_is_found_by_its_peers(tmp_path):
    async with cluster_of(Database(tmp_path), budgets=SELDOM) as cluster:
        (weak,) = cluster.add(replace(HEALTHY, faults=(AcceptLoss(0.2),)))
        await cluster.wait(600)
        cluster.add(HEALTHY, 4)
        await cluster.wait(1500)

        assert cluster.regressed == {(weak, "accept-regression")}


async def test_a_pod_gets_no_probe_before_a_user_and_pods_take_turns(tmp_path):
    async with cluster_of(Database(tmp_path), budgets=SELDOM, probes_off=frozenset({"fixed"})) as cluster:
        cluster.add(replace(HEALTHY, traffic=None), 4)
        await cluster.wait(120)
        assert not any(each.requests for each in cluster.pods.values())
        assert set(cluster.states("accept-collapse").values()) == {"unknown"}

        for each in cluster.pods.values():
            each.set_traffic(Steady())
        await cluster.wait(90)

        assert set(cluster.states("accept-collapse").values()) == {"ok"}
    spans = [
        (sent.sent_at, sent.ended_at, url) for url, each in cluster.pods.items() for sent in each.requests
    ]
    assert not any(a[2] != b[2] and a[0] <= b[0] < a[1] for a in spans for b in spans)


async def test_a_probe_that_kills_one_pod_is_not_sent_to_the_next(tmp_path):
    fragile = replace(HEALTHY, faults=(DiesOnPrompt(past_context=8000),))
    async with cluster_of(Database(tmp_path), budgets=SELDOM, probes_off=frozenset({"fixed"})) as cluster:
        cluster.add(fragile, 15)
        pods = list(cluster.pods.values())
        for _ in range(12):
            await cluster.wait(15)
            for url in [url for url, each in cluster.pods.items() if not each.running]:
                del cluster.pods[url]
                pods.append(cluster.pods[cluster.add(fragile)[0]])

        assert sum(each.crashes for each in pods) == 1
        assert (
            'specwatch_probe_quarantined{server="http://pod-15.invalid",kind="long-context"} 1'
            in Exporter(cluster.fleet).page("")
        )


async def test_departed_pods_leave_the_metrics_and_all_but_the_latest_the_history(tmp_path):
    async with cluster_of(Database(tmp_path), budgets=SELDOM, probes=False) as cluster:
        exporter = Exporter(cluster.fleet)
        for _ in range(5):
            cluster.pods.clear()
            present = cluster.add(HEALTHY, 20)
            await cluster.wait(30)
            families = text_string_to_metric_families(exporter.page("http://here"))

            assert {each.labels.get("server") for family in families for each in family.samples} == {
                None,
                *present,
            }
    assert len(stored_servers(Database(tmp_path))) == 20 + DEPARTED_KEPT + 1


def test_a_name_gives_each_of_its_addresses(monkeypatch):
    records = [(socket.AF_INET, 0, 0, "", (f"127.0.0.{last}", 8000)) for last in (2, 3, 2)]
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_, **__: [*records, (socket.AF_INET6, 0, 0, "", ("::1", 8000))]
    )

    assert [each.url for each in DnsName("pods", 8000).look_up()] == [
        "http://127.0.0.2:8000",
        "http://127.0.0.3:8000",
    ]


def quick(folder):
    config = {"budgets": {"scrape_seconds": 0.2, "start_jitter_seconds": 0}, "probes_off": ["fixed"]}
    (folder / "config.yaml").write_text(json.dumps(config))
    return "--config", folder / "config.yaml"


def test_a_dead_pod_behind_a_name_reaches_the_metrics_with_a_runbook_that_opens(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sk-for-the-pods")
    dead = replace(FAST, traffic=Steady(), faults=(WeakDrafter(1.47),), api_key="sk-for-the-pods")
    with (
        serving(Simulator(dead)) as url,
        running(
            "serve", "--discover", f"dns:localhost:{url.rpartition(':')[2]}", *quick(tmp_path)
        ) as sidecar,
    ):
        wait_until(lambda: sidecar.trouble(server=url) == {"accept-collapse": "regressed"})

        (finding,), (page,) = (
            sidecar.samples("specwatch_finding_info"),
            sidecar.samples("specwatch_page_info"),
        )
        assert finding.labels["summary"].startswith("The drafter fails")
        assert "<h2" in sidecar.http.get(f"{page.labels['url']}/docs/checks/accept-collapse.md").text
        assert sidecar.http.get("/docs/..%2fREADME.md").status_code == 404


@pytest.mark.programs
def test_it_follows_the_targets_of_a_real_prometheus_and_keeps_them_when_that_stops(tmp_path):
    busy = replace(FAST, traffic=Steady())
    with serving(Simulator(busy)) as one, serving(Simulator(busy)) as other:
        targets = {"vllm": [one, other], "unrelated": [f"http://127.0.0.1:{free_port()}"]}
        jobs = [
            {"job_name": job, "static_configs": [{"targets": [url.removeprefix("http://") for url in urls]}]}
            for job, urls in targets.items()
        ]
        source = prometheus(tmp_path, scrape_configs=jobs)
        url = source.__enter__()
        with running("serve", "--discover", f"prometheus:{url}", *quick(tmp_path)) as sidecar:
            try:
                wait_until(lambda: sidecar.value("specwatch_up") == 2)
                assert "is a Prometheus: use `specwatch audit`" in specwatch("check", url).stderr
            finally:
                source.__exit__(None, None, None)
            wait_until(lambda: sidecar.value("specwatch_discovery_success") == 0)

            assert {each.labels["server"] for each in sidecar.samples("specwatch_up")} == {one, other}
            assert "look-up of pods failed" in sidecar.http.get("/").text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--discover pods:8000", "dns:NAME:PORT or prometheus:URL"),
        ("localhost:1 --discover dns:localhost:1", "give no URL"),
        ("--discover dns:localhost:1 --log vllm.log", "belong to one server"),
        ("--discover dns:localhost:1 --match job=vllm", "--match belongs"),
    ],
)
def test_bad_input_gets_one_line(words, cause):
    done = specwatch("serve", *words.split(), "--port", 0)

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr
