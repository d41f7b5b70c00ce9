"""Random layouts, through our arithmetic and through the functions and schedulers of three vLLM releases."""

import json
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from specwatch.layout import versions
from specwatch.layout.launch import Launch
from specwatch.layout.predict import predict
from specwatch.layout.reuse import hits
from specwatch.plan.fields import Fields
from specwatch.plan.model_config import read_model
from specwatch_probes.errors import InputError
from tests.lab.server import lab_folder

pytestmark = pytest.mark.lab

FULL, WINDOW, STATE = "full_attention", "sliding_attention", "linear_attention"
# More would make the scheduler slow, and show nothing new.
MOST_GROUPS = 12
# The function of vLLM that raises, and our name for that refusal.
REFUSALS = {
    "unify_kv_cache_spec_page_size": "page-indivisible",
    "unify_kv_cache_spec_page_size asserts": "page-unify",
    "validate_block_size asserts": "batch-budget",
    "__init__ asserts": "hash-block",
    "get_kv_cache_spec asserts": "draft-unsupported",
    "unify_hybrid_kv_cache_specs": "hybrid-manager",
    "_reshape_attention_kv_cache": "padded-split",
    "resolve_kv_cache_block_sizes": "prefix-match-unit",
    "_promote_local_kv_cache_specs": "hybrid-manager",
    "merge_window_sizes": "hybrid-manager",
    "select_common_block_size": "kernel-block",
    "compute_layout_strides asserts": "padded-split",
    "ensure_divisibility asserts": "bad input",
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


def random_case(rng, version):
    pick = rng.choice
    target = random_model(
        rng, pick(["llama", "deepseek_v3", "qwen3_next", "kimi_linear", "granitemoehybrid"])
    )
    # An all-window target passes its window on to the drafter while models load, which the driver skips.
    has_drafter = rng.random() < 0.85 and set(target["layer_types"]) != {WINDOW}
    drafter = random_model(rng, pick(["llama"] * 4 + ["deepseek_v3"])) if has_drafter else None
    # 0.25 takes MLA layers of two widths for one, and allocates the wrong page.
    if drafter and version < (0, 26) and "kv_lora_rank" in target.keys() & drafter.keys():
        drafter["kv_lora_rank"] = target["kv_lora_rank"]
    options = {
        "tensor_parallel_size": pick([1, 2, 4]),
        "attention_backend": random_backend(rng, target),
        "kv_cache_dtype": pick(["auto", "auto", "fp8"]),
        "mamba_cache_dtype": pick(["auto", "auto", "float32"]),
        "mamba_ssm_cache_dtype": pick(["auto", "float32", "bfloat16"] * 4 + ["float16"]),
        "block_size": pick([None] * 6 + [16, 48, 64, 128, 256, 1536]),
        "enable_prefix_caching": rng.random() < 0.9,
        "disable_hybrid_kv_cache_manager": rng.random() < 0.05,
        "max_num_batched_tokens": pick([2048, 8192, 16384]),
        "gdn_prefill_backend": pick([None, "triton"]),
    }
    # vLLM holds the shards to the KV heads, and refuses them beside a window, in steps that the driver skips.
    can_shard = "kv_lora_rank" in target and not (drafter and WINDOW in drafter["layer_types"])
    options["decode_context_parallel_size"] = (
        pick([1, 1, options["tensor_parallel_size"]]) if can_shard else 1
    )
    if version >= versions.FINE_GRAINED_HITS:
        options["prefix_match_unit"] = pick([None] * 6 + [16, 64, 128])
    if version >= versions.JUNCTION_FLAG_RENAMED:
        options["enable_mamba_shared_prefix_checkpoint"] = rng.random() < 0.4
    return {
        "target": target,
        "drafter": drafter,
        "method": pick(["draft_model", "eagle"]) if drafter else None,
        "draft_backend": random_backend(rng, drafter) if drafter else None,
        "draft_tokens": rng.randint(1, 15) if drafter else 0,
        "options": options,
        "saves_every": None,
        "traffic": [],
    }


def random_traffic(rng, layout):
    """A replay, a shared prefix and a chat, each at a length that is often on the edge of a block."""
    span = max(layout.hit_alignment, layout.attention_block, 256)

    def length():
        anywhere = rng.randint(span // 2, 4 * span)
        return rng.choice([anywhere, anywhere, anywhere + rng.choice([0, 1, 3]) - anywhere % (span // 2)])

    replay, prefix, ending, first, growth = length(), length(), rng.randint(1, span), length(), length() // 4
    chat = [(first + growth * turn,) * 2 for turn in range(5)]
    return [[(replay, replay)] * 4, [(prefix, prefix + ending)] * 4, chat]


def our_outcome(case, version, rng=None):
    """Also fills in what the driver cannot know without a GPU, and with `rng` the prompts to send."""
    launch = Launch(
        target=read_model(Fields(case["target"], "target")),
        drafter=read_model(Fields(case["drafter"], "drafter")) if case["drafter"] else None,
        version=version,
        **{name: case[name] for name in ("method", "draft_backend", "draft_tokens")},
        **case["options"],
    )
    case["saves_every"] = launch.saves_every
    try:
        layout = predict(launch)
    except InputError:
        return "bad input"
    if layout.crash:
        return layout.crash.signature
    if layout.rules:
        case["kernel_saves_every"] = layout.rules.saves_every
    if rng and layout.rules and len(layout.group_blocks) <= MOST_GROUPS and layout.hit_alignment <= 8192:
        case["traffic"] = random_traffic(rng, layout)
    return {
        "attention_block": layout.attention_block,
        "group_blocks": layout.group_blocks,
        "pages": sorted({cache.page for cache in layout.caches}),
        "scheduler_block": layout.scheduler_block,
        "hit_alignment": layout.hit_alignment,
        "hits": [hits(layout.rules, prompts) for prompts in case["traffic"]],
    }


def compare(python, source, version, folder, seed, with_traffic):
    """Ours, vLLM's and the case, for a thousand cases."""
    rng = random.Random(seed)
    cases = [random_case(rng, version) for _ in range(1000)]
    ours = [our_outcome(case, version, rng if n < with_traffic else None) for n, case in enumerate(cases)]
    cases_file, results_file = folder / "cases.json", folder / "results.json"
    cases_file.write_text(json.dumps(cases))
    # -P keeps this folder's modules from hiding vLLM's imports.
    command = [python, "-P", Path(__file__).with_name("layout_driver.py"), cases_file, results_file]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(source or "")})
    results = json.loads(results_file.read_text())
    older = {"resolve_kv_cache_block_sizes": "context-parallel"} if version < versions.SHARDED_GROUPS else {}
    theirs = [(REFUSALS | older).get(result.get("refused_in"), result) for result in results]
    return list(zip(ours, theirs, cases, strict=True))


@pytest.mark.parametrize(
    "release", [pytest.param("0.25.1", marks=pytest.mark.exhaustive), "0.32.0", "0.36.0"]
)
def test_a_thousand_random_layouts_and_their_hits_agree_with_vllm(lab_python, tmp_path, release):
    source = None if release == "0.32.0" else lab_folder() / "sources" / release
    assert source is None or source.is_dir(), "Run tests/lab/install.sh."
    version = (0, int(release.split(".")[1]))
    outcomes = compare(lab_python, source, version, tmp_path, seed=52804, with_traffic=200)

    disagreements = [outcome for outcome in outcomes if outcome[0] != outcome[1]]
    assert not disagreements, f"{len(disagreements)} differ; ours, vLLM's, the case: {disagreements[:4]}"
    kinds = Counter(theirs if isinstance(theirs, str) else "starts" for _, theirs, _ in outcomes)
    sends = [hit for _, theirs, case in outcomes if case["traffic"] for run in theirs["hits"] for hit in run]
    print(dict(kinds), f"{len(sends)} sends, of which {sum(map(bool, sends))} hit")
    assert len(kinds) >= 6
    assert kinds["starts"] >= 400
    assert sum(map(bool, sends)) >= 300
