"""`specwatch report` on what `serve` saw of a real vLLM."""

import json
import time

import pytest

from tests.history.stories import Told, minute
from tests.support.command import running
from tests.support.processes import wait_until

pytestmark = pytest.mark.lab

# The story is about the drafter, and a CPU takes minutes over the other probes.
CONFIG = {
    "budgets": {"scrape_seconds": 1, "start_jitter_seconds": 0},
    "probes_off": ["fixed", "sampled", "batched", "warm", "long-context", "long-lived", "structured"],
}


@pytest.mark.fatal
@pytest.mark.scenario("dflash-misread")
@pytest.mark.exhaustive
def test_a_fault_an_outage_and_the_fix_are_told(lab, server, tmp_path):
    (tmp_path / "config.yaml").write_text(json.dumps(CONFIG))
    began = time.time()
    options = ("--config", tmp_path / "config.yaml", "--data-dir", tmp_path, "--log", server.log)

    def wait_for(state):
        def settled():
            states = sidecar.states()
            return states["accept-collapse"] == state and "unknown" not in states.values()

        wait_until(settled, seconds=300, explain=sidecar.states)

    with running("serve", server.url, *options) as sidecar:
        wait_for("regressed")
        stopped = time.time()
        lab.start("dflash", port=server.port)
        wait_for("ok")
    told = Told(tmp_path, time.time(), since=began)
    print(told.markdown)

    ((found, check, _, outcome),) = told.table("Findings")
    assert check == "accept-collapse: regressed" and minute(began) <= found <= minute(stopped)
    assert outcome.startswith("Cleared at") and "after the restart" in outcome
    ((_, before, after, restart),) = told.steps("Accept length, predictable text")
    assert float(before) < 2 < 3.5 < float(after) and "just before" in restart
    (_, outage), (_, start) = told.table("Restarts and outages")
    assert outage.startswith("vLLM was down for") and start.startswith("Restart")
    assert [row["state"] for row in told.csv if row["name"] == "outage"] == ["down"]
    assert "vLLM 0.32.0" in told.section(check) and "dflash, k = 4" in told.section(check)
    assert [each for each in ("127.0.0.1", str(server.port), "models/") if each in told.markdown] == []
