"""Made-up vLLM logs. Builders return lists of lines, which `as_bytes` joins into a file."""

import io
import json

from specwatch_probes.log.reader import read_log

API = "(APIServer pid=10)"
ENGINE = "(EngineCore pid=20)"
MAIN = ("bin/vllm", "<module>", "sys.exit(main())")
STEP = ("vllm/v1/engine/core.py", "run_engine_core", "engine.step()")
UNIFY = (
    "vllm/v1/core/kv_cache_utils.py",
    "unify_kv_cache_spec_page_size",
    "assert new_spec.page_size_bytes == max_page_size",
)
WINDOW_GROUPS = (
    "vllm/v1/core/kv_cache_utils.py",
    "_get_kv_cache_groups_uniform_groups",
    "assert max(sm_page_sizes) <= max(all_page_sizes)",
)
KV_VIEW = ("vllm/v1/worker/attn_utils.py", "_reshape_kv_cache", "view = torch.as_strided(raw, shape, steps)")
PREFIX_ATTENTION = ("vllm/attention/ops/paged_attn.py", "_forward_prefix_pytorch", "top = scores.amax(-1)")
BAD_VIEW = "RuntimeError: setStorage: sizes [8, 64] are out of bounds for storage of size 9"

# For each signature: the exception, and the innermost frame.
CRASHES = {
    "page-unify": ("AssertionError", UNIFY),
    "page-indivisible": (
        "NotImplementedError: L0: page size is not divisible by the maximum page size",
        STEP,
    ),
    "swa-page": ("AssertionError", WINDOW_GROUPS),
    "ascend-align": ("AssertionError: Cannot align ssm_page_size and attn_page_size.", STEP),
    "ascend-cache-mode": (
        "AssertionError: mamba_cache_mode only support 'align' when kv_transfer enabled",
        STEP,
    ),
    "padded-split": (BAD_VIEW, KV_VIEW),
    "window-partial-hit": ("AssertionError: SlidingWindowManager does not support fine-grained hits", STEP),
    "chunked-prefill": (
        "IndexError: amax(): Expected reduction dim 3 to have non-zero size.",
        PREFIX_ATTENTION,
    ),
    "prefix-match-unit": ("ValueError: Invalid prefix_match_unit=100; it divides no block", STEP),
    "kernel-block": ("ValueError: No common block size for 48 (A: [32]).", STEP),
    "hybrid-manager": ("ValueError: Could not convert the KV cache specs to one unified type.", STEP),
    "mamba-block-size": ("ValueError: --mamba-block-size can only be set with --enable-prefix-caching", STEP),
    "draft-vocabulary": ("ValueError: Target and draft model should have the same vocabulary size.", STEP),
    "mamba-blocks": ("ValueError: max_num_seqs (256) exceeds available Mamba cache blocks (90).", STEP),
    "kv-memory": ("ValueError: No available memory for the cache blocks.", STEP),
    "device-memory": ("ValueError: 2 GiB on startup is less than desired GPU memory utilization", STEP),
    "out-of-memory": ("torch.OutOfMemoryError: CUDA out of memory.", STEP),
    "model-length": ("ValueError: User-specified max_model_len (9000) is greater than the derived one", STEP),
    "hash-block": ("AssertionError: Each group's block_size must be divisible by hash_block_size.", STEP),
    "batch-budget": (
        "AssertionError: In align mode, block_size (2096) must be <= max_num_batched_tokens",
        STEP,
    ),
    "retention-interval": ("ValueError: prefix_cache_retention_interval (100) must be a multiple", STEP),
    "draft-length": ("ValueError: speculative_max_model_len=9000 cannot be larger than the draft's", STEP),
    "draft-tokens": ("ValueError: num_speculative_tokens:3 must be divisible by n_predict=2", STEP),
    "draft-cache-group": (
        "AssertionError: All drafting layers should belong to the same kv cache group",
        STEP,
    ),
    "draft-backend": ("AssertionError: The metadata of layer 3 does not have non-causal support", STEP),
    "draft-unsupported": ("NotImplementedError: Unsupported speculative method: 'mtp'", STEP),
    "draft-weights": (
        "KeyError: 'fc.weight'",
        ("vllm/models/acme_mtp.py", "load_weights", "p = params[name]"),
    ),
    "illegal-access": ("torch.AcceleratorError: CUDA error: an illegal memory access was encountered", STEP),
    "worker-timeout": ("TimeoutError: RPC call to execute_model timed out.", STEP),
    "grammar": ("AssertionError", ("vllm/v1/structured_output/__init__.py", "grammar_bitmask", "assert ok")),
    "kv-connector": ("AssertionError", ("vllm/kv_connector/v1/offloading.py", "update", "assert held")),
    "other": ("ZeroDivisionError: division by zero", STEP),
}


