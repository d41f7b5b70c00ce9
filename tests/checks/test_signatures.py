import csv
import json
import re
from pathlib import Path

import pytest

from specwatch.checks.signatures import SIGNATURES, diagnose
from tests.support import logs
from tests.support.logs import STEP, facts_of


def name_of(exception, *frames):
    return diagnose(facts_of(logs.engine_failure(logs.traceback(exception, *frames))).crash).id


@pytest.mark.parametrize("name", SIGNATURES)
def test_each_signature_is_named(name):
    assert diagnose(facts_of(logs.start() + logs.crash(name)).crash) is SIGNATURES[name]


@pytest.mark.parametrize(
    "exception",
    [
        "AssertionError: Padded KV pages do not support kernel block splitting.",
        "ValueError: The layout does not store blocks as dense, unpadded pages",
    ],
)
def test_stock_vllm_words_the_padded_split_differently(exception):
    assert name_of(exception, STEP) == "padded-split"


@pytest.mark.parametrize(
    ("exception", "frames"),
    [
        ("AssertionError", [logs.UNIFY, ("vllm/spec.py", "page_size_bytes", "assert padded >= real")]),
        ("AssertionError", [(*logs.UNIFY[:2], "assert layers")]),
        ("TypeError: no page", [logs.UNIFY]),
        ("ValueError: max() arg is an empty sequence", [logs.WINDOW_GROUPS]),
        ("RuntimeError: illegal memory access", [logs.PREFIX_ATTENTION]),
        (logs.CRASHES["chunked-prefill"][0], [STEP]),
        (logs.BAD_VIEW, [STEP]),
        ("NameError: size", [("a.py", "f", 'assert size, "Cannot align ssm_page_size and attn_page_size."')]),
    ],
)
def test_a_near_miss_is_other(exception, frames):
    assert name_of(exception, *frames) == "other"


def test_public_crashes_get_their_listed_names(samples):
    with (samples / "index.tsv").open(encoding="utf-8") as index:
        rows = csv.DictReader(index, delimiter="\t")
        listed = {row["file"]: name for row in rows if (name := json.loads(row["expected"]).get("crash"))}
    assert listed
    assert {file: diagnose(facts_of((samples / file).read_bytes()).crash).id for file in listed} == listed


def test_the_runbook_lists_every_signature():
    page = (Path(__file__).parents[2] / "docs/checks/crash.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| (.*) \| (.*) \| (.*) \|$", page, re.MULTILINE)
    assert rows == [(row.id, row.versions, row.cause, row.remedy) for row in SIGNATURES.values()]
