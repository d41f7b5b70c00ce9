"""Random layouts, through our arithmetic and through vLLM 0.32's own functions."""

import json
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from specwatch.layout.launch import Launch
from specwatch.layout.predict import predict
from specwatch.plan.fields import Fields
from specwatch.plan.model_config import read_model
from specwatch_probes.errors import InputError

pytestmark = pytest.mark.lab

FULL, WINDOW, STATE = "full_attention", "sliding_attention", "linear_attention"
# The function of vLLM that raises, and our name for that refusal.
REFUSALS = {
    "unify_kv_cache_spec_page_size": "page-indivisible",
    "resolve_kv_cache_block_sizes": "prefix-match-unit",
    "_promote_local_kv_cache_specs": "hybrid-manager",
    "merge_window_sizes": "hybrid-manager",
    "select_common_block_size": "kernel-block",
    "compute_layout_strides": "padded-split",
    "ensure_divisibility": "bad input",
    "kda_state_dtype": "bad input",
}


def random_model(rng, family):
    pick = rng.choice
    patterns = {
        "llama": [[FULL], [WINDOW], [WINDOW, FULL], [WINDOW, WINDOW, WINDOW, FULL]],
        "deepseek_v3": [[FULL]],
    }
    layers = pick(patterns.get(family, [[STATE, FULL], [STATE, STATE, STATE, FULL]])) * rng.randint(1, 6)
    config = {
        "model_type": family,
        "num_hidden_layers": len(layers),
        "layer_types": layers,
        "max_position_embeddings": 262144,
        "num_attention_heads": 96,
        "num_key_value_heads": pick([1, 2, 4, 8, 12, 36]),
        "head_dim": pick([32, 64, 96, 128, 256]),
        "sliding_window": pick([512, 2048]),
    }
    if family in ("deepseek_v3", "kimi_linear"):
        config |= {"kv_lora_rank": pick([256, 512]), "qk_rope_head_dim": 64}
    if family == "kimi_linear":
        config["linear_attn_config"] = {
            "kda_layers": [number for number, kind in enumerate(layers, 1) if kind == STATE],
            "num_heads": pick([6, 32, 64, 96]),
            "head_dim": pick([64, 128]),
            "short_conv_kernel_size": 4,
        }
    if family == "qwen3_next":
        config |= {
            "linear_num_key_heads": pick([4, 16]),
            "linear_num_value_heads": pick([6, 16, 32, 48, 64]),
            "linear_key_head_dim": pick([64, 128]),
            "linear_value_head_dim": pick([96, 128]),
            "linear_conv_kernel_dim": pick([2, 4]),
        }
    if family == "granitemoehybrid":
        config |= {
            "mamba_n_heads": pick([24, 48, 128]),
            "mamba_d_head": pick([64, 80]),
            "mamba_d_state": pick([64, 128]),
            "mamba_n_groups": pick([1, 8]),
            "mamba_d_conv": 4,
            "mamba_chunk_size": 256,
        }
    return config


def random_backend(rng, config):
    mla = ["TRITON_MLA", "FLASHINFER_MLA", "FLASHMLA", "CUTLASS_MLA"]
    return rng.choice(mla if "kv_lora_rank" in config else ["FLASH_ATTN", "FLASHINFER"])


def random_case(rng):
    pick = rng.choice
    target = random_model(
        rng, pick(["llama", "deepseek_v3", "qwen3_next", "kimi_linear", "granitemoehybrid"])
    )
    # An all-window target passes its window on to the drafter while models load, which the driver skips.
    has_drafter = rng.random() < 0.85 and set(target["layer_types"]) != {WINDOW}
    drafter = random_model(rng, pick(["llama"] * 4 + ["deepseek_v3"])) if has_drafter else None
    return {
        "target": target,
        "drafter": drafter,
        "draft_backend": random_backend(rng, drafter) if drafter else None,
        "draft_tokens": rng.randint(1, 15) if drafter else 0,
        "options": {
            "tensor_parallel_size": pick([1, 2, 4]),
            "attention_backend": random_backend(rng, target),
            "kv_cache_dtype": pick(["auto", "auto", "fp8"]),
            "mamba_cache_dtype": pick(["auto", "auto", "float32"]),
            "mamba_ssm_cache_dtype": pick(["auto", "float32", "bfloat16"] * 4 + ["float16"]),
            "block_size": pick([None] * 6 + [16, 48, 64, 128, 256, 1536]),
            "prefix_match_unit": pick([None] * 9 + [16, 64, 128]),
            "enable_prefix_caching": rng.random() < 0.9,
            "disable_hybrid_kv_cache_manager": rng.random() < 0.05,
        },
    }


def our_outcome(case):
    launch = Launch(
        target=read_model(Fields(case["target"], "target")),
        drafter=read_model(Fields(case["drafter"], "drafter")) if case["drafter"] else None,
        method="draft_model" if case["drafter"] else None,
        version=(0, 32),
        draft_backend=case["draft_backend"],
        draft_tokens=case["draft_tokens"],
        **case["options"],
    )
    try:
        layout = predict(launch)
    except InputError:
        return "bad input"
    if layout.crash:
        return layout.crash.signature
    return {
        "attention_block": layout.attention_block,
        "group_blocks": layout.group_blocks,
        "pages": sorted({cache.page for cache in layout.caches}),
        "scheduler_block": layout.scheduler_block,
        "hit_alignment": layout.hit_alignment,
    }


def test_a_thousand_random_layouts_agree_with_vllm(lab_python, tmp_path):
    rng = random.Random(52804)
    cases = [random_case(rng) for _ in range(1000)]
    cases_file, results_file = tmp_path / "cases.json", tmp_path / "results.json"
    cases_file.write_text(json.dumps(cases))
    # -P keeps this folder's modules from hiding vLLM's imports.
    command = [lab_python, "-P", Path(__file__).with_name("layout_driver.py"), cases_file, results_file]
    subprocess.run(command, check=True)
    theirs = [
        REFUSALS.get(result.get("refused_in"), result) for result in json.loads(results_file.read_text())
    ]

    outcomes = zip(map(our_outcome, cases), theirs, cases, strict=True)
    disagreements = [outcome for outcome in outcomes if outcome[0] != outcome[1]]
    assert not disagreements, f"{len(disagreements)} differ; ours, vLLM's, the case: {disagreements[:4]}"
    kinds = Counter(result if isinstance(result, str) else "starts" for result in theirs)
    print(dict(kinds))
    assert set(kinds) == {"starts", *REFUSALS.values()}
    assert kinds["starts"] >= 500
