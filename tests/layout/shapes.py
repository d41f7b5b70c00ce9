"""Configs with the cache shapes of well-known models."""

from tests.lab.models import drafter, hybrid


def qwen(value_heads, **changes):
    """Qwen3-Next-80B has 32 value heads, as has Qwen3.5-35B. Qwen3.5-122B has 64."""
    return hybrid(16, head_dim=256, num_key_value_heads=2, linear_num_key_heads=16) | {
        "linear_num_value_heads": value_heads,
        **changes,
    }


QWEN_35B = qwen(32, model_type="qwen3_5_moe_text", mamba_ssm_dtype="float32", mtp_num_hidden_layers=1)
QWEN_122B = qwen(64, model_type="qwen3_5_moe_text", mamba_ssm_dtype="float32")
WIDE_DRAFTER = drafter(8, head_dim=128, architectures=["DFlashDraftModel"])
# At 4 ranks a token takes 512 bytes here, and 1152 in KIMI.
WINDOW_DRAFTER = drafter(4, head_dim=128, sliding_window=2048, layer_types=["sliding_attention"])
KIMI = {
    "model_type": "kimi_linear",
    "num_hidden_layers": 2,
    "num_attention_heads": 96,
    "max_position_embeddings": 262144,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "linear_attn_config": {"kda_layers": [1], "num_heads": 96, "head_dim": 128, "short_conv_kernel_size": 4},
}
DEEPSEEK_V4 = {
    "model_type": "deepseek_v4",
    "num_hidden_layers": 3,
    "num_attention_heads": 64,
    "head_dim": 512,
    "index_head_dim": 128,
    "compress_ratios": [0, 4, 128],
}
NEMOTRON_SUPER = {
    "model_type": "nemotron_h",
    "num_hidden_layers": 4,
    "hybrid_override_pattern": "ME*E",
    "max_position_embeddings": 262144,
    "num_nextn_predict_layers": 1,
    "num_attention_heads": 32,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "mamba_num_heads": 128,
    "mamba_head_dim": 64,
    "ssm_state_size": 128,
    "n_groups": 8,
    "conv_kernel": 4,
    "chunk_size": 128,
}
