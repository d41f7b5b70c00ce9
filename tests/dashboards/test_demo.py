"""The demo, Prometheus and Alertmanager together, through one turn of the demo's story."""

import json
import math
import re
import time
from string import Template

import pytest

from dashboards.boards.queries import rank
from specwatch.checks.registry import CHECK_IDS
from tests.dashboards.grafana import grafana_library
from tests.support.command import running
from tests.support.processes import free_port
from tests.support.programs import SHIPPED, monitoring

pytestmark = pytest.mark.programs

BOARDS = {path.stem: json.loads(path.read_text()) for path in (SHIPPED / "grafana/dashboards").iterdir()}
NOT_IN_THE_STORY = {"specwatch_probe_quarantined", "specwatch_discovery_success"}
# The speed-up needs a baseline without speculation.
QUERIES = {
    f"{name}: {panel['title']}: {target['refId']}": target["expr"]
    for name, board in BOARDS.items()
    for panel in board["panels"]
    for target in panel.get("targets", [])
    if "speculation_speedup" not in target["expr"]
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

    def answer(self, target, at):
        """As Grafana asks for it, at a moment of the story."""
        query = self._filled(target["expr"])
        if target.get("instant"):
            return self.stack.api("query", query=query, time=at)["result"]
        return self.stack.api("query_range", query=query, start=self._start, end=at, step=1)["result"]

    def last_moment_of(self, expr):
        (series,) = self.stack.api("query_range", query=expr, start=self._start, end=self._end, step=1)[
            "result"
        ]
        return series["values"][-1][0]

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
    assert re.match(
        r"simulated/hybrid-with-dflash, vLLM 0.32.0, on simulated .*, since 20.*: The drafter fails", collapse
    )
    assert "multiples of 13824 tokens, though the target's block is 1536." in blowup
    link = recording.alerts["SpecwatchBlockBlowup", "firing"]["annotations"]["runbook_url"]
    assert re.fullmatch(r"http://127.0.0.1:\d+/docs/checks/block-blowup.md", link)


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
    assert set(re.findall(r"(?<![:\w])specwatch_\w+", rules)) - exported == NOT_IN_THE_STORY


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


@pytest.fixture(scope="module")
def grafana(recording):
    with grafana_library(BOARDS, recording.answer) as library:
        yield library


def settled_with(recording, check):
    """The last moment at which that check had regressed, and every other was decided."""
    undecided = 'sum(specwatch_check_state{state="unknown"}) > 0'
    regressed = f'sum(specwatch_check_state{{check="{check}", state="regressed"}}) > 0'
    return recording.last_moment_of(f"({regressed}) unless ({undecided})")


def test_the_tiles_keep_their_places_and_have_their_verdicts_colours(recording, grafana):
    at = settled_with(recording, "block-blowup")
    tiles = grafana.show("specwatch-server", "Checks now", at)

    assert list(tiles) == sorted(CHECK_IDS)
    assert list(grafana.show("specwatch-server", "Checks now", at, order=reversed).items()) == list(
        tiles.items()
    )
    assert tiles["block-blowup"] == [["regressed", grafana.colour("red")]]
    assert tiles["accept-collapse"] == [["ok", grafana.colour("green")]]
    assert tiles["cache-miss"] == [["skipped", grafana.colour("#6e7079")]]
    timeline = grafana.show("specwatch-server", "Checks over time", at)["accept-collapse"]
    assert ["regressed", grafana.colour("red")] in timeline and timeline[-1] == [
        "ok",
        grafana.colour("green"),
    ]


@pytest.mark.parametrize("whose", ["users", "predictable text"])
def test_positions_are_in_order(recording, grafana, whose):
    at = settled_with(recording, "accept-collapse")
    lines = grafana.show("specwatch-server", f"Acceptance by position: {whose}", at)
    assert list(lines) == [str(position) for position in range(12)]
    assert lines["11"][-1][0] == "0%"


def test_the_fleet_s_table_and_counts_show_the_fault(recording, grafana):
    at = settled_with(recording, "block-blowup")
    row = {name: cell for name, (cell,) in grafana.show("specwatch-fleet", "Servers", at).items()}
    assert list(row)[:7] == ["job", "instance", "server", "model", "vllm_version", "Verdict", "k"]
    assert row["Verdict"] == ["regressed", grafana.colour("red")]
    assert [row[name][0] for name in ("k", "Hit alignment", "Lost per request")] == ["12", "13,824", "6,912"]
    assert re.fullmatch(r"\d\d%", row["Hit rate"][0])
    assert grafana.show("specwatch-fleet", "Findings", at)["check"][0][0] == "block-blowup"
    counts = {title: [*grafana.show("specwatch-fleet", title, at).values()] for title in ("Regressed", "Ok")}
    assert counts == {"Regressed": [[["1", grafana.colour("red")]]], "Ok": [[["0", grafana.colour("text")]]]}


def test_a_probe_shares_its_colour_with_its_baseline(recording, grafana):
    title = "Accept length of probes, against the baseline"
    lines = grafana.show("specwatch-server", title, settled_with(recording, "block-blowup"))
    assert lines["prose"][-1][1] == lines["prose baseline"][-1][1] != lines["code"][-1][1]


def test_a_panel_with_no_data_is_never_green_or_zero(grafana):
    stats = [
        (name, each["title"])
        for name, board in BOARDS.items()
        for each in board["panels"]
        if each["type"] == "stat"
    ]
    for board, title in stats:
        assert list(grafana.show(board, title, at=1).values()) == [
            [["not measured", grafana.colour("text")]]
        ], title
