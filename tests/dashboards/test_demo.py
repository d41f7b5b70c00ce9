"""The demo, Prometheus and Alertmanager together, through one turn of the demo's story."""

import json
import math
import re
import time
from string import Template

import pytest

from dashboards.boards.queries import rank
from tests.support.command import running
from tests.support.processes import free_port
from tests.support.programs import SHIPPED, monitoring

pytestmark = pytest.mark.programs

BOARDS = {path.stem: json.loads(path.read_text()) for path in (SHIPPED / "grafana/dashboards").iterdir()}
QUERIES = {
    f"{name}: {panel['title']}: {target['refId']}": target["expr"]
    for name, board in BOARDS.items()
    for panel in board["panels"]
    for target in panel.get("targets", [])
} | {
    f"{name}: {marks['name']}": marks["expr"]
    for name, board in BOARDS.items()
    for marks in board["annotations"].get("list", [])
}


class Recording:
    """What Prometheus and the webhook saw of the story."""

    def __init__(self, stack):
        self.stack, self._start = stack, time.time()
        self.alerts = {
            (name, status): stack.wait_for(name, status)
            for name in ("SpecwatchAcceptCollapse", "SpecwatchBlockBlowup")
            for status in ("firing", "resolved")
        }
        self._end = time.time()
        self.variables = {"__rate_interval": "4s"}
        for variable in BOARDS["specwatch-server"]["templating"]["list"][1:]:
            self.variables[variable["name"]] = self.choice(variable)

    def _filled(self, expr):
        return Template(expr).safe_substitute(self.variables)

    def choice(self, variable):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        (value,) = self.stack.api(f"label/{label}/values", **{"match[]": self._filled(series)})
        return value

    def values(self, expr):
        found = self.stack.api(
            "query_range", query=self._filled(expr), start=self._start, end=self._end, step=1
        )
        return [float(value) for series in found["result"] for _, value in series["values"]]


@pytest.fixture(scope="module")
def recording():
    port = free_port()
    with monitoring(port) as stack, running("demo", "--hold=12", port=port):
        yield Recording(stack)


def test_each_fault_reaches_the_webhook_with_its_figures(recording):
    collapse = recording.alerts["SpecwatchAcceptCollapse", "firing"]["annotations"]["description"]
    blowup = recording.alerts["SpecwatchBlockBlowup", "firing"]["annotations"]["description"]
    assert re.search(r"on predictable text is 1\.\d\d\. It drafts 12 tokens", collapse)
    assert "multiples of 13824 tokens. The attention block is 1536." in blowup


def test_nothing_else_is_sent(recording):
    sent = {alert["labels"]["alertname"] for alert in recording.stack.alerts("firing")}
    assert sent == {"SpecwatchAcceptCollapse", "SpecwatchBlockBlowup"}


def test_every_rule_evaluates(recording):
    rules = [rule for group in recording.stack.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert recording.values("model_probe:specwatch_probe_accept_length:median")


def test_every_series_that_a_rule_reads_is_exported(recording):
    rules = (SHIPPED / "prometheus/rules/specwatch.yml").read_text()
    exported = set(recording.stack.api("label/__name__/values"))
    assert set(re.findall(r"(?<![:\w])specwatch_\w+", rules)) - exported == set()


@pytest.mark.parametrize("expr", QUERIES.values(), ids=QUERIES)
def test_every_query_returns_data(recording, expr):
    values = recording.values(expr)
    assert values
    assert all(math.isfinite(value) and value >= 0 for value in values)


def test_the_fleet_dashboard_tells_the_story(recording):
    (job,) = BOARDS["specwatch-fleet"]["templating"]["list"][1:]
    assert recording.choice(job) == "specwatch"
    assert {rank("ok"), rank("regressed")} <= set(recording.values(QUERIES["specwatch-fleet: Servers: A"]))
    assert set(recording.values(QUERIES["specwatch-fleet: Regressed: A"])) == {0, 1}
    assert {1536, 13824} <= set(recording.values(QUERIES["specwatch-fleet: Servers: F"]))
