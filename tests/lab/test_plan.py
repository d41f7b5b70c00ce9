"""`specwatch plan`, given a server's own launch line, against what that server logs and does."""

import json

import pytest

from specwatch_probes.log.reader import read_log
from tests.lab.scenarios import SCENARIOS
from tests.lab.server import lab_folder
from tests.support.command import check, specwatch

pytestmark = pytest.mark.lab


@pytest.mark.parametrize(
    "scenario",
    [
        "hybrid-lcm",
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in ("hybrid", "hybrid-matched", "lcm-fixed")
        ),
    ],
)
def test_it_predicts_the_logged_groups_and_the_measured_hits(lab, scenario):
    launch_line = (*SCENARIOS[scenario].arguments, "--vllm-version", "0.32", "--platform", "cpu")
    planned = json.loads(specwatch("plan", *launch_line, "--json", cwd=lab_folder()).stdout)

    server = lab.start(scenario)
    measured = check(server.url, "--only", "block-blowup").measured
    with server.log.open("rb") as log:
        logged = read_log(log)

    assert sorted(planned["group_block_sizes"]) == sorted(logged.group_block_sizes)
    assert planned["scheduler_block_size"] == logged.scheduler_block_size
    assert planned["attention_block_size"] == logged.attention_block_size
    assert planned["hit_alignment"] == measured["hit_alignment"]
