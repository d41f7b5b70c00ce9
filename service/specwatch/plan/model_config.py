"""From a Hugging Face config to the layers that vLLM will cache."""

import re
from dataclasses import replace

from specwatch.layout.launch import UnsupportedError
from specwatch.layout.models import Model
from specwatch.plan.families import FAMILIES, PLAIN
from specwatch.plan.fields import Fields
from specwatch.plan.layers import LONGEST_CONTEXT, mtp_layers

NESTED = ("text_config", "llm_config", "transformer_layer_config")
# Fields that mark a cache with rules of its own.
OWN_RULES = re.compile(
    r"attention_chunk_size|index_topk|indexer_budget|dsa_config|sparse_attention_config|num_kv_shared_layers"
    r"|global_head_dim|swa_\w+|hybrid_layer_pattern|is_encoder_decoder|cross_attention_layers|block_configs"
    r"|compress_ratios|(mamba|ssm|linear|conv)_\w+|attn_type_list|layer_group_size|state_size|per_layer_config"
)


def read_model(config: Fields) -> Model:
    nested = next((name for name in NESTED if config.has(name)), None)
    text = config.section(nested) if nested else config
    names = [name for name in (text.text("model_type"), config.text("model_type")) if name]
    if not names:
        raise text.error("model_type", "a string")
    text = replace(text, values=text.values | {"model_type": names[0]})
    # A multimodal model may name its language model after an older family.
    known = (FAMILIES.get(re.sub(r"_(text|vl)$", "", name)) for name in reversed(names))
    family = next(filter(None, known), PLAIN)
    for name, value in text.values.items():
        if value and OWN_RULES.fullmatch(name) and not re.fullmatch(family.fields, name):
            raise UnsupportedError(f"{text.source}: the cache of a {names[0]} model with {name}")
    common = Model(
        layers=(),
        query_heads=text.number("num_attention_heads"),
        max_length=text.optional_number("max_position_embeddings", most=LONGEST_CONTEXT),
        mtp_layers=mtp_layers(text),
        kv_dtype=_checkpoint_kv_dtype(config if config.has("quantization_config") else text),
        is_kimi_k3="kimi_k3" in names,
        since=family.since,
    )
    model = family.read(text, common)
    if not (model.attention or model.compressed):
        raise UnsupportedError(f"{text.source}: a model without attention layers")
    return model


def _checkpoint_kv_dtype(config: Fields) -> str:
    quantization = config.section("quantization_config")
    if quantization.has("quantization"):
        quantization = quantization.section("quantization")
    if isinstance(quantization.values.get("kv_cache_scheme"), dict):
        bits = quantization.section("kv_cache_scheme").number("num_bits")
        return "fp8" if bits == 8 else f"{bits}-bit"
    return (
        quantization.text("kv_cache_scheme") or quantization.text("kv_cache_quant_algo") or "auto"
    ).lower()
