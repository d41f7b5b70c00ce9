"""One launch, in each form that people keep it in, gives one answer and shows no key."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch.plan.launch_line import Command, read_pasted, take_flags
from specwatch.plan.shell import split_script
from specwatch_probes.errors import InputError
from tests.layout.planner import run_plan, write_config
from tests.layout.shapes import QWEN_35B

SPECULATION = '{"method": "mtp", "num_speculative_tokens": 2}'
FLAGS = f"-tp 2 --kv-cache-dtype fp8 --speculative-config '{SPECULATION}' --api-key hush1 hush2"
IMAGE = "vllm/vllm-openai:v0.30.0-cu129"

LINES = {
    "docker": f"sudo docker run -it --gpus all --ipc=host -e HF_TOKEN=hush -p8000:8000 -v ./m:/models:ro "
    f"--platform linux/amd64 {IMAGE} --model /models {FLAGS}",
    "positional": f"podman run -d --name vllm -v $PWD:/w {IMAGE} /w/m {FLAGS}",
    "entrypoint": f"docker run --entrypoint vllm {IMAGE} serve m {FLAGS}",
    "shell in docker": f"docker run --entrypoint bash {IMAGE} -c "
    + shlex.quote(f"pip install x && exec vllm serve m {FLAGS}"),
    "uv": f"HF_TOKEN=hush uv run --with vllm==0.30.0 vllm serve m {FLAGS}",
    "flags first": f"uvx vllm@0.30.0 serve {FLAGS} --port 8000 --trust-remote-code m",
    "model after a value": f"uvx vllm@0.30.0 serve {FLAGS} --port 8000 m",
    "module": f"docker run {IMAGE} python3 -m vllm.entrypoints.openai.api_server --model m {FLAGS}",
    "config": f"docker run -v ./:/etc/v {IMAGE} --config /etc/v/serve.yaml --tensor_parallel_size=2",
}
TEXTS = {
    "script": f"""#!/bin/bash
set -e  # it's strict
export HF_TOKEN=hush
MODEL=m; EXTRA="--kv-cache-dtype fp8"
echo "vllm serve is starting"
nohup docker run --user $(id -u):$(id -g) {IMAGE} "$MODEL" \\
  -tp ${{TP:-2}} $EXTRA \\ 
  -sc "{{\\"method\\": \\"mtp\\", \\"num_speculative_tokens\\": 2}}" > log 2>&1 &
touch ran; $(touch ran) `touch ran`
""",  # noqa: W291
    "lost backslashes": f"```bash\n$ uvx vllm@0.30.0 serve m\n  # two GPUs\n  {FLAGS}\n```",
    "compose": f"""
x-common: &common
  image: ${{IMAGE:-{IMAGE}}}
