import re
from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch.checks.causes.case import Case, Symptom
from specwatch.checks.causes.ranking import CAUSES, explained
from specwatch.model.report import Server
from specwatch.model.result import Result
from specwatch_probes.versions import release

EAGLE = Server(
    version="0.32.0",
    weights="acme/target",
    speculates=True,
    method="eagle3",
    drafter="acme/head",
    k=4,
    quantization="none",
    kv_cache_dtype="auto",
    attention_backend="FLASH_ATTN",
    graph_mode="FULL",
)
DENSE = {"has_mamba": False, "smallest_block": 16, "larger_block": 16, "alone": True, "max_length": 8192}


def finding(symptom, now=None, **facts):
    setup = replace(EAGLE, **(now or {}))
    case = Case(symptom, setup, release(setup.version), **(DENSE | facts))
    return explained(Result("regressed", ""), case)


LONG = {"condition": "long-context", "context_tokens": 4000}
FIRST = {
    "checkpoint": finding("collapse", {"drafter": "other/head"}, before=EAGLE),
    "quantization": finding("collapse", {"drafter": "acme/head-AWQ"}, before=EAGLE),
    "latched": finding("collapse", began_while_running=True),
    "page-stride": finding("collapse", {"method": "dflash"}, has_mamba=True, larger_block=2240),
    "length-limit": finding("conditional", **LONG, first_rate=0.0),
    "untrained-length": finding("conditional", **LONG, first_rate=0.3),
    "depth": finding("collapse", {"k": 8}, before=EAGLE, fails_from=4),
    "later-steps": finding("collapse", before=EAGLE, fails_from=2),
    "lookup": finding("collapse", {"method": "ngram"}),
    "smaller-k": finding("regression", {"k": 2}, before=EAGLE),
    "kv-dtype": finding("regression", {"kv_cache_dtype": "fp8"}, before=EAGLE),
    "version": finding("regression", {"version": "0.33.0"}, before=EAGLE),
    "unseen-change": finding("regression", before=EAGLE),
    "stale-prefix": finding("conditional", condition="warm"),
    "draft-length": finding("slowdown", {"k": 8}, before=EAGLE),
    "graphs": finding("slowdown", {"graph_mode": "PIECEWISE"}, before=EAGLE),
    "device": finding("slowdown", began_while_running=True),
    "speculation-costs": finding("slowdown", before=Server(speculates=False)),
    "bad-state": finding("corruption", began_while_running=True),
    "bad-weights": finding("corruption", {"quantization": "awq"}, before=EAGLE),
    "grammar-mask": finding("corruption", condition="structured"),
    "grammar-backend": finding("corruption", {"speculates": False}, condition="structured"),
}


@pytest.mark.parametrize("cause", FIRST)
def test_the_right_cause_comes_first(cause):
    assert FIRST[cause].evidence["causes"][0] == cause


def test_a_clear_cause_quotes_its_evidence():
    slower = FIRST["draft-length"]
    assert slower.evidence["cause_is_clear"]
    assert "k went from 4 to 8" in slower.cause
    assert "back to 4" in slower.remedy
    assert "graphs" not in slower.evidence["causes"]


def test_causes_that_look_alike_are_both_named_with_the_step_that_tells():
    misread = FIRST["page-stride"]
    assert not misread.evidence["cause_is_clear"]
    assert "cannot be told from a checkpoint that does not match" in misread.cause
    assert "To tell: serve the same checkpoints with no patch" in misread.remedy


@pytest.mark.parametrize(
    ("impossible", "now", "facts"),
    [
        ("page-stride", {}, {}),
        ("page-stride", {"method": "mtp"}, {"has_mamba": True}),
        ("checkpoint", {"method": "ngram"}, {}),
        ("checkpoint", {}, {"spares_an_engine": True}),
        ("checkpoint", {}, {"began_while_running": True}),
        ("quantization", {}, {}),
        ("length-limit", {}, {"first_rate": 0.0}),
        ("length-limit", {}, {"condition": "users", "drafter_max_length": 8192}),
        ("traffic", {}, {"condition": "users", "first_rate": 0.0}),
    ],
)
def test_an_impossible_cause_is_never_offered(impossible, now, facts):
    assert impossible not in finding("collapse", now, **facts).evidence["causes"]


def maybe(*values):
    return st.sampled_from((None, *values))


SETUPS = st.builds(
    Server,
    version=maybe("0.6.3", "0.11.0", "0.25.1+fork", "0.32.0", "0.36.0"),
    weights=maybe("a", "b-FP8"),
    speculates=maybe(True, False),
    method=maybe("mtp", "dflash", "ngram"),
    drafter=maybe("c", "{d}"),
    k=maybe(2, 8),
    quantization=maybe("none", "awq"),
    kv_cache_dtype=maybe("auto", "fp8"),
    graph_mode=maybe("NONE", "FULL"),
)
CONDITIONS = {
    "collapse": ["cold", "users"],
    "conditional": ["sampled", "warm", "batched", "long-context", "structured"],
    "corruption": ["cold", "sampled", "warm", "batched", "long-context", "structured", "tool-call"],
}
FLAGS_FROM = {"--no-enable-prefix-caching": (0, 7), "--attention-backend": (0, 13), "--no-async": (0, 14)}


@st.composite
def cases(draw):
    symptom, now, before = draw(st.sampled_from(get_args(Symptom))), draw(SETUPS), draw(st.none() | SETUPS)
    return Case(
        symptom,
        now,
        release(now.version),
        before,
        began_while_running=before is None and draw(st.booleans()),
        condition=draw(st.sampled_from(CONDITIONS.get(symptom, ["cold"]))),
        context_tokens=draw(maybe(100, 4000)),
        alone=draw(st.booleans()),
        first_rate=draw(maybe(0.0, 0.3)),
        fails_from=draw(maybe(2)) if symptom == "collapse" else None,
        spares_an_engine=draw(st.booleans()),
        has_mamba=draw(maybe(True, False)),
        max_length=draw(maybe(8192)),
        drafter_max_length=draw(maybe(2048, 8192)),
    )


@given(cases())
def test_every_case_gets_a_cause_and_a_cure_that_its_version_has(case):
    found = explained(Result("regressed", ""), case)
    assert found.cause
    assert found.remedy[0].isupper()
    assert "None" not in found.cause + found.remedy
    if case.release:
        assert [
            flag for flag, first in FLAGS_FROM.items() if flag in found.remedy and case.release < first
        ] == []
        assert all(case.release < (0, int(minor)) for minor in re.findall(r"from 0\.(\d+)", found.remedy))


def test_ids_are_unique():
    assert len({cause.id for cause in CAUSES}) == len(CAUSES)
