import csv
import io
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch_probes.errors import InputError
from specwatch_probes.log import lines
from specwatch_probes.log.facts import LogFacts, LoggedDrafting
from specwatch_probes.log.reader import LogScanner, read_log
from tests.support import logs
from tests.support.logs import as_bytes, facts_of

SERVING = logs.start() + logs.throughput() + logs.window() + logs.access() + logs.window(50, (25, 15, 10))
UNTAGGED_CRASH = logs.v0_start() + logs.traceback("AssertionError", logs.MAIN, logs.UNIFY)


def test_reads_a_whole_start():
    drafting = LoggedDrafting(drafts=150, drafted=450, accepted=230, by_position=(105, 75, 50))
    windows = (LoggedDrafting(100, 300, 180, (80, 60, 40)), LoggedDrafting(50, 150, 50, (25, 15, 10)))
    assert facts_of(SERVING) == LogFacts(
        version="0.32.0", model="acme/target", v0_engine=False, speculates=True, method="mtp", k=3,
        prefix_caching=True, chunked_prefill=True, max_batched_tokens=2048, kv_connector=False,
        attention_block_size=1536, has_mamba=True, mamba_padding_percent=12.25,
        group_block_sizes=(1536, 3456), scheduler_block_size=13824, kv_cache_tokens=1_250_000,
        last_hit_rate=0.415, drafting=drafting, least_release=(0, 10, 0), drafter="acme/drafter",
        latest_windows={0: windows}, best_accept_length=2.8,
        windows=2, window_min=2.0, window_max=2.8, window_last=2.0, starts=1, recognised=True,
    )  # fmt: skip


def test_reads_a_v0_start():
    facts = facts_of(logs.v0_start())
    assert (facts.version, facts.v0_engine, facts.speculates) == ("0.6.3", True, False)
    assert (facts.prefix_caching, facts.chunked_prefill, facts.max_batched_tokens) == (True, True, 512)


@pytest.mark.parametrize(
    ("log", "name", "value"),
    [
        (logs.banner(arguments=", 'prefix_match_unit': 64"), "prefix_match_unit", 64),
        (logs.banner(arguments=", 'kv_transfer_config': KVTransferConfig()"), "kv_connector", True),
        (logs.banner(arguments=", 'block_size': 256"), "attention_block_size", 256),
        (logs.banner(arguments=", 'extra': {'block_size': 8}"), "attention_block_size", None),
        (logs.start(arguments=", 'block_size': 256"), "attention_block_size", 1536),
        (logs.logged("Block size is set to 128 if prefix cache is on."), "attention_block_size", 128),
        (
            logs.logged("Using FLASHINFER attention backend out of potential"),
            "attention_backend",
            "FLASHINFER",
        ),
        (logs.logged("FULL is not supported; setting cudagraph_mode=PIECEWISE"), "graph_mode", "PIECEWISE"),
        (logs.logged("Using max model len 8192", "Using max model len 2048"), "drafter_max_length", 2048),
        (logs.logged("kv cache group sizes [16, 48]"), "group_block_sizes", (16, 48)),
        (logs.logged("Disabling fine-grained prefix-cache hits because"), "fine_grained_disabled", True),
        (logs.logged("Prefix cache hit rate: GPU: -100.00%, CPU: -100.00%"), "last_hit_rate", None),
        (
            logs.logged("Prefix cache hit rate: 5.0%, External prefix cache hit rate: 9.0%"),
            "last_hit_rate",
            0.05,
        ),
    ],
)
def test_reads_one_fact(log, name, value):
    assert getattr(facts_of(log), name) == value


@pytest.mark.parametrize("wording", ["current", "0.9", "0.8.5"])
@pytest.mark.parametrize("drafted", [300, 220], ids=["full-drafts", "n-gram"])
def test_counts_drafts_in_every_wording(wording, drafted):
    drafting = facts_of(logs.window(100, (80, 60, 40), drafted, wording)).drafting
    assert (drafting.drafts, drafting.drafted, drafting.accept_length) == (100, drafted, 2.8)


