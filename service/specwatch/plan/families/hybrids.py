"""Models that mix attention with layers that keep a state."""

from dataclasses import replace

from specwatch.layout.models import Model, Recurrent
from specwatch.plan.fields import Fields
from specwatch.plan.layers import FULL, STATE, STATE_DTYPES, every_nth_full, layer_count, listed_kinds, stack

NEMOTRON_LAYERS = {"*": "attention", "M": "mamba", "-": "mlp", "E": "moe"}
MAMBA2_FIELDS = "mamba_n_heads mamba_d_head mamba_d_state mamba_n_groups mamba_d_conv mamba_chunk_size"
NEMOTRON_FIELDS = "mamba_num_heads mamba_head_dim ssm_state_size n_groups conv_kernel chunk_size"


def qwen(text: Fields, model: Model) -> Model:
    heads, value_size = text.number("linear_num_value_heads"), text.number("linear_value_head_dim")
    key_size = text.number("linear_key_head_dim")
    channels = 2 * text.number("linear_num_key_heads") * key_size + heads * value_size
    dtype = None if text.text("model_type") == "qwen3_next" else text.text("mamba_ssm_dtype", STATE_DTYPES)
    kernel = text.number("linear_conv_kernel_dim")
    state = Recurrent(1, "GDN", heads, key_size * value_size, channels, kernel, dtype)
    if text.has("layer_types"):
        kinds = listed_kinds(text)
    else:
        kinds = every_nth_full(text, text.number("full_attention_interval"), STATE)
    return replace(model, layers=stack(text, kinds, state))


def kimi(text: Fields, model: Model) -> Model:
    numbers = set(text.section("linear_attn_config").items("kda_layers", int))
    kinds = [STATE if number in numbers else FULL for number in range(1, layer_count(text) + 1)]
    return replace(model, layers=stack(text, kinds, kda(text)))


def kda(text: Fields) -> Recurrent:
    if text.has("linear_num_heads"):
        names = "linear_num_heads linear_head_dim linear_conv_kernel_dim"
    else:
        text, names = text.section("linear_attn_config"), "num_heads head_dim short_conv_kernel_size"
    heads, size, kernel = map(text.number, names.split())
    return Recurrent(1, "KDA", heads, size * size, 3 * heads * size, kernel, "float32")


def nemotron(text: Fields, model: Model) -> Model:
    if text.has("layers_block_type"):
        kinds = listed_kinds(text, "layers_block_type")
    else:
        names = [NEMOTRON_LAYERS.get(mark, mark) for mark in text.text("hybrid_override_pattern") or ""]
        kinds = listed_kinds(text, "hybrid_override_pattern", names)
    dtype = text.text("mamba_ssm_cache_dtype", STATE_DTYPES) or "float32"
    return replace(model, layers=stack(text, kinds, _mamba2(text, NEMOTRON_FIELDS, dtype)))


def granite(text: Fields, model: Model) -> Model:
    return replace(model, layers=stack(text, listed_kinds(text), _mamba2(text, MAMBA2_FIELDS)))


def falcon(text: Fields, model: Model) -> Model:
    return replace(model, layers=stack(text, [FULL, STATE] * layer_count(text), _mamba2(text, MAMBA2_FIELDS)))


def _mamba2(text: Fields, fields: str, dtype: str | None = None) -> Recurrent:
    heads, size, state, groups, kernel, chunk = map(text.number, fields.split())
    return Recurrent(1, "Mamba2", heads, size * state, heads * size, kernel, dtype, groups, 2 * state, chunk)
