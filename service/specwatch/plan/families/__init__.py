"""The table of model families. A model type without a row must have plain attention, or it is refused."""

from collections.abc import Callable
from typing import NamedTuple

from specwatch.layout import versions
from specwatch.layout.models import Model
from specwatch.plan.families import attention, hybrids, sparse
from specwatch.plan.fields import Fields


class Family(NamedTuple):
    # Adds the layers to a model that has only the fields common to all.
    read: Callable[[Fields, Model], Model]
    # The fields that would refuse a model of another family, as a regular expression.
    fields: str = ""
    since: versions.Version = versions.OLDEST


PLAIN = Family(attention.plain)
_LINEAR, _MAMBA = r"(linear|mamba)_\w+", r"(mamba|ssm|conv)_\w+"
_ROWS = {
    "qwen3_next qwen3_5 qwen3_5_moe": Family(hybrids.qwen, _LINEAR),
    "qwen4_exp": Family(sparse.qwen_flash, rf"{_LINEAR}|indexer_budget", since=(0, 29)),
    "kimi_linear": Family(hybrids.kimi, _LINEAR),
    "nemotron_h": Family(hybrids.nemotron, _MAMBA),
    "granitemoehybrid": Family(hybrids.granite, _MAMBA),
    "falcon_h1": Family(hybrids.falcon, _MAMBA),
    "deepseek_v32 glm_moe_dsa": Family(sparse.sparse_mla, "index_topk"),
    "glm5_next": Family(sparse.glm_flash, rf"{_LINEAR}|index_topk", since=(0, 30)),
    "minimax_m3": Family(sparse.minimax_m3, "sparse_attention_config", since=(0, 24)),
    "deepseek_v4": Family(sparse.deepseek_v4, "index_topk|compress_ratios"),
    "deepseek_v41": Family(sparse.deepseek_v41, "index_topk|compress_ratios", since=(0, 30)),
    "minimax_m2": Family(attention.minimax_m2, "attn_type_list"),
    "gemma4 gemma4_unified": Family(attention.gemma4, "num_kv_shared_layers|global_head_dim"),
    "llama4": Family(attention.llama4, "attention_chunk_size"),
    "mimo_v2 mimo_v2_flash": Family(attention.mimo, r"swa_\w+|hybrid_layer_pattern|attention_chunk_size"),
}
FAMILIES = {name: family for names, family in _ROWS.items() for name in names.split()}
