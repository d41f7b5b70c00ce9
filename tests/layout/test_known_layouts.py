"""Layouts that real servers logged, or that vLLM's own functions gave."""

import csv
import json

import pytest

from tests.lab.models import MODELS
from tests.layout.planner import block_and_padding, grid
from tests.layout.shapes import (
    DEEPSEEK_V4,
    KIMI,
    NEMOTRON_SUPER,
    QWEN_35B,
    QWEN_122B,
    WIDE_DRAFTER,
    WINDOW_DRAFTER,
    qwen,
)

CPU = "--vllm-version 0.32 --platform cpu --mamba-ssm-cache-dtype float32 --enable-prefix-caching"


@pytest.mark.parametrize(
    ("target", "drafter", "block", "prompt", "expected", "hit", "verdict"),
    [
        ("hybrid", None, 128, 3000, ([384, 384], 384, 384), 2688, "sound"),
        ("hybrid", "drafter-matched", 128, 3000, ([384, 384, 384], 384, 384), 2688, "sound"),
        ("hybrid", "drafter-narrow", 128, 3000, ([384, 384, 1152], 1152, 1152), 2304, "blow-up"),
        ("hybrid-wide", "drafter-window", 1536, 3500, ([1536, 1536, 1536], 1536, 1536), 3072, "sound"),
    ],
)
def test_lab_servers(plan, target, drafter, block, prompt, expected, hit, verdict):
    flags = f"{CPU} --block-size {block} --prompt-tokens {prompt} --spec-tokens {3 if drafter else 0}"
    report = plan(MODELS[target], flags, MODELS.get(drafter))
    assert (grid(report), report["replay_hit_tokens"], report["verdict"]) == (expected, hit, verdict)


def test_tiny_hybrid_follows_its_state(plan):
    assert block_and_padding(plan(MODELS["hybrid"], CPU)) == (384, 9.92)
    assert block_and_padding(plan(MODELS["hybrid"], f"{CPU} --spec-tokens 3")) == (384, 7.46)
    assert plan(MODELS["hybrid"], f"{CPU} --mamba-ssm-cache-dtype bfloat16")["attention_block_size"] == 256


def test_qwen3_next(plan):
    assert block_and_padding(plan(qwen(32), "--vllm-version 0.23")) == (544, 1.49)
    assert plan(qwen(32), "--vllm-version 0.23 -tp 4")["attention_block_size"] == 272
    assert plan(qwen(32))["attention_block_size"] == 576


def test_nemotron_with_its_mtp_head(plan):
    report = plan(NEMOTRON_SUPER, "--vllm-version 0.23 --kv-cache-dtype fp8 --spec-tokens 3")
    assert (report["method"], report["attention_block_size"], report["hit_alignment"]) == ("mtp", 8432, None)


def test_narrow_window_drafter_blows_the_grid_up(plan):
    flags = "-tp 4 --spec-tokens 7 --prompt-tokens 70000 --enable-prefix-caching --vllm-version"
    stock = plan(KIMI, f"{flags} 0.29", WINDOW_DRAFTER)
    assert grid(stock) == ([1536, 1536, 3456], 13824, 13824)
    assert (stock["tokens_lost_per_request"], stock["hit_rate_points_lost"]) == (6912, 9.87)
    [patched] = stock["patches"]
    assert (grid(patched), patched["tokens_lost_per_request"]) == (([1536] * 3, 1536, 1536), 768)
    assert stock["alternatives"][0]["changes"] == ["upgrade to vLLM 0.30"]

    assert plan(KIMI, f"{flags} 0.27", WINDOW_DRAFTER)["crash"] == "window-partial-hit"
    assert grid(plan(KIMI, f"{flags} 0.30", WINDOW_DRAFTER)) == ([1536] * 3, 1536, 1536)
    fixed_kernel = plan(KIMI, f"""{flags} 0.36 -sc '{{"attention_backend": "FLASHINFER"}}'""", WINDOW_DRAFTER)
    assert fixed_kernel["hit_alignment"] == 13824
    assert "FLASH_ATTN" in fixed_kernel["alternatives"][0]["changes"][0]


