"""One small model of each family. The figures follow from its heads by hand."""

import pytest

from tests.layout.planner import plan_report, run_plan, write_config
from tests.layout.shapes import WIDE_DRAFTER, WINDOW_DRAFTER

FULL, WINDOW = "full_attention", "sliding_attention"
PLAIN = {
    "model_type": "llama",
    "num_hidden_layers": 12,
    "max_position_embeddings": 131072,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
MLA = PLAIN | {"model_type": "deepseek_v3", "kv_lora_rank": 512, "qk_rope_head_dim": 64}
GEMMA = PLAIN | {
    "model_type": "gemma4",
    "layer_types": ([WINDOW] * 5 + [FULL]) * 2,
    "sliding_window": 1024,
    "num_key_value_heads": 16,
    "head_dim": 256,
    "global_head_dim": 512,
    "num_global_key_value_heads": 4,
    "attention_k_eq_v": True,
}
MIMO = PLAIN | {
    "model_type": "mimo_v2_flash",
    "hybrid_layer_pattern": ([1] * 5 + [0]) * 2,
    "sliding_window_size": 128,
    "num_key_value_heads": 4,
    "head_dim": 192,
    "v_head_dim": 128,
    "swa_num_key_value_heads": 8,
    "swa_head_dim": 192,
    "swa_v_head_dim": 128,
}


@pytest.mark.parametrize(
    ("config", "flags", "caches", "alignment"),
    [
        (GEMMA, "", {(10, 64, 64 * 16 * 1024), (2, 128, 128 * 4 * 2048)}, 128),
        (GEMMA | {"num_kv_shared_layers": 6}, "", {(5, 64, 1 << 20), (1, 128, 1 << 20)}, 128),
        (MIMO, "", {(10, 64, 64 * 8 * 640), (2, 128, 128 * 4 * 640)}, 128),
        (PLAIN | {"model_type": "minimax_m2", "attn_type_list": [1] * 12}, "", {(12, 64, 1 << 18)}, 64),
        (
            PLAIN | {"model_type": "llama4", "attention_chunk_size": 8192},
            "",
            {(9, 64, 1 << 18), (3, 64, 1 << 18)},
            64,
        ),
        (PLAIN, "--kv-cache-dtype nvfp4", {(12, 64, 64 * 8 * 2 * (64 + 8))}, 64),
        (MLA, "-tp 8 -dcp 4", {(12, 64, 64 * 576 * 2)}, 256),
    ],
    ids=["gemma4", "gemma4-shared", "mimo", "minimax-m2", "llama4", "nvfp4", "dcp"],
)
def test_its_layers_blocks_and_pages(tmp_path, config, flags, caches, alignment):
    report = plan_report(tmp_path, config, flags)

    assert {(each["layers"], each["block_size"], each["page_bytes"]) for each in report["caches"]} == caches
    assert (report["verdict"], report["hit_alignment"]) == ("sound", alignment)


@pytest.mark.parametrize(
    ("target", "flags", "drafter", "crash"),
    [
        (PLAIN, "-tp 8 -dcp 2", None, "context-parallel"),
        (MLA, "-tp 4 -dcp 2 --spec-method eagle --spec-tokens 3", WINDOW_DRAFTER, "context-parallel"),
        (MLA, "--vllm-version 0.25 --spec-tokens 3", WINDOW_DRAFTER, "draft-unsupported"),
    ],
)
def test_what_vllm_refuses(tmp_path, target, flags, drafter, crash):
    assert plan_report(tmp_path, target, flags, drafter)["crash"] == crash


def test_a_drafter_that_context_parallelism_leaves_whole_is_not_guessed_at(tmp_path):
    drafter = write_config(tmp_path, WIDE_DRAFTER, "drafter.json")

    done = run_plan(
        write_config(tmp_path, MLA), "-tp", 4, "-dcp", 2, "--drafter", drafter, "--spec-tokens", 3
    )

    assert done.exit_code == 2
    assert "context parallelism beside a dflash drafter" in done.stderr