def test_v0_windows_are_differences_of_lifetime_totals():
    facts = facts_of(logs.v0_totals(300, 400, 350) * 2 + logs.v0_totals(400, 800, 500))
    assert (facts.windows, facts.window_max, facts.window_last) == (2, 3.5, 1.5)
    assert (facts.drafting.drafts, facts.drafting.accept_length) == (200, 2.5)


def test_recent_drafting_is_the_last_sixty_windows():
    facts = facts_of(logs.window() * 70 + logs.window(100, (10, 0, 0)) * 60)
    assert facts.recent_drafting == LoggedDrafting(6000, 18000, 600, (600, 0, 0))
    assert facts.drafting.drafts == 13000


@pytest.mark.parametrize("wrapper", logs.WRAPPERS)
@pytest.mark.parametrize("log", [SERVING, logs.start() + logs.crash("page-unify"), UNTAGGED_CRASH])
def test_every_way_of_saving_gives_the_same_facts(wrapper, log):
    assert facts_of(logs.WRAPPERS[wrapper](log)) == facts_of(log)


@pytest.mark.parametrize("damaged", [b'{"log": "cut', b'{"log": [', b'{"log": "a"}, 7', b'{"a": 1}, "log"'])
def test_a_damaged_json_record_costs_only_itself(damaged):
    before, after = (logs.WRAPPERS["docker-json"](part) for part in (logs.start(), logs.crash("swa-page")))

    assert facts_of(before + damaged + b"\n" + after) == facts_of(logs.start() + logs.crash("swa-page"))


def test_reads_vllms_json_format():
    record = {"levelname": "ERROR", "name": "vllm.v1.engine.core", "message": "EngineCore failed to start."}
    record["exc_info"] = "\n".join(logs.traceback("KeyError: 3", logs.STEP))
    assert facts_of([json.dumps(record)]).crash.message == "KeyError: 3"


@pytest.mark.parametrize(
    "log",
    [
        logs.start(),
        logs.logged("kv lcm block sizes 13824"),
        logs.throughput(),
        logs.window(),
        logs.window(wording="0.9"),
        logs.v0_totals(300, 400, 350),
    ],
)
def test_a_cut_line_says_the_truth_or_nothing(log):
    for count in range(1, len(log) + 1):
        before, whole = vars(facts_of(log[: count - 1])), vars(facts_of(log[:count]))
        data = as_bytes(log[:count])
        for cut in range(1, len(log[count - 1]) - 40):
            for name, value in vars(facts_of(data[:-cut])).items():
                assert value in (before[name], whole[name]), (name, data[:-cut])


def test_a_whole_last_line_counts_without_its_newline():
    assert facts_of(as_bytes(logs.window(wording="0.9"))[:-1]).drafting.drafts == 100


def test_the_last_start_decides():
    second = logs.start("0.33.0", k=0, block=512)
    facts = facts_of(SERVING + logs.crash("swa-page") + second)
    assert vars(facts) == vars(facts_of(second)) | {"starts": 2}


def test_a_start_that_died_before_its_engine_line_decides():
    facts = facts_of(SERVING + logs.banner("0.33.0") + logs.printed(logs.traceback("KeyError: 1", logs.MAIN)))
    assert (facts.starts, facts.version, facts.drafting, facts.k) == (2, "0.33.0", None, None)
    assert facts.crash.message == "KeyError: 1"


@pytest.mark.parametrize(
    "ending",
    [
        logs.crash("swa-page"),
        logs.printed(["INFO:     Shutting down", "INFO:     Application shutdown complete."]),
    ],
)
def test_a_start_that_died_before_its_first_line_decides(ending):
    facts = facts_of(SERVING + ending + logs.traceback("ImportError: no kernels", logs.MAIN))
    assert (facts.starts, facts.version, facts.crash.message) == (2, None, "ImportError: no kernels")


@pytest.mark.parametrize("tag", ["(EngineCore_DP{0} pid=2{0})", "(DPEngineCoreActor pid=2{0})"])
def test_data_parallel_engines_are_one_start(tag):
    engines = [line for rank in (1, 0) for line in logs.engine_line(process=tag.format(rank), engines=2)]
    assert facts_of(logs.banner() + engines).starts == 1
    assert facts_of(engines + logs.window() + engines).starts == 2