services:
  sidecar: {{image: specwatch, command: serve http://vllm:8000}}
  vllm:
    <<: *common
    environment: [HF_TOKEN=hush]
    volumes: ["./m:/models"]
    healthcheck: {{test: curl localhost}}
    command: >
      /models
      {FLAGS}
""",
    "kubernetes": f"""
kind: Secret
stringData: {{key: hush}}
---
kind: Deployment
spec:
  template:
    spec:
      containers:
        - image: {IMAGE}
          env: [{{name: MODEL, value: m}}, {{name: HF_TOKEN, valueFrom: {{secretKeyRef: {{name: a}}}}}}]
          args: [--model, $(MODEL), -tp, 2, --kv-cache-dtype fp8, -sc, '{SPECULATION}', --api-key=hush]
""",
    "kubernetes with a shell": json.dumps(
        {"containers": [{"image": IMAGE, "command": ["sh", "-c"], "args": [f"cd .\nvllm serve m {FLAGS}"]}]}
    ),
}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m").mkdir()
    write_config(tmp_path / "m", QWEN_35B)
    (tmp_path / "serve.yaml").write_text(
        f"model: m\ntensor-parallel-size: 4\nkv_cache_dtype: fp8\nspeculative-config: {SPECULATION}\n"
        "api-key: [hush]\nenforce-eager: true\n"
    )
    yield answer(run_plan("m", "--vllm-version", "0.30", "--json", *shlex.split(FLAGS)))
    assert not (tmp_path / "ran").exists()


def answer(result):
    assert result.exit_code == 0, result.output
    assert "hush" not in result.output
    return json.loads(result.stdout) | {"ignored_flags": None}


@pytest.mark.parametrize("form", LINES)
def test_typed(expected, form):
    assert answer(run_plan("--json", *shlex.split(LINES[form]))) == expected


@pytest.mark.parametrize("form", [*LINES, *TEXTS])
def test_quoted_or_on_standard_input(expected, form):
    text = (LINES | TEXTS)[form]
    assert answer(run_plan(text, "--json")) == expected
    assert answer(run_plan("-", "--json", stdin="\ufeff" + text.replace("\n", "\r\n"))) == expected


def test_what_is_typed_overrides_the_file(expected, tmp_path):
    (tmp_path / "compose.yaml").write_text(TEXTS["compose"].replace("./m:", "./absent:"))
    report = answer(run_plan("--vllm-version", "0.32", "compose.yaml", "--model", "m", "--json"))
    assert (report["vllm_version"], report["caches"]) == ("0.32", expected["caches"])


@pytest.mark.parametrize(
    ("image", "version", "platform"),
    [
        ("vllm/vllm-openai:v0.24.0-ubuntu2404", "0.24", None),
        ("registry:5000/vllm/vllm-openai-cpu:v0.32.0@sha256:00", "0.32", "cpu"),
        ("quay.io/ascend/vllm-ascend:v0.23.0rc1-a3", "0.23", "ascend"),
        ("rocm/vllm:rocm7.0.0_vllm_0.25.1_20261210", "0.25", "rocm"),
        ("nvcr.io/nvidia/vllm:26.10-py3", None, None),
        ("vllm/vllm-openai:gemma4-0505-cu130", None, None),
        ("team/server:0.30.1", None, None),
    ],
)
def test_the_image_gives_version_and_platform(image, version, platform):
    command = Command([], image=image)
    assert (command.version, command.platform) == (version, platform)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no `vllm serve` line"),
        ("services:\n  db: {image: postgres, command: -c x=hush}", "holds no `vllm serve` line"),
        ("vllm serve m\nvllm serve m -tp 2", "starts vLLM 2 times"),
        ("vllm serve m --api-key 'hush", "quotation"),
        ("args: [--api-key, hush\nimage: {{ x }}", "not valid YAML at line 2"),
        ("vllm serve $MODEL", "does not set that variable"),
        ("VLLM_MLA_DISABLE=1 vllm serve m", "unsupported: VLLM_MLA_DISABLE"),
        ("docker run vllm/vllm-tpu:latest m", "unsupported: the image is for tpu"),
        ("vllm serve --config absent.yaml", "cannot read the vLLM config"),
        ("A=xx\n" + "A=$A$A\n" * 40, "over 65,536 characters"),
        ("#" * 300_000, "up to 256 KiB"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals(expected, text, cause):
    result = run_plan("-", stdin=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "hush" not in result.stderr


def test_flags_are_taken_from_a_line_that_is_to_be_run():
    line = "A=1 python -m x --port 1 m -sc.method mtp --enforce-eager -sc.num_speculative_tokens=3"
    assert take_flags([line], ["--port", "-sc"]) == (
        {"A": "1"},
        ["python", "-m", "x", "m", "--enforce-eager"],
        {"--port": "1", "-sc": '{"method": "mtp", "num_speculative_tokens": 3}'},
    )


@given(st.lists(st.text(st.characters(exclude_characters="\r")), min_size=1))
def test_quoted_words_come_back_whole(words):
    assert split_script(shlex.join(words), {}) == [words]


PIECES = [*"vllm serve docker run -e --model image: args: command: - [ ] { } ' \" \\ $A A= ; # *a &a".split()]


@given(st.lists(st.sampled_from([*PIECES, " ", " ", "\n"])).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        command = read_pasted(text)
    except InputError:
        return
    assert all(isinstance(word, str) for word in command.arguments)


def test_a_flag_may_be_shortened_and_the_model_may_follow_a_token(expected):
    flags = shlex.split(
        FLAGS.replace("--kv-cache-dtype", "--kv-cache-d").replace("--kv_cache_dtype", "--kv_cache_d")
    )
    assert flags != shlex.split(FLAGS)

    assert (
        answer(run_plan("--vllm-version=0.30", "--json", "vllm", "serve", "--hf-token", "hush", "m", *flags))
        == expected
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [("vllm serve https://me:hush@host/m", "is a URL"), ("vllm serve m --mamba 1", "could be")],
)
def test_a_url_and_an_ambiguous_flag_are_refused(expected, line, cause):
    result = run_plan("-", stdin=line)

    assert (result.exit_code, cause in result.stderr, "hush" in result.output) == (2, True, False)
