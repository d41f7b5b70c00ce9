"""`audit` on what a real Prometheus scraped from real vLLMs, and a connector that offloads."""

import json
import time

import pytest

from tests.audit.backfill import prometheus
from tests.lab.users import busy
from tests.support.command import check, specwatch
from tests.support.processes import free_port, wait_until

pytestmark = [pytest.mark.lab, pytest.mark.exhaustive]


def test_audit_finds_the_misread_drafter_beside_its_twin(lab, tmp_path):
    """The lab runs one server at a time, so the two pods follow each other."""
    ports = {name: free_port() for name in ("dflash", "dflash-misread")}
    job = {
        "job_name": "vllm",
        "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports.values()]}],
    }
    with prometheus(tmp_path, scrape_configs=[job]) as url:
        for name, port in ports.items():
            with busy(
                lab.start(name, port=port).url, max_tokens=60, temperature=0, text="1, 2, 3, 4, 5, 6, 7,"
            ) as users:
                wait_until(lambda: users.steps > 600, seconds=200)
            time.sleep(2)
        done = specwatch("audit", url, "--since", "10m", "--json")

    states = {each["name"]: each["checks"][0]["state"] for each in json.loads(done.stdout)["servers"]}
    assert done.returncode == 1
    assert states.pop(f"127.0.0.1:{ports['dflash-misread']}") == "regressed"
    assert set(states.values()) <= {"ok", "unknown"}


def test_a_server_whose_connector_offloads_is_probed(lab, tmp_path):
    extra = {"shared_storage_path": str(tmp_path)}
    transfer = {"kv_connector": "ExampleConnector", "kv_role": "kv_both", "kv_connector_extra_config": extra}
    server = lab.start("plain", f"--kv-transfer-config={json.dumps(transfer)}")

    found = check(server.url, "--only", "block-blowup,cache-miss", "--log", server.log, "--verbose")

    assert (found.status, found.measured["hit_alignment"]) == (0, 128), found
    assert server.is_healthy()
