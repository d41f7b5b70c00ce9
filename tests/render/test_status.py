import html
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import date

import pytest

from specwatch.model.settings import Waiver
from specwatch.serve.app import create_app
from tests.render.watched import DEAD_DRAFTER, HEALTHY, fleet_in, get, together, watch
from tests.support.histories import write_history


def words(markup):
    return " ".join(
        html.unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", markup, flags=re.S)).split()
    )


def headline(page):
    return re.search(r'class="verdict (\w+)">\s*<h1>(.*?)</h1>', page).groups()


def test_a_finding_comes_with_everything_that_is_known_about_it(broken):
    page, monitor = get(broken).text, broken.monitors["broken"]
    verdict, transcript = monitor.report.checks[0], monitor.recorder.transcript("accept-collapse")
    assert headline(page) == ("regressed", "Regressed: accept-collapse")
    assert transcript
    for text in (verdict.summary, verdict.cost, verdict.cause, verdict.remedy, *transcript):
        assert words(html.escape(text)) in words(page)
    assert f"score {verdict.evidence['score']}" in words(page)


def test_figures_stand_beside_the_baseline_which_is_called_self_made(broken):
    page, monitor = get(broken).text, broken.monitors["broken"]
    now, before = (
        report.measured.probe_accept_length["predictable"]
        for report in (monitor.report, monitor.baselines.in_use.report)
    )
    assert f"Probe accept length {now:.2f} self-made baseline {before:.2f}" in words(page)
    assert "Hit alignment, tokens 16 reported block 16 Tokens lost per request 24" in words(page)
    assert page.count('class="plot"') == 7
    assert page.count('<line class="restart"') == 6


def test_every_other_check_has_its_state_and_reason(healthy):
    page = get(healthy).text
    assert headline(page) == ("ok", "No regression found")
    for each in healthy.monitors["healthy"].report.checks:
        assert f"{each.state} {each.id} {each.summary}" in words(page)


def test_a_server_that_went_away_keeps_its_charts_and_loses_its_figures(tmp_path):
    page = get(watch(fleet_in(tmp_path), "gone", HEALTHY, seconds_each=10, stopped=True)).text
    assert headline(page)[0] == "unknown"
    assert "cannot connect" in words(page)
    assert words(page).count("not measured") == 5
    assert 'class="plot"' in page and "badge ok" not in page


def test_a_waived_finding_stays_in_sight_and_is_not_green(tmp_path):
    waiver = Waiver("accept-collapse", "a patch is on its way", date(2999, 1, 1), severity=99)
    page = get(watch(fleet_in(tmp_path), "waived", DEAD_DRAFTER, seconds_each=20, waivers=(waiver,))).text
    assert headline(page) == ("waived", "Nothing found but what is waived")
    assert "The drafter fails" in page and "Waived a patch is on its way (until 2999-01-01)" in words(page)


def test_only_the_demo_says_simulated(empty):
    assert "<b>Simulated." in get(empty, simulated=True).text
    assert "<b>Simulated." not in get(empty).text


def test_several_servers_have_an_overview_with_the_worst_first(tmp_path, healthy, broken, empty):
    fleet = together(tmp_path, healthy, broken, empty)
    page = get(fleet).text
    assert headline(page) == ("regressed", "1 of 3 servers regressed")
    links = re.findall(r'href="(\?server=\w+)"', page)
    assert [headline(get(fleet, f"/{link}").text)[0] for link in links] == ["regressed", "unknown", "ok"]


@pytest.mark.parametrize("query", ["server=<b>other", "period=1y"])
def test_an_unknown_server_or_period_is_not_found_and_not_echoed(empty, query):
    answer = get(empty, f"/?{query}")
    assert (answer.status_code, headline(answer.text)[0]) == (404, "unknown")
    assert 'href="?"' in answer.text and "specwatch report" in answer.text
    assert query.partition("=")[2] not in html.unescape(answer.text)


def test_a_fleet_with_no_server_says_so(tmp_path):
    assert headline(get(fleet_in(tmp_path)).text) == ("unknown", "No server is being watched")


def test_every_route_only_reads(empty):
    assert {method for route in create_app(empty).routes for method in route.methods} == {"GET"}


@pytest.mark.parametrize("damage", ["garbage", "newer"])
def test_the_verdict_survives_a_history_that_cannot_be_used(tmp_path, damage):
    fleet = fleet_in(tmp_path)
    if damage == "garbage":
        fleet.database.path.write_bytes(b"no database" * 100)
    else:
        with closing(sqlite3.connect(fleet.database.path)) as connection:
            connection.execute("PRAGMA user_version = 99")
    fleet.reload_problem = "unknown key: budgest"
    page = get(watch(fleet, "broken", DEAD_DRAFTER, seconds_each=15)).text
    assert headline(page)[0] == "regressed"
    for problem in ("History is not being saved", "The charts have no history", "unknown key: budgest"):
        assert problem in page


def test_the_period_chooses_how_much_history_is_drawn(tmp_path):
    write_history(tmp_path, 1.5, server="old")
    fleet = watch(fleet_in(tmp_path), "old", HEALTHY, seconds_each=0, stopped=True)
    probes = [
        int(re.search(r"(\d+) probes took", get(fleet, f"/?period={period}").text)[1])
        for period in ("1h", "24h", "7d")
    ]
    assert probes == pytest.approx([16, 16 * 24, 16 * 36], abs=3)


def test_markup_and_escape_codes_from_a_server_stay_text(tmp_path):
    hostile = '<script>alert(1)</script>"\x1b[2J'
    fleet = watch(fleet_in(tmp_path), hostile, replace(HEALTHY, model=hostile), seconds_each=1)
    fleet.reload_problem = hostile
    alone = get(fleet).text
    fleet.monitors["other"] = fleet.monitors[hostile]
    for page in (alone, get(fleet).text):
        assert page.count("&lt;script&gt;alert(1)") >= 3
        assert page.count("<script>") == 1 and "\x1b" not in page


def test_neither_serve_nor_help_loads_pandas():
    code = (
        "import sys, specwatch.cli.commands.serve, specwatch.cli.commands.report;"
        "print({'pandas', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_api_compares_a_server_with_its_baseline(tmp_path):
    fleet = watch(fleet_in(tmp_path), "vllm", HEALTHY, DEAD_DRAFTER, seconds_each=200)

    [server] = get(fleet, "/api/status").json()["servers"]

    assert server["report"]["comparison"]["worse"] == ["accept-collapse"]
