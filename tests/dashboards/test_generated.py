import json
import re

import pytest

from dashboards.files import render
from tests.support.programs import ROOT, SHIPPED, read_yaml

FILES = render()
BOARDS = {path.stem: json.loads(text) for path, text in FILES.items() if path.suffix == ".json"}
ALERTS = [
    rule
    for path in sorted((SHIPPED / "prometheus/rules").iterdir())
    for group in read_yaml(path)["groups"]
    for rule in group["rules"]
    if "alert" in rule
]


def test_the_committed_files_are_current():
    stale = [path.name for path, text in FILES.items() if path.read_text() != text]
    assert stale == [], "run: python -m dashboards"


def test_only_corruption_and_crashes_are_critical():
    critical = {rule["alert"] for rule in ALERTS if rule["labels"]["severity"] == "critical"}
    assert critical == {"SpecwatchOutputCorruption", "SpecwatchCrash"}


def test_every_alert_is_documented_and_has_its_runbook():
    manual = (ROOT / "docs/alerts.md").read_text()
    anchors = {heading.lower() for heading in re.findall(r"^#+ (\w+)$", manual, re.MULTILINE)}
    for rule in ALERTS:
        assert rule["alert"] in manual
        url = "docs" + rule["annotations"]["runbook_url"].rpartition("{{ end }}")[2].replace(
            "{{ $labels.check }}", "crash"
        )
        page, _, anchor = url.partition("#")
        assert anchor in anchors if anchor else (ROOT / page).is_file(), url


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_panels_fill_the_grid_without_overlap(board):
    places = [panel["gridPos"] for panel in board["panels"]]
    cells = [
        (place["y"] + y, place["x"] + x)
        for place in places
        for y in range(place["h"])
        for x in range(place["w"])
    ]
    assert sorted(cells) == [(y, x) for y in range(max(cells)[0] + 1) for x in range(24)]


def test_grafana_knows_the_scrape_interval():
    (source,) = read_yaml(SHIPPED / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    scraping = read_yaml(SHIPPED / "prometheus/prometheus.yml")["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
