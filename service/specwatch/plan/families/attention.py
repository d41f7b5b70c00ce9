"""Models that have only attention: full, in a window or in chunks."""

from dataclasses import replace

from specwatch.layout.launch import UnsupportedError
from specwatch.layout.models import Attention, Model
from specwatch.plan.fields import Fields
from specwatch.plan.layers import (
    FULL,
    WINDOW,
    attention,
    counted,
    every_nth_full,
    flags_by_layer,
    layer_count,
    listed_kinds,
    stack,
)

# Every nth layer is full attention, and the others are windows.
WINDOW_PERIODS = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": 6, "cohere2": 4}


def plain(text: Fields, model: Model) -> Model:
    return replace(model, layers=stack(text, _kinds(text)))


def _kinds(text: Fields) -> list[str]:
    count, dflash_windows = layer_count(text), text.section("dflash_config").switch("use_swa")
    if text.has("layer_types"):
        kinds = listed_kinds(text)
        return [WINDOW] * count if dflash_windows and WINDOW not in kinds else kinds
    if text.has("dflash_config"):
        return [WINDOW if dflash_windows else FULL] * count
    if period := WINDOW_PERIODS.get(text.text("model_type") or ""):
        return every_nth_full(text, text.optional_number("sliding_window_pattern") or period, WINDOW)
    if not (text.values.get("sliding_window") and text.switch("use_sliding_window", default=True)):
        return [FULL] * count
    if text.has("max_window_layers") or text.has("sliding_window_pattern"):
        raise text.error("layer_types", "a list that says which layers have the sliding window")
    return [WINDOW] * count


def minimax_m2(text: Fields, model: Model) -> Model:
    if text.has("attn_type_list") and not all(flags_by_layer(text, "attn_type_list")):
        raise UnsupportedError(f"{text.source}: the linear layers in attn_type_list")
    return plain(text, model)


def gemma4(text: Fields, model: Model) -> Model:
    """Its full layers have wider heads, and its last layers may read the cache of earlier ones."""
    size, full = text.number("global_head_dim"), attention(text)
    heads = text.switch("attention_k_eq_v") and text.optional_number("num_global_key_value_heads")
    full = replace(full, kv_heads=heads or full.kv_heads, key_size=size, value_size=size)
    kinds = listed_kinds(text)
    owners = len(kinds) - (text.optional_number("num_kv_shared_layers", least=0, most=len(kinds)) or 0)
    window = attention(text, windowed=True)
    return replace(model, layers=counted(window if kind == WINDOW else full for kind in kinds[:owners]))


def llama4(text: Fields, model: Model) -> Model:
    """The layers that have rotary positions attend within a chunk."""
    full, chunk = attention(text), text.optional_number("attention_chunk_size")
    if text.values.get("no_rope_layers"):
        rotary = flags_by_layer(text, "no_rope_layers")
    else:
        period = text.optional_number("no_rope_layer_interval") or 4
        rotary = [kind == WINDOW for kind in every_nth_full(text, period, WINDOW)]
    chunked = replace(full, window=chunk, chunked=bool(chunk))
    return replace(model, layers=counted(chunked if each else full for each in rotary))


def mimo(text: Fields, model: Model) -> Model:
    def layer(prefix: str, window: int | None) -> Attention:
        size = text.number(f"{prefix}head_dim")
        value_size = text.optional_number(f"{prefix}v_head_dim") or size
        return Attention(1, text.number(f"{prefix}num_key_value_heads"), size, value_size, window)

    full, window = layer("", None), layer("swa_", text.number("sliding_window_size"))
    layers = counted(window if each else full for each in flags_by_layer(text, "hybrid_layer_pattern"))
    return replace(model, layers=layers, mtp_layers=1, mtp_head=window)
