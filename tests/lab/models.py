"""The lab's models. `python models.py DIR` puts them into the lab folder.

Those in MODELS have no weights and run with `--load-format dummy`. Their text is noise,
but vLLM's scheduler, block sizes and prefix cache are the real ones.
"""

import json
import shutil
import sys
from pathlib import Path

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
# What DFlash puts at the positions that it drafts: a special token that no text holds.
MASK_TOKEN = 16

COMMON = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "head_dim": 64,
    "vocab_size": 49152,
    "max_position_embeddings": 65536,
    "torch_dtype": "bfloat16",
    "hidden_act": "silu",
    "bos_token_id": 1,
    "eos_token_id": 2,
    "rms_norm_eps": 1e-6,
}


def hybrid(heads, **changes):
    return {
        **COMMON,
        "architectures": ["Qwen3NextForCausalLM"],
        "model_type": "qwen3_next",
        "num_hidden_layers": 2,
        "layer_types": ["linear_attention", "full_attention"],
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "num_experts": 2,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 128,
        "shared_expert_intermediate_size": 128,
        **changes,
    }


def drafter(heads, **changes):
    return {
        **COMMON,
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": 64 * heads,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        **changes,
    }


def head(kv_heads, **changes):
    """A drafter that reads the hidden states of `hybrid-deep`, and so has its width."""
    return drafter(3, num_key_value_heads=kv_heads, **changes)


def dflash_head(kv_heads, **changes):
    return head(
        kv_heads,
        architectures=["DFlashDraftModel"],
        model_type="qwen3",
        num_attention_heads=6,
        dflash_config={"mask_token_id": MASK_TOKEN, "target_layer_ids": [0, 2]},
        **changes,
    )


MODELS = {
    "hybrid": hybrid(3),
    "drafter-matched": drafter(3),
    "drafter-narrow": drafter(1),
    "hybrid-wide": hybrid(9, head_dim=32),
    "drafter-window": drafter(4, head_dim=32, sliding_window=512, layer_types=["sliding_attention"]),
    "drafter-full": drafter(4, head_dim=32),
    # Deep enough for the layers that EAGLE-3 and DFlash read, and with an MTP layer.
    "hybrid-deep": hybrid(
        3,
        hidden_size=192,
        num_hidden_layers=4,
        layer_types=["linear_attention", "full_attention"] * 2,
        num_nextn_predict_layers=1,
    ),
    "eagle-matched": head(3),
    "eagle3-narrow": head(
        1, architectures=["LlamaForCausalLMEagle3"], eagle_aux_hidden_state_layer_ids=[1, 2, 3]
    ),
    "dflash-wide": dflash_head(6),
    "dflash-window": dflash_head(
        2, use_sliding_window=True, sliding_window=512, layer_types=["sliding_attention"]
    ),
}


def link_real_model(lab, name):
    """vLLM runs in the lab folder and finds the model there by its name, so no start asks the hub."""
    link = lab / name
    if not (link / "model.safetensors").exists():
        from huggingface_hub import snapshot_download

        snapshot = snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(snapshot)


def write_dummy_model(lab, name):
    folder = lab / "models" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(MODELS[name], indent=1))
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(lab / SMALL / file, folder / file)


if __name__ == "__main__":
    lab = Path(sys.argv[1])
    for name in (SMALL, LARGE):
        link_real_model(lab, name)
    for name in MODELS:
        write_dummy_model(lab, name)
