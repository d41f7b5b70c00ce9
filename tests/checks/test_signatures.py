import csv
import json
from pathlib import Path

import pytest

from specwatch.checks.signatures import SIGNATURES, diagnose
from tests.support import logs
from tests.support.logs import STEP, facts_of


def name_of(exception, *frames):
    return diagnose(facts_of(logs.engine_failure(logs.traceback(exception, *frames))).crash).id


@pytest.mark.parametrize("name", SIGNATURES)
def test_each_signature_is_named(name):
    assert diagnose(facts_of(logs.start() + logs.crash(name)).crash).id == name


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
        ("RuntimeError: shapes differ", [logs.PREFIX_ATTENTION]),
        ("KeyError: 'fc.weight'", [("vllm/models/acme.py", "load_weights", "p = params[name]")]),
        (logs.CRASHES["chunked-prefill"][0], [STEP]),
        (logs.BAD_VIEW, [STEP]),
        ("NameError: size", [("a.py", "f", 'assert size, "Cannot align ssm_page_size and attn_page_size."')]),
    ],
)
def test_a_near_miss_is_other(exception, frames):
    assert name_of(exception, *frames) == "other"


@pytest.mark.parametrize(
    ("exception", "name"),
    [
        ("RuntimeError: Triton Error [HIP]: Out of memory", "out-of-memory"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate", "out-of-memory"),
        ("RuntimeError: UR backend failed with UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY", "out-of-memory"),
        ("AssertionError: tokens_per_block=8 not divisible by tokens_per_hash=528.", "hash-block"),
        ("AssertionError: UnitaryKVCacheCoordinator assumes hash_block_size == block_size", "hash-block"),
        ("ValueError: max_num_batched_tokens (64) must be greater than max_num_seqs (256).", "batch-budget"),
        ("AssertionError: External KV connector is not verified yet", "kv-connector"),
    ],
)
def test_other_wordings_of_a_fault(exception, name):
    assert name_of(exception, STEP) == name


@pytest.mark.parametrize(
    ("release", "offered"),
    [(None, ["0.26", "0.36"]), ((0, 25, 1), ["0.26", "0.36"]), ((0, 26, 0), ["0.36"]), ((0, 36, 0), [])],
)
def test_only_later_releases_are_offered(release, offered):
    remedy = diagnose(facts_of(logs.crash("page-unify")).crash, release).remedy
    assert [each for each in ("0.26", "0.36") if each in remedy] == offered


def test_public_crashes_get_their_listed_names(samples):
    with (samples / "index.tsv").open(encoding="utf-8") as index:
        rows = csv.DictReader(index, delimiter="\t")
        listed = {row["file"]: name for row in rows if (name := json.loads(row["expected"]).get("crash"))}
    assert listed
    assert {file: diagnose(facts_of((samples / file).read_bytes()).crash).id for file in listed} == listed


def test_the_runbook_lists_every_signature():
    page = (Path(__file__).parents[2] / "docs/checks/crash.md").read_text(encoding="utf-8")
    assert {name for name in SIGNATURES if f"`{name}`" not in page} == set()
