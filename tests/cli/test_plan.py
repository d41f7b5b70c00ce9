"""What `specwatch plan` takes in and prints. tests/layout has its figures."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.lab.models import MODELS
from tests.layout.planner import run_plan, write_config
from tests.layout.shapes import DEEPSEEK_V4, KIMI, NEMOTRON_SUPER, QWEN_35B

HYBRID = MODELS["hybrid"]
STATE_FIELDS = ["linear_num_value_heads", "linear_conv_kernel_dim", "num_key_value_heads", "head_dim"]


def assert_refused(result, cause):
    assert (result.exit_code, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line


def test_pasted_launch_line(tmp_path):
    write_config(tmp_path, {"text_config": QWEN_35B})
    line = (
        f"HF_TOKEN=hush1 vllm serve {tmp_path} --api-key -hush hush2 --port=8000 -tp 4 \\\n"
        "--hf_token=hush3 --enforce-eager --block_size=16 --max-model-len 32K -pcp 1 "
        "--speculative-config.method qwen3_next_mtp --speculative-config.num_speculative_tokens 2"
    )
    for words in ([line], line.split()):
        result = run_plan("--vllm-version", "v0.32.0+cpu", *words, "--json")
        report = json.loads(result.stdout)
        assert (report["attention_block_size"], report["method"]) == (544, "mtp")
        assert report["ignored_flags"] == "HF_TOKEN --api-key --port --hf-token --enforce-eager -pcp".split(
            " "
        )
        assert "hush" not in result.output


def test_a_value_of_an_ignored_flag_is_never_taken_for_the_model():
    result = run_plan("--served-model-name", "team/hush")
    assert_refused(result, "name a config.json")
    assert "hush" not in result.output


def test_text_gives_version_working_and_cures(tmp_path):
    drafter = write_config(tmp_path, MODELS["drafter-narrow"], "drafter.json")
    speculation = json.dumps({"model": str(drafter), "num_speculative_tokens": 3})
    flags = ["--block-size=128", "--mamba-ssm-cache-dtype=float32", "--speculative-config", speculation]
    result = run_plan(write_config(tmp_path, HYBRID), *flags)
    assert result.exit_code == 1
    text = " ".join(result.stdout.split())
    for part in ("vLLM 0.36", "blow-up", "lcm(384, 1152) = 1152", "PR 52804", "--prefix-match-unit 128 (a"):
        assert part in text


def test_a_bom_and_crlf_change_nothing(tmp_path):
    windows = tmp_path / "windows.json"
    windows.write_text(json.dumps(HYBRID, indent=1), encoding="utf-8-sig", newline="\r\n")
    result = run_plan(windows)
    assert (result.exit_code, result.stdout) == (0, run_plan(write_config(tmp_path, HYBRID)).stdout)


@pytest.mark.parametrize("field", STATE_FIELDS)
@pytest.mark.parametrize("value", [None, "128", 0, 2.5, True, [4], 10**30])
def test_a_missing_or_odd_size_is_named(tmp_path, field, value):
    assert_refused(run_plan(write_config(tmp_path, HYBRID | {field: value})), field)


@pytest.mark.parametrize("config", [HYBRID, QWEN_35B, KIMI, DEEPSEEK_V4, NEMOTRON_SUPER])
def test_any_odd_field_is_named_or_has_no_effect(tmp_path, config):
    sound = run_plan(write_config(tmp_path, config)).stdout
    for field in config:
        result = run_plan(write_config(tmp_path, config | {field: -1.5}))
        if result.stdout != sound:
            assert_refused(result, field)


@pytest.mark.parametrize(
    ("changes", "flags", "cause"),
    [
        ({"layer_types": ["conv", "\x1b[2J"]}, "", "layers of type 'conv'"),
        ({"layer_types": ["\x1b[2J", "conv"]}, "", "layers of type ' [2J'"),
        ({"model_type": "jamba"}, "", "unsupported"),
        ({"index_topk": 2048}, "", "index_topk"),
        ({"num_hidden_layers": 3}, "", "layer_types"),
        ({"linear_num_value_heads": 1 << 20}, "", "131072 tokens"),
        ({}, "--kv-cache-dtype int3", "unsupported: KV cache dtype int3"),
        ({}, "--attention-backend XFORMERS", "unsupported: attention backend XFORMERS"),
        ({}, "--vllm-version 0.22", "unsupported: vLLM 0.22"),
        ({}, "--vllm-version 0.37", "unsupported: vLLM 0.37"),
        ({}, "--vllm-version 0.25 --prefix-match-unit 16", "has no --prefix-match-unit"),
        ({}, "--platform cpu", "--mamba-ssm-cache-dtype"),
        ({}, "-pcp 2", "unsupported: -pcp"),
        ({}, "-tp 2", "num_attention_heads"),
        ({}, "--block-size 0", "--block-size"),
        ({}, "--block-size", "needs a value"),
        ({}, "--max-model-len long", "--max-model-len"),
        ({}, "--speculative-config {", "--speculative-config is not JSON"),
        ({}, "--spec-method eagle3", "needs --drafter"),
        ({}, "--spec-method mtp", "--num-speculative-tokens"),
    ],
)
def test_refusals(tmp_path, changes, flags, cause):
    assert_refused(run_plan(write_config(tmp_path, HYBRID | changes), *flags.split()), cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "not JSON"), (b"\x80\x81", "not JSON"), (b"[" * 100_000, "not JSON"), (b"[]", "JSON object")],
    ids=["empty", "binary", "deep", "list"],
)
def test_a_file_that_is_no_config(tmp_path, content, cause):
    (tmp_path / "config.json").write_bytes(content)
    assert_refused(run_plan(tmp_path), cause)


def test_absent_and_oversized_files(tmp_path):
    assert_refused(run_plan(tmp_path), "cannot read")
    with (tmp_path / "config.json").open("wb") as weights:
        weights.truncate(1 << 32)
    assert_refused(run_plan(tmp_path), "16 MiB")


@pytest.mark.slow
def test_a_hub_name_uses_the_saved_login_and_then_the_local_cache(tmp_path):
    config = write_config(tmp_path, HYBRID)
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, self.headers["Authorization"]))
            self.send_response(200 if self.path == "/team/model/resolve/main/config.json" else 401)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", '"b"')
            self.send_header("Content-Length", str(config.stat().st_size))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(config.read_bytes())

    def plan(name, **variables):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        hub = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        command = [sys.executable, "-m", "specwatch", "plan", name]
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1"}
        return subprocess.run(
            command, env=inherited | hub | quiet | variables, capture_output=True, text=True
        )

    (tmp_path / "token").write_text("hush")
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fetched = plan("team/model")
        cached = plan("team/model", HF_HUB_OFFLINE="1")
        seen = set(requests)
        gated = plan("team/other")
        server.shutdown()
    assert (fetched.stdout, fetched.stderr) == (cached.stdout, "") == (run_plan(config).stdout, "")
    assert seen == {("/team/model/resolve/main/config.json", "Bearer hush")}
    assert (gated.returncode, "HTTP 401" in gated.stderr, "hush" in gated.stderr) == (2, True, False)


def test_local_files_load_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "specwatch", "plan", write_config(tmp_path, HYBRID)]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"torch", "httpx", "pandas", "pydantic", "rich", "huggingface_hub", "yaml"}
