"""From a Hugging Face config to the layers that vLLM will cache."""

import re
from collections import Counter
from dataclasses import replace

from specwatch.layout.launch import UnsupportedError
from specwatch.layout.models import Attention, Compressed, Model, Recurrent
from specwatch.plan.fields import Fields

FULL, WINDOW, STATE, UNCACHED = "full", "window", "state", "uncached"
LAYER_TYPES = {
    "full_attention": FULL,
    "attention": FULL,
    "sliding_attention": WINDOW,
    "linear_attention": STATE,
    "mamba": STATE,
    "mlp": UNCACHED,
    "moe": UNCACHED,
}
NEMOTRON_LAYERS = {"*": "attention", "M": "mamba", "-": "mlp", "E": "moe"}
MOST_LAYERS = 4096
LONGEST_CONTEXT = 1 << 30
STATE_DTYPES = ("auto", "float32", "float16", "bfloat16")

GDN_MODELS = ("qwen3_next", "qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text")
MAMBA2_MODELS = ("nemotron_h", "granitemoehybrid", "falcon_h1")
# Only these take as many KV heads as query heads when the field is absent; others have their own default.
MULTI_HEAD_MODELS = ("llama", "opt", "gpt_neox", "phi", "phi3")
OWN_HEAD_SIZE = re.compile(r"qwen3$|qwen3_next|qwen3_5|gemma|gpt_oss")
# Every nth layer is full attention, and the others are windows.
WINDOW_PERIODS = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": 6, "cohere2": 4}
# Fields that mark a cache with rules of its own.
UNKNOWN_CACHES = re.compile(
    r"attention_chunk_size|index_topk|dsa_config|sparse_attention_config|num_kv_shared_layers|global_head_dim"
    r"|swa_\w+|hybrid_layer_pattern|is_encoder_decoder|cross_attention_layers|block_configs|compress_ratios"
)
STATE_FIELDS = re.compile(r"(mamba|ssm|linear|conv)_\w+|attn_type_list|layer_group_size|state_size")


def read_model(config: Fields) -> Model:
    nested = next((name for name in ("text_config", "transformer_layer_config") if config.has(name)), None)
    text = config.section(nested) if nested else config
    model_type = text.text("model_type") or config.text("model_type")
    if not model_type:
        raise text.error("model_type", "a string")
    count = text.number("num_hidden_layers", most=MOST_LAYERS) if not text.has("layers_block_type") else None
    model = Model(
        layers=(),
        query_heads=text.number("num_attention_heads"),
        max_length=text.optional_number("max_position_embeddings", most=LONGEST_CONTEXT),
        mtp_layers=_mtp_layers(text, model_type),
        kv_dtype=_checkpoint_kv_dtype(config if config.has("quantization_config") else text),
        is_kimi_k3=config.text("model_type") == "kimi_k3",
    )
    if model_type == "deepseek_v4":
        return replace(model, compressed=_compressed(text))

    recurrent = _recurrent(text, model_type)
    for name, value in text.values.items():
        if value and (UNKNOWN_CACHES.fullmatch(name) or (not recurrent and STATE_FIELDS.fullmatch(name))):
            raise UnsupportedError(f"{text.source}: the cache of a {model_type} model with {name}")
    kinds = _layer_kinds(text, model_type, count)
    layers: list[Attention | Recurrent] = []
    for kind, layer_count in Counter(kinds).items():
        if kind == STATE and recurrent is None:
            raise UnsupportedError(f"{text.source}: the mamba layers of a {model_type} model")
        if kind == STATE and recurrent:
            layers.append(replace(recurrent, count=layer_count))
        elif kind != UNCACHED:
            layers.append(_attention(text, model_type, layer_count, windowed=kind == WINDOW))
    if FULL not in kinds and WINDOW not in kinds:
        raise UnsupportedError(f"{text.source}: a model without attention layers")
    return replace(model, layers=tuple(layers))


def _mtp_layers(text: Fields, model_type: str) -> int:
    for name in ("num_nextn_predict_layers", "mtp_num_hidden_layers"):
        if text.has(name):
            return text.number(name, least=0, most=MOST_LAYERS)
    return 1 if model_type == "qwen3_next" else 0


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


def _compressed(text: Fields) -> Compressed:
    count = text.number("num_hidden_layers", most=MOST_LAYERS)
    # The list may go on with the MTP layers.
    ratios = text.items("compress_ratios", int)[:count]
    if len(ratios) < count or not set(ratios) <= {0, 1, 4, 128} or max(ratios) <= 1:
        raise text.error("compress_ratios", f"{count} ratios of 0, 4 or 128, not all of them 0")
    for name, known in (("head_dim", 512), ("index_head_dim", 128)):
        if text.number(name) != known:
            raise UnsupportedError(f"{text.source}: DeepSeek-V4 with a {name} other than {known}")
    return Compressed(tuple(ratios))


