"""Logs as they stand in bug reports: cut, wrapped, and in formats of their own."""

import gzip
import textwrap

import pytest

from specwatch.checks.signatures import diagnose
from specwatch_probes.errors import InputError
from specwatch_probes.log.facts import Stall
from specwatch_probes.log.reader import read_log_file
from tests.support import logs
from tests.support.logs import STEP, engine_status, facts_of, logged, traceback, waiting

FAULT = traceback("AssertionError: wanted 5 blocks", STEP)


def folded(lines, width):
    return [line[at : at + width] for line in lines for at in range(0, len(line), width)]


def word_wrapped(lines, width):
    return [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)]


@pytest.mark.parametrize(
    "header",
    [
        "ERROR 2031-03-04 05:06:07.891 [core.py:12] ",
        "2031-03-04 05:06:07,891 ERROR [core.py:12] ",
        "[2031-03-04 05:06:07] ERROR core.py:12: ",
        "(EngineCore_DP0 pid=3) ERROR 2031/03/04 05:06:07 [v1/engine/core.py:12] ",
        "2031-03-04 05:06:07 | worker-7 | ",
        "> ",
    ],
)
def test_no_header_hides_the_exception(header):
    lines = [header + line for line in ("EngineCore encountered a fatal error.", *FAULT)]
    assert facts_of(lines).crash.message == FAULT[-1]


@pytest.mark.parametrize("width", [72, 80, 97, 120])
@pytest.mark.parametrize("wrap", [folded, word_wrapped])
def test_wrapped_lines_are_joined(wrap, width):
    names = {name: diagnose(facts_of(wrap(logs.crash(name), width)).crash).id for name in logs.CRASHES}
    assert names == {name: name for name in logs.CRASHES}
    serving = facts_of(wrap(logs.start() + logs.window() * 3, width))
    assert (serving.k, serving.scheduler_block_size) == (3, 13824)
    assert (serving.drafting.drafts, serving.drafting.by_position) == (300, (240, 180, 120))


def test_an_exception_alone_is_a_crash():
    lines = ["NotImplementedError: Layer 7: page size is not", "divisible by the maximum page size."]
    assert diagnose(facts_of(lines).crash).id == "page-indivisible"


@pytest.mark.parametrize(
    "lines",
    [
        [
            "SpecDecoding metrics: Mean acceptance length: 1.35,",
            "Per-position acceptance rate: 0.300, 0.050, Avg",
        ],
        ["Mean acceptance length: 1.35"],
    ],
)
def test_statistics_without_counts_give_rates_and_say_so(lines):
    drafting = facts_of(lines).drafting
    assert (drafting.accept_length, drafting.counted) == (1.35, False)


def test_a_timeout_keeps_its_words_and_not_its_bare_cause():
    link = ["", "The above exception was the direct cause of the following exception:", ""]
    worded = traceback("TimeoutError: RPC call to execute_model timed out.", STEP)
    assert (
        facts_of(logs.engine_failure(traceback("TimeoutError", STEP) + link + worded)).crash.message
        == worded[-1]
    )


def test_a_dying_engines_dump_stands_in_for_its_start():
    dump = logs.engine_line("0.27.1", k=5)[0].partition("Initializing a")[2]
    facts = facts_of(logged(f"Dumping input data for{dump}", level="ERROR") + logs.engine_failure(FAULT))
    assert (facts.version, facts.k, facts.crash.message) == ("0.27.1", 5, FAULT[-1])


@pytest.mark.parametrize(
    ("ending", "stall"),
    [
        (engine_status(0.0) + waiting() * 2, Stall(120, serving=True, waits_for_worker=True)),
        (engine_status(0.0) * 7, Stall(70, serving=True)),
        (waiting() * 2 + engine_status(20.0), None),
        (engine_status(0.0, running=0) * 7, None),
        ([line for usage in range(9) for line in engine_status(0.0, usage=usage)], None),
    ],
    ids=["worker", "no tokens", "recovered", "idle", "long prefill"],
)
def test_a_log_that_ends_without_progress(ending, stall):
    assert facts_of(logs.start() + engine_status(20.0) + ending).stall == stall


def test_waiting_during_a_start_is_told_apart():
    assert facts_of(logs.start() + waiting()).stall == Stall(60, serving=False, waits_for_worker=True)


def test_the_rust_frontends_intervals_are_pooled():
    def interval(computed, hit_rate):
        figures = f"Avg prompt tput: {computed} toks/s, Avg generation tput: 9.0 toks/s, Reqs Running: 1"
        line = f"{figures}, Prefix cache hit rate: {hit_rate}%"
        return logged(line, process="(RustFrontend pid=4)", module="log_stats.rs")

    assert facts_of(interval(100.0, 90.0) + interval(1000.0, 0.0) + interval(0.0, 0.0)).last_hit_rate == 0.45
    assert facts_of(interval(0.0, 0.0)).last_hit_rate is None


def test_every_connector_is_named():
    inner = "{'connectors': [{'kv_connector': 'NixlConnector', 'kv_role': 'kv_both'}]}"
    config = f"KVTransferConfig(kv_connector='MultiConnector', kv_role='kv_producer', extra_config={inner})"
    made = logged("Creating v1 connector with name: OffloadingConnector and engine_id: 7")

    facts = facts_of(logs.banner(arguments=f", 'kv_transfer_config': {config}") + made)

    assert facts.connector_names == ("MultiConnector", "NixlConnector", "OffloadingConnector")
    assert facts.connector_role == "kv_producer"


def test_a_key_that_only_the_environment_or_the_caller_knows_is_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "swordfish")
    path = tmp_path / "vllm.log"
    path.write_bytes(logs.as_bytes(logs.engine_failure(traceback("OSError: swordfish or herring", STEP))))
    facts = read_log_file(path, lambda text: text.replace("herring", "***"))
    assert facts.crash.message == "OSError: *** or ***"
    assert "swordfish" not in repr(facts)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (None, "No such file"),
        (gzip.compress, "gzip"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (lambda data: b"milk\n", "no line of vLLM's"),
    ],
)
def test_an_unreadable_log_is_refused_with_its_cause(tmp_path, save, cause):
    path = tmp_path / "vllm.log"
    if save:
        path.write_bytes(save(logs.as_bytes(logs.start())))
    with pytest.raises(InputError, match=cause):
        read_log_file(path)