def as_bytes(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def facts_of(log):
    return read_log(io.BytesIO(log if isinstance(log, bytes) else as_bytes(log)))


def printed(lines, process=API):
    return [f"{process} {line}" if process else line for line in lines]


def logged(*lines, level="INFO", process=ENGINE, module="core.py"):
    return printed([f"{level} 03-04 05:06:07 [{module}:12] {line}" for line in lines], process)


def banner(version="0.32.0", arguments=""):
    return logged(
        f"vLLM server version {version}, serving model acme/target",
        f"non-default args: {{'model': 'acme/target'{arguments}}}",
        process=API,
        module="api_utils.py",
    )


def engine_line(version="0.32.0", k=3, process=ENGINE, engines=1):
    drafter = f"SpeculativeConfig(method='mtp', model='acme/drafter', num_spec_tokens={k})" if k else None
    return logged(
        f"Initializing a V1 LLM engine (v{version}) with config: model='acme/target', "
        f"speculative_config={drafter}, data_parallel_size={engines}, enable_prefix_caching=True, "
        "enable_chunked_prefill=True, pooler_config=None",
        process=process,
    )


def start(version="0.32.0", k=3, block=1536, groups=(1536, 3456), lcm=13824, arguments=""):
    return [
        *banner(version, arguments),
        *logged("Chunked prefill is enabled with max_num_batched_tokens=2048.", process=API),
        *engine_line(version, k),
        *logged(
            "Setting kv cache block size to 64 for SOME backend.",
            f"Setting attention block size to {block} tokens to ensure that it is >= mamba page size.",
            "Padding mamba page size by 12.25% to make the pages equal.",
            f"kv cache group sizes {groups}",
            f"kv lcm block sizes {lcm}",
            "GPU KV cache size: 1,250,000 tokens",
        ),
    ]


def v0_start(version="0.6.3"):
    return [
        f"INFO 03-04 05:06:07 api_server.py:12] vLLM API server version {version}",
        "INFO 03-04 05:06:07 api_server.py:13] args: Namespace(api_key=None, model='acme/old')",
        "INFO 03-04 05:06:07 config.py:14] Chunked prefill is enabled with max_num_batched_tokens=512.",
        f"INFO 03-04 05:06:07 llm_engine.py:15] Initializing an LLM engine (v{version}) with config: "
        "model='acme/old', speculative_config=None, chunked_prefill_enabled=True enable_prefix_caching=True,",
    ]


def throughput(hit_rate=41.5):
    line = f"Engine 000: Avg generation throughput: 9.0 tokens/s, Prefix cache hit rate: {hit_rate}%"
    return logged(line, process=API, module="loggers.py")


def engine_status(generated, running=2, usage=3, engine=0):
    line = f"Engine {engine:03}: Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: {generated} "
    line += f"tokens/s, Running: {running} reqs, Waiting: 0 reqs, GPU KV cache usage: {usage}.0%"
    return logged(line, process=API, module="loggers.py")


def waiting():
    return logged(
        "No available shared memory broadcast block found in 60 seconds.", module="shm_broadcast.py"
    )


def window(drafts=100, by_position=(80, 60, 40), drafted=None, wording="current"):
    """`wording` is "current", "0.9", or "0.8.5", whose mean lacks the bonus token."""
    accepted, drafted = sum(by_position), drafted or drafts * len(by_position)
    mean = f"Mean acceptance length: {accepted / drafts + (wording != '0.8.5'):.2f}"
    rate = f"Draft acceptance rate: {100 * accepted / drafted:.1f}%"
    counts = f"Accepted: {accepted} tokens, Drafted: {drafted} tokens, Per-position acceptance rate: "
    counts += ", ".join(f"{count / drafts:.3f}" for count in by_position)
    line = f"{mean}, {counts}, Avg {rate}" if wording == "current" else f"{rate}, {mean}, {counts}"
    return logged(f"SpecDecoding metrics: {line}", process=API, module="metrics.py")


def v0_totals(accepted, drafted, emitted, k=4):
    return [
        f"INFO 03-04 05:06:07 metrics.py:16] Speculative metrics: "
        f"Draft acceptance rate: {accepted / drafted:.3f}, Number of speculative tokens: {k}, "
        f"Number of accepted tokens: {accepted}, Number of draft tokens: {drafted}, "
        f"Number of emitted tokens: {emitted}."
    ]


def access(status="200 OK"):
    return printed([f'INFO:     127.0.0.1:5000 - "POST /v1/completions HTTP/1.1" {status}'])


def traceback(exception, *frames):
    lines = ["Traceback (most recent call last):"]
    for path, function, source in frames:
        lines += [f'  File "/opt/lib/{path}", line 7, in {function}', f"    {source}", "    ^^^^^^"]
    return lines + exception.split("\n")


def engine_failure(lines):
    """The engine logs its traceback, and the API server then dies of the engine's death."""
    return [
        *logged("EngineCore failed to start.", *lines, level="ERROR"),
        *printed(traceback("RuntimeError: Engine core initialization failed. See above.", MAIN)),
    ]


def crash(signature):
    exception, frame = CRASHES[signature]
    return engine_failure(traceback(exception, STEP, frame))


def _each_line(template):
    return lambda lines: as_bytes(template.format(line) for line in lines)


def _docker_json(lines, record_length=90):
    """Docker cuts long lines into several records."""
    texts = [f"{line}\r\n" for line in lines]
    parts = [text[at : at + record_length] for text in texts for at in range(0, len(text), record_length)]
    return as_bytes(json.dumps({"log": part, "stream": "stdout"}) for part in parts)


def _coloured(lines):
    plain = as_bytes(lines)
    for word in (API, ENGINE, "INFO", "ERROR", "AssertionError"):
        plain = plain.replace(word.encode(), f"\x1b[1;36m{word}\x1b[0m".encode())
    return plain


# Each turns lines into a file, as some tool or person would save it.
WRAPPERS = {
    "plain": as_bytes,
    "compose": _each_line("vllm-1  | {}"),
    "compose-timestamps": _each_line("vllm-1  | 2026-03-04T05:06:07.123456789Z {}"),
    "docker-json": _docker_json,
    "docker-json-crlf": lambda lines: _docker_json(lines).replace(b"\n", b"\r\n"),
    "kubectl-timestamps": _each_line("2026-03-04T05:06:07.123456789+01:00 {}"),
    "kubectl-prefix": _each_line("[pod/vllm-0/server] 2026-03-04T05:06:07.123456789Z {}"),
    "cri": _each_line("2026-03-04T05:06:07.123456789Z stderr F {}"),
    "journalctl": _each_line("Mar 04 05:06:07 gpu-1 vllm[812]: {}"),
    "journalctl-iso": _each_line("2026-03-04T05:06:07+0100 gpu-1 vllm[812]: {}"),
    "ray": _each_line("\x1b[36m(ServeReplica:llm:Server pid=5, ip=192.0.2.7)\x1b[0m {}"),
    "crlf": _each_line("{}\r"),
    "blank-lines": _each_line("{}\n"),
    "progress-bars": _each_line("Loading shards:  50% | 1/2\r{}"),
    "colours": _coloured,
    "web-page": lambda lines: as_bytes(line.replace(" ", "\xa0") for line in lines),
    "bom": lambda lines: b"\xef\xbb\xbf" + as_bytes(lines),
    "no-last-newline": lambda lines: as_bytes(lines)[:-1],
}