def _layer_kinds(text: Fields, model_type: str, count: int | None) -> list[str]:
    if count is None:
        return _listed_kinds(text, "layers_block_type", text.items("layers_block_type", str), None)
    if model_type == "falcon_h1":
        return [FULL, STATE] * count
    if model_type == "kimi_linear":
        linear = set(text.section("linear_attn_config").items("kda_layers", int))
        return [STATE if number in linear else FULL for number in range(1, count + 1)]
    if model_type == "nemotron_h":
        names = [NEMOTRON_LAYERS.get(mark, mark) for mark in text.text("hybrid_override_pattern") or ""]
        return _listed_kinds(text, "hybrid_override_pattern", names, count)
    dflash_windows = text.section("dflash_config").switch("use_swa")
    if text.has("layer_types") or model_type == "granitemoehybrid":
        kinds = _listed_kinds(text, "layer_types", text.items("layer_types", str), count)
        return [WINDOW] * count if dflash_windows and WINDOW not in kinds else kinds
    if model_type in GDN_MODELS:
        return _every_nth_full(text.number("full_attention_interval"), STATE, count)
    if text.has("dflash_config"):
        return [WINDOW if dflash_windows else FULL] * count
    if model_type in WINDOW_PERIODS:
        period = text.optional_number("sliding_window_pattern") or WINDOW_PERIODS[model_type]
        return _every_nth_full(period, WINDOW, count)
    if not (text.values.get("sliding_window") and text.switch("use_sliding_window", default=True)):
        return [FULL] * count
    if text.has("max_window_layers") or text.has("sliding_window_pattern"):
        raise text.error("layer_types", "a list that says which layers have the sliding window")
    return [WINDOW] * count


def _every_nth_full(period: int, other: str, count: int) -> list[str]:
    return [other if number % period else FULL for number in range(1, count + 1)]


def _listed_kinds(text: Fields, field: str, names: list[str], count: int | None) -> list[str]:
    if count is not None and len(names) != count:
        raise text.error(field, f"one entry for each of the {count} layers in num_hidden_layers")
    for name in names:
        if name not in LAYER_TYPES:
            raise UnsupportedError(f"{text.source}: layers of type '{name[:40]}' in {field}")
    return [LAYER_TYPES[name] for name in names]


def _attention(text: Fields, model_type: str, count: int, *, windowed: bool) -> Attention:
    if text.has("kv_lora_rank") or model_type in ("kimi_linear", "deepseek_v2", "deepseek_v3"):
        if windowed:
            raise UnsupportedError(f"{text.source}: MLA with a sliding_window")
        rope = text.number("qk_rope_head_dim", least=0)
        return Attention(count, 1, text.number("kv_lora_rank"), rope, mla=True)
    query_heads = text.number("num_attention_heads")
    is_multi_head = model_type in MULTI_HEAD_MODELS and not text.has("num_key_value_heads")
    kv_heads = query_heads if is_multi_head else text.number("num_key_value_heads")
    if text.has("head_dim") or OWN_HEAD_SIZE.match(model_type):
        size = text.number("head_dim")
    else:
        size = (
            text.optional_number("attention_head_dim")
            or text.number("hidden_size", query_heads) // query_heads
        )
    if text.optional_number("v_head_dim") not in (None, size):
        raise UnsupportedError(f"{text.source}: attention whose v_head_dim differs from its head_dim")
    window = None
    if windowed:
        window = text.section("dflash_config").optional_number("swa_window_size")
        window = window or text.number("sliding_window", most=LONGEST_CONTEXT)
    return Attention(count, kv_heads, size, size, window)


def _recurrent(text: Fields, model_type: str) -> Recurrent | None:
    """One such layer, if the model type has them."""
    if model_type in GDN_MODELS:
        heads, value_size = text.number("linear_num_value_heads"), text.number("linear_value_head_dim")
        key_size = text.number("linear_key_head_dim")
        channels = 2 * text.number("linear_num_key_heads") * key_size + heads * value_size
        dtype = None if model_type == "qwen3_next" else text.text("mamba_ssm_dtype", STATE_DTYPES)
        kernel = text.number("linear_conv_kernel_dim")
        return Recurrent(1, "GDN", heads, key_size * value_size, channels, kernel, dtype)
    if model_type == "kimi_linear":
        linear = text.section("linear_attn_config")
        heads, size = linear.number("num_heads"), linear.number("head_dim")
        kernel = linear.number("short_conv_kernel_size")
        return Recurrent(1, "KDA", heads, size * size, 3 * heads * size, kernel, "float32")
    return _mamba2(text, model_type) if model_type in MAMBA2_MODELS else None


def _mamba2(text: Fields, model_type: str) -> Recurrent:
    if model_type == "nemotron_h":
        names = "mamba_num_heads mamba_head_dim ssm_state_size n_groups conv_kernel chunk_size"
        dtype = text.text("mamba_ssm_cache_dtype", STATE_DTYPES) or "float32"
    else:
        names = "mamba_n_heads mamba_d_head mamba_d_state mamba_n_groups mamba_d_conv mamba_chunk_size"
        dtype = None
    heads, size, state, groups, kernel, chunk = map(text.number, names.split())
    return Recurrent(1, "Mamba2", heads, size * state, heads * size, kernel, dtype, groups, 2 * state, chunk)