def test_wide_drafter_on_a_padded_hybrid_page(plan):
    flags = "--spec-tokens 12 --enable-prefix-caching --vllm-version"
    old = plan(QWEN_122B, f"{flags} 0.23", WIDE_DRAFTER)
    assert (block_and_padding(old), old["crash"], grid(old)) == ((2240, 0.54), "page-unify", (None,) * 3)
    assert [(patch["patch"], patch["hit_alignment"]) for patch in old["patches"]] == [
        ("scale-then-pad", 4480)
    ]
    for version in ("0.26", "0.32"):
        report = plan(QWEN_122B, f"{flags} {version}", WIDE_DRAFTER)
        assert grid(report) == ([2240, 4480, 2240], 4480, 4480)
        assert (report["verdict"], report["tokens_lost_per_request"]) == ("sound", 2240 + 4480)
    newest = plan(QWEN_122B, f"{flags} 0.35", WIDE_DRAFTER)
    assert (grid(newest), newest["tokens_lost_per_request"]) == (([1152, 2304, 1152], 2304, 2304), 1152)


def test_deepseek_v4(plan):
    report = plan(DEEPSEEK_V4, "--vllm-version 0.23")
    assert grid(report) == ([256, 64, 4, 8], 256, 256)
    assert [cache["page_bytes"] for cache in report["caches"][:4]] == [37440, 1728, 8640, 37440]
    small = plan(DEEPSEEK_V4, "--vllm-version 0.23 --block-size 128")
    assert small["crash"] == "swa-page"
    assert [(patch["crash"], patch["scheduler_block_size"]) for patch in small["patches"]] == [(None, 128)]
    assert small["alternatives"][0]["changes"] == ["--block-size 256"]
    assert plan(DEEPSEEK_V4, "--block-size 128")["crash"] == "kernel-block"


def test_ascend(plan):
    report = plan(QWEN_35B, "--platform ascend -tp 8 --spec-tokens 3")
    assert (block_and_padding(report), report["hit_alignment"]) == ((512, 2.29), 512)
    assert {cache["page_bytes"] for cache in report["caches"]} == {536576}
    assert plan(MODELS["hybrid"], "--platform ascend")["crash"] == "ascend-align"


def test_ascend_hits_only_in_align_mode(plan):
    flags = "--platform ascend --vllm-version 0.23 --enable-prefix-caching --max-num-batched-tokens 8192"
    report = plan(NEMOTRON_SUPER, f"{flags} --prompt-tokens 70000")
    assert (report["verdict"], report["replay_hit_tokens"]) == ("blow-up", 0)
    assert ["--mamba-cache-mode align"] in [option["changes"] for option in report["alternatives"]]
    inner = {"connectors": [{"kv_connector": "AscendStoreConnector"}]}
    store = json.dumps({"kv_connector": "MultiConnector", "kv_connector_extra_config": inner})
    flags += f" --kv-transfer-config '{store}'"
    assert plan(NEMOTRON_SUPER, flags)["crash"] == "ascend-cache-mode"
    assert plan(NEMOTRON_SUPER, f"{flags} --mamba-cache-mode align")["hit_alignment"] == 8192


def test_match_unit_cures_a_narrow_full_attention_drafter(plan):
    report = plan(MODELS["hybrid"], f"{CPU} --spec-tokens 3", MODELS["drafter-narrow"])
    best = report["alternatives"][0]
    assert (best["changes"], best["hit_alignment"]) == (["--prefix-match-unit 128"], 128)
    assert "--prefix-match-unit 128" in report["remedy"]


def test_public_cases(plan, samples):
    with (samples / "index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
    cases = [(row["file"], case) for row in rows for case in json.loads(row["expected"]).get("cases", [])]
    assert len(cases) >= 5
    for file, case in cases:
        flags = f"--vllm-version 0.23 -tp {case['tp']} --num-speculative-tokens {case['k']}"
        report = plan(json.loads((samples / file).read_text()), flags)
        assert report["mamba_page_bytes"] == case["mamba_page_bytes"]
        assert block_and_padding(report) == (case["block_size"], case["padding_pct"])


def test_public_configs(plan, samples):
    def caches(target, drafter=None):
        configs = [
            name and json.loads((samples / f"configs/{name}.json").read_text()) for name in (target, drafter)
        ]
        report = plan(configs[0], "--vllm-version 0.32" + " --spec-tokens 7" * bool(drafter), configs[1])
        return {
            cache["name"]: (
                cache["layers"],
                (cache["page_bytes"] - cache["padding_bytes"]) // cache["block_size"],
            )
            for cache in report["caches"]
        }

    assert caches("kimi-k3")["target MLA"] == (24, 576 * 2)
    assert caches("kimi-k3")["target mamba"][0] == 69
    assert caches("deepseek-v4-flash")["target sliding window"] == (43, 584)
    assert caches("qwen3.5-35b-a3b", "qwen3.5-35b-a3b-dflash")["drafter full attention"] == (8, 2048)
    assert caches("qwen3.5-122b-a10b", "qwen3.6-27b-dflash")["drafter sliding window"] == (4, 4096)
