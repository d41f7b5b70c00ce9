"""`audit` against a real Prometheus with backfilled history."""

import json
import shutil
from datetime import UTC, datetime
from itertools import chain

import numpy as np
import pytest

from tests.audit import stories
from tests.audit.backfill import backfill, prometheus
from tests.audit.history import DAY, HOUR, History
from tests.support.command import specwatch
from tests.support.programs import output_of, program

pytestmark = pytest.mark.programs

ODD_NAME = "<b>$(x)\x1b[2J:8000"


def audit(url, *options):
    done = specwatch("audit", url, "--json", *options)
    assert done.stdout and "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_month_of_40_pods(tmp_path):
    history, due = stories.eventful_month(interval=1800)
    backfill(tmp_path, history.series())
    with prometheus(tmp_path) as url:
        status, report = audit(url, "--since", "30d")
    assert status == 1
    assert not stories.mistakes(history, due, report["servers"], within=2 * HOUR)


def _renamed(series, old, new):
    return ((name.replace(old, new), *rest) for name, *rest in series)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """One blow-up under each way of naming the series, a healthy job, and a pod with an odd name."""
    prefixes = {
        "colon": "vllm:",
        "underscore": "vllm_",
        "kserve": "kserve_vllm:",
        "old": "vllm:",
        "twice": "vllm:",
    }
    histories = {job: History(DAY, pods=5, job=job, prefix=prefix) for job, prefix in prefixes.items()}
    due = {job: stories.blow_up(history, DAY / 2) for job, history in histories.items()}
    histories |= {job: History(DAY, pods=5, job=job) for job in ("healthy", "odd")}
    histories["odd"].lives[0].instance, histories["odd"].lives[0].accept = ODD_NAME, stories.DEAD
    series = {job: history.series() for job, history in histories.items()}
    series["old"] = _renamed(series["old"], ":prefix_cache", ":gpu_prefix_cache")
    series["twice"] = [
        (name, labels | {"prometheus_replica": replica}, *rest)
        for name, labels, *rest in series["twice"]
        for replica in "ab"
    ]
    times = histories["old"].began + np.arange(0, DAY, 300)
    of_router = {"job": "old", "instance": "router:8000", "server": "http://old-0.example:8000"}
    series["router"] = [
        (f"vllm:gpu_prefix_cache_{name}_total", of_router, times, times) for name in ("hits", "queries")
    ]
    folder = tmp_path_factory.mktemp("prometheus")
    backfill(folder, chain(*series.values()))
    shutil.copytree(folder / "data", folder / "copy/data")
    with prometheus(folder) as url:
        yield url, histories, due, folder / "copy"


@pytest.mark.parametrize("job", ["colon", "underscore", "kserve", "old", "twice"])
def test_every_way_of_naming_the_series_is_read(jobs, job):
    url, histories, due, _ = jobs
    status, report = audit(url, "--since", "1d", "--match", f'job="{job}"')
    assert status == 1 and len(report["servers"]) == 5
    assert not stories.mistakes(histories[job], due[job], report["servers"])
    assert report["servers"][0]["measured"]["hit_alignment"] == 13_824


def test_a_healthy_job_and_the_time_before_a_fault_pass(jobs):
    url, histories, *_ = jobs
    assert audit(url, "--match", 'job="healthy"')[0] == 0
    until = datetime.fromtimestamp(histories["colon"].began + DAY / 2 - HOUR, UTC).isoformat()
    assert audit(url, "--match", 'job="colon"', "--until", until)[0] == 0


def test_a_pods_name_stays_text_in_the_terminal_the_command_and_the_page(jobs, tmp_path):
    done = specwatch("audit", jobs[0], "--match", 'job="odd"', "-o", tmp_path / "page.html")
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert "specwatch check 'http://<b>$(x)" in done.stdout
    page = (tmp_path / "page.html").read_text()
    assert "<b>$(x)" not in page and "&lt;b&gt;$(x)" in page and page.count("Median of all pods") >= 10


def test_a_limit_on_samples_a_private_ca_and_a_path_prefix(jobs):
    _, histories, due, folder = jobs
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    output_of(
        *(program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    )
    web = {"tls_server_config": {"cert_file": str(certificate), "key_file": str(key)}}
    (folder / "web.yml").write_text(json.dumps(web))
    flags = ["--query.max-samples=1500", f"--web.config.file={folder}/web.yml", "--web.route-prefix=/a/b"]
    with prometheus(folder, *flags, base="https://127.0.0.1:{}/a/b") as url:
        assert "certificate verify failed" in specwatch("audit", url).stderr
        _, report = audit(url, "--since", "1d", "--match", 'job="colon"', "--ca-file", certificate)
    assert not stories.mistakes(histories["colon"], due["colon"], report["servers"])
