"""Small inputs that were once read wrongly. Their folder lies beside that of the public samples."""

import csv
import json
import os
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from specwatch.cli import main

INDEX = Path(os.environ.get("SPECWATCH_SAMPLES", "none")).with_name("cases") / "index.tsv"
ROWS = (
    list(csv.DictReader(INDEX.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    if INDEX.exists()
    else []
)


@pytest.mark.parametrize("row", ROWS, ids=[row["file"] for row in ROWS])
def test_it_gives_what_the_index_expects(row, monkeypatch):
    """An expected text that begins with ! must be absent, and one with ~ present."""
    monkeypatch.chdir(INDEX.parent)
    done = CliRunner().invoke(main, shlex.split(row["command"])[1:], catch_exceptions=False)

    report = json.loads(done.stdout) | {"exit": done.exit_code}
    report["checks"] = {each["id"]: each for each in report.get("checks", ())}
    for path, expected in json.loads(row["expected"]).items():
        value = report
        for key in path.split("."):
            value = value[key]
        if str(expected)[0] in "!~":
            assert (expected[1:] in str(value)) == (expected[0] == "~"), path
        else:
            assert value == pytest.approx(expected, abs=0.005), path
