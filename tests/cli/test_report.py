import csv
import html
import io
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from specwatch.cli import main
from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory
from specwatch.model.report import Measured, Report, Server
from specwatch.model.result import Result
from tests.support.histories import COLLAPSE, Phase, hostile_phase, write_history

END = datetime(2025, 3, 3, tzinfo=UTC).timestamp()
EVERYTHING = ("--since", "2025-01-01")


def run(folder, *arguments):
    return CliRunner().invoke(main, ["report", "--data-dir", str(folder), *map(str, arguments)])


def report(folder, *arguments):
    done = run(folder, *arguments)
    assert done.exit_code == 0, done.exception or done.output
    return done.stdout


def refusal(folder, *arguments):
    done = run(folder, *arguments)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.exception
    return done.stderr


def csv_rows(folder, *arguments):
    return list(csv.DictReader(io.StringIO(report(folder, "--format", "csv", *arguments))))


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """Two days. The drafter is dead for the second half of the first, and then the grid is coarse."""
    folder = tmp_path_factory.mktemp("upgraded")
    phases = [
        Phase(0.5, version="0.33.0", dead_at=1.47, finding=COLLAPSE),
        Phase(1, version="0.34.0", grid=13_824),
    ]
    write_history(folder, 2, phases, end=END)
    return folder


def test_each_change_names_the_restart_before_it(upgraded):
    text = report(upgraded, *EVERYTHING)
    assert (
        "| 2025-03-02 00:00 | Hit alignment, tokens | 1,536 | 13,824 "
        "| 2025-03-02 00:00, just before (vLLM 0.33.0 → 0.34.0) |"
    ) in text
    assert re.search(
        r"\| 2025-03-01 12:00 \| Accept length, predictable text \| 1[01]\.\d+ \| 1\.4.*0\.33", text
    )
    assert "Hit rate, users" not in text.partition("### Levels")[0]
    assert "From 2025-03-01 12:00 UTC; ended after 12 h" in text
    assert COLLAPSE.remedy in text and "    cold: counting" in text
    assert "The baseline is self-made" in text


def test_a_past_period_is_told_as_it_stood_then(upgraded):
    text = report(upgraded, "--since", "2025-03-01T14:00", "--until", "2025-03-01T21:00+01:00")
    assert "Period:** 2025-03-01 14:00 to 2025-03-01 20:00 UTC" in text
    assert "At the end:** Regressed: accept-collapse" in text and "Since 2025-03-01 12:00" in text
    assert "vLLM 0.33.0" in text and "0.34.0" not in text
    assert "None of the charted figures made a step." in text


def test_csv_has_every_measurement_with_its_process_and_marks_the_steps(upgraded):
    rows = csv_rows(upgraded, *EVERYTHING)
    assert sum(row["name"] == "users_hit_rate" for row in rows) == 2 * 1440
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    (step,) = (row for row in rows if row["name"] == "hit_alignment" and row["step_to"])
    assert ",".join(step.values()) == (
        "2025-03-02T00:00:10Z,hit_alignment,13824.0,1,1536.0,13824.0,,,2025-03-02T00:00:00Z,made-up/hybrid,0.34.0,12"
    )
    assert [row["summary"] for row in rows if row["state"] == "regressed"] == [COLLAPSE.summary]


def test_an_age_counts_back_from_now(tmp_path):
    write_history(tmp_path, 0.2)
    rows = csv_rows(tmp_path, "--since", "2h", "--until", "30m")
    assert sum(row["name"] == "users_hit_rate" for row in rows) == pytest.approx(90, abs=1)


@pytest.mark.parametrize(("name", "opening"), [("r.html", "<!doctype"), ("r.CSV", "time,"), ("r.md", "## ")])
def test_the_suffix_chooses_the_format(upgraded, tmp_path, name, opening):
    assert report(upgraded, "--since", "2025-03-02T23:00", "-o", tmp_path / name) == ""
    assert (tmp_path / name).read_text().startswith(opening)


def test_markup_and_escape_codes_stay_text(tmp_path):
    markup = "<img src=x> **b** _i_ [a](b) `c` ``` | ~~d~~ &amp; \\"
    write_history(tmp_path, 0.02, [hostile_phase(f"{markup}\x1b[2J\r# h\x9b")])
    page, markdown, table = (report(tmp_path, "--format", form) for form in ("html", "markdown", "csv"))
    assert not set("\x1b\r\x9b") & set(page + markdown + table)
    assert "<img" not in page + markdown
    shown = html.unescape(re.sub("</?code>", "`", page))
    assert shown.count(markup) == shown.count("src=x") >= 10


@pytest.mark.parametrize("formula", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1"])
def test_a_formula_stays_text_in_csv(tmp_path, formula):
    write_history(tmp_path, 0.02, [hostile_phase(formula)])
    (row,) = (row for row in csv_rows(tmp_path) if row["state"] == "regressed")
    assert {row["summary"], row["model"], row["version"]} == {"'" + formula.replace("\t", " ")}


@pytest.mark.parametrize("form", ["html", "markdown", "csv"])
def test_a_server_that_was_never_reached_has_a_report_too(tmp_path, form):
    verdict = Result("unknown", "The key was refused.", id="accept-collapse")
    history = ServerHistory(Database(tmp_path), "down")
    history.add_verdict(END, verdict, [])
    history.remember("report", Report(server=Server(), measured=Measured(), checks=[verdict]))
    history.database.close()
    assert "The key was refused." in report(tmp_path, *EVERYTHING, "--format", form)


def test_a_flapping_server_fits_a_bug_report(tmp_path):
    flaps = [Phase(n / 48, grid=16 << n % 2, finding=COLLAPSE if n % 2 else None) for n in range(48)]
    write_history(tmp_path, 1, flaps)
    text = report(tmp_path)
    assert text.count("### accept-collapse") == 8 and text.count("| accept-collapse: regressed |") == 24
    assert text.count("| Hit alignment, tokens |") == 30 + 1 and "17 earlier ones are left out" in text


def test_one_of_several_servers_must_be_named(tmp_path):
    for name in ("a", "b"):
        write_history(tmp_path, 0.01, [Phase(model=f"model-{name}")], server=name)
    assert "--server: a, b" in refusal(tmp_path)
    assert "no such server" in refusal(tmp_path, "--server", "c")
    assert "model-b" in report(tmp_path, "--server", "b", "--format", "csv")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "nothing was recorded in that period"),
        (["--since", "yesterday"], "neither an age"),
        (["--since", "1h", "--until", "2h"], "is not before"),
        (["--since", "2025-03-02T23:00", "-o", "."], "cannot write"),
    ],
)
def test_a_bad_period_or_output_gives_one_line(upgraded, arguments, reason):
    assert reason in refusal(upgraded, *arguments)


def test_a_missing_or_newer_history_gives_one_line_and_is_never_overwritten(tmp_path):
    assert "there is no history" in refusal(tmp_path)
    write_history(tmp_path, 0.01)
    assert "the history itself" in refusal(tmp_path, "-o", Database(tmp_path).path)
    with closing(sqlite3.connect(Database(tmp_path).path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "from a newer specwatch" in refusal(tmp_path)