@pytest.mark.parametrize("wrapper", ["plain", "docker-json"])
def test_a_logged_prompt_is_neither_facts_nor_a_crash(wrapper):
    pasted = logs.start("0.9.0") + logs.throughput(1.5) + logs.window() + logs.crash("swa-page")
    requests = [f"Received request 1: prompt: {text!r}, params: ()" for text in ("\n".join(pasted), *pasted)]
    log = SERVING + logs.logged(*requests, process=logs.API, module="logger.py")
    assert facts_of(logs.WRAPPERS[wrapper](log)) == facts_of(SERVING)


@pytest.mark.parametrize("data", [b"", b"milk\neggs\n", random.Random(0).randbytes(50_000)], ids=len)
def test_what_is_no_log_is_not_recognised(data):
    assert facts_of(data) == LogFacts()


def test_an_endless_line_is_refused_and_then_skipped(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    scanner = LogScanner()
    with pytest.raises(InputError, match="more than 1 MiB"):
        scanner.feed(b"x" * (2 << 20))
    scanner.feed(as_bytes(logs.throughput(1.5) + logs.window()))
    scanner.end_file()
    assert (scanner.facts().last_hit_rate, scanner.facts().windows) == (None, 1)


def test_memory_does_not_grow_with_the_log():
    unanswered = logs.printed(logs.traceback("KeyError: 1", logs.STEP))
    chunk = as_bytes(logs.window() * 20 + unanswered * 2)
    scanner, held = LogScanner(), []
    tracemalloc.start()
    for _ in range(60):
        scanner.feed(chunk)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[30:]) < max(held[:30]) + 10 * len(chunk)


PIECES = [SERVING, UNTAGGED_CRASH, logs.crash("swa-page"), logs.access() * 60, logs.v0_totals(3, 4, 4)]
PIECES += [logs.window(7, (3, 1), 9, "0.9"), logs.printed(logs.traceback("KeyError: 1", logs.STEP))]
LOGS = st.lists(st.sampled_from(PIECES), max_size=5).map(lambda pieces: [x for p in pieces for x in p])


@given(LOGS, st.sampled_from(sorted(logs.WRAPPERS)), st.integers(1, 3000))
def test_any_chunking_gives_the_same_facts(log, wrapper, size):
    data = logs.WRAPPERS[wrapper](log)
    stream, scanner = io.BytesIO(data), LogScanner()
    while chunk := stream.read(size + len(data) // 500):
        scanner.feed(chunk)
    scanner.end_file()
    assert scanner.facts() == facts_of(data)


@given(LOGS, st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 90), st.binary(max_size=6))))
def test_damage_never_breaks_the_reader(log, edits):
    data = bytearray(as_bytes(log))
    for place, length, junk in edits:
        at = place % (len(data) + 1)
        data[at : at + length] = junk
    facts = facts_of(bytes(data))
    assert facts.drafting is None or facts.drafting.drafts > 0
    assert facts.crash is None or facts.crash.message.isprintable()


def test_public_logs_give_their_listed_values(samples):
    with (samples / "index.tsv").open(encoding="utf-8") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["file"].startswith("logs/")]
    assert rows
    for row in rows:
        with (samples / row["file"]).open("rb") as stream:
            facts = read_log(stream)
        found = vars(facts) | {"block_size": facts.attention_block_size}
        found["padding_pct"] = facts.mamba_padding_percent
        if facts.drafting:
            found |= facts.drafting._asdict() | {"accept_length": facts.drafting.accept_length}
        expected = json.loads(row["expected"])
        assert bool(facts.crash) == bool(expected.pop("crash")), row["file"]
        for name, value in expected.items():
            rounding = 0.005 if name.startswith("window_") else 0.0005
            assert found[name] == pytest.approx(value, abs=rounding), (row["file"], name)


def test_a_chunk_may_end_between_the_halves_of_any_crlf():
    data, scanner = logs.WRAPPERS["docker-json-crlf"](SERVING), LogScanner()
    for at in range(len(data)):
        scanner.feed(data[at : at + 1])
    scanner.end_file()
    assert scanner.facts() == facts_of(SERVING)
