"""Each reader of foreign input, taken as far as its output. Only a `SpecwatchError` may come out of one."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from specwatch.engine.one_shot import Question, inspect_files
from specwatch.model.settings import ServerSettings
from specwatch.render.terminal import render_report
from specwatch_probes.attribution import attribute
from specwatch_probes.client.stream import ReplyReader
from specwatch_probes.errors import SpecwatchError
from specwatch_probes.metrics.page import parse_page
from specwatch_probes.prompts.continuation import read_continuation
from tests.lab.models import MODELS
from tests.layout.planner import run_plan
from tests.support import logs
from tests.support.pages import page, recording

SCRATCH = tempfile.TemporaryDirectory()
FILE = Path(SCRATCH.name, "input")
BEFORE, AFTER = (
    parse_page(page()),
    parse_page(page(drafts=1100, by_position=(900, 700, 500), queries=101_000)),
)


def _check(data, metrics=(), log=None):
    FILE.write_bytes(data)
    with suppress(SpecwatchError):
        report = inspect_files(Question(ServerSettings("fuzz", log=log), metrics)).report
        render_report(report).encode()
        json.dumps(json.loads(report.to_json()), allow_nan=False)


def log(data):
    _check(data, log=FILE)


def metrics(data):
    _check(data, metrics=[FILE])


def stream(data):
    reader = ReplyReader()
    with suppress(SpecwatchError):
        reader.feed(data[:40], 0.1)
        reader.feed(data[40:], 0.2)
        reply = reader.finish(0.3)
        read_continuation(reply.text, " 1, 2, 3,")
        attribute([reply], BEFORE, None, AFTER, None, merges=False)[0].drafting()


def model_config(data):
    FILE.write_bytes(data)
    # An exception other than the command's own comes through.
    run_plan(FILE, "--drafter", FILE, "--num-speculative-tokens", 3, "--enable-prefix-caching")
    run_plan(FILE, "--json")


_EVENTS = (
    {
        "choices": [{"text": " 1,", "token_ids": [5, 6]}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 2},
    },
    {"choices": [{"delta": {"content": " 2,", "reasoning": ""}, "finish_reason": "length"}]},
    {
        "usage": {"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 8}},
        "metrics": {"speculative_decoding": {"acceptance_histogram": [0, 1, 0, 0], "num_draft_tokens": 3}},
    },
)
_V0_PAGE = "".join(
    f"vllm:{name} {value}\n"
    for name, value in (
        ("spec_decode_efficiency", 0.6),
        ("spec_decode_num_draft_tokens_total", 300.0),
        ("spec_decode_num_emitted_tokens_total", 240.0),
        ("gpu_prefix_cache_hit_rate", 0.5),
    )
)
SEEDS = {
    log: [
        logs.as_bytes([*logs.start(), *logs.window(), *logs.throughput()]),
        logs.as_bytes([*logs.v0_start(), *logs.v0_totals(800, 1200, 1000)]),
        *(logs.as_bytes(logs.crash(signature)) for signature in logs.CRASHES),
    ],
    metrics: [page(engines=2).encode(), recording(page(), page(drafts=2000)).encode(), _V0_PAGE.encode()],
    stream: ["".join(f"data: {json.dumps(event)}\n\n" for event in _EVENTS).encode() + b"data: [DONE]\n\n"],
    model_config: [json.dumps(config).encode() for config in MODELS.values()],
}
