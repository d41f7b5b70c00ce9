"""What most configs say in the same way: which layer is of which kind, and the size of its heads."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from specwatch.layout.launch import UnsupportedError
from specwatch.layout.models import Attention, Recurrent
from specwatch.plan.fields import Fields

FULL, WINDOW, STATE, UNCACHED = "full", "window", "state", "uncached"
LAYER_TYPES = {
    "full_attention": FULL,
    "indexed_attention": FULL,
    "deepseek_sparse_attention": FULL,
    "attention": FULL,
    "sliding_attention": WINDOW,
    "linear_attention": STATE,
    "mamba": STATE,
    "mlp": UNCACHED,
    "moe": UNCACHED,
}
MOST_LAYERS = 4096
LONGEST_CONTEXT = 1 << 30
STATE_DTYPES = ("auto", "float32", "float16", "bfloat16")
# Only these take as many KV heads as query heads when the field is absent; others have their own default.
MULTI_HEAD_MODELS = ("llama", "opt", "gpt_neox", "phi", "phi3")
OWN_HEAD_SIZE = re.compile(r"qwen3$|qwen3_next|qwen3_5|qwen4|gemma|gpt_oss")
LATENT_MODELS = ("kimi_linear", "deepseek_v2", "deepseek_v3")

Layers = tuple[Attention | Recurrent, ...]


def layer_count(text: Fields) -> int:
    return text.number("num_hidden_layers", most=MOST_LAYERS)


def every_nth_full(text: Fields, period: int, other: str) -> list[str]:
    return [other if number % period else FULL for number in range(1, layer_count(text) + 1)]


def listed_kinds(text: Fields, field: str = "layer_types", names: list[str] | None = None) -> list[str]:
    names = text.items(field, str) if names is None else names
    if field != "layers_block_type":
        count = layer_count(text)
        # The list may go on with the MTP layers.
        if len(names) not in (count, count + mtp_layers(text)):
            raise text.error(field, f"one entry for each of the {count} layers in num_hidden_layers")
        names = names[:count]
    for name in names:
        if name not in LAYER_TYPES:
            raise UnsupportedError(f"{text.source}: layers of type '{name[:40]}' in {field}")
    return [LAYER_TYPES[name] for name in names]


def flags_by_layer(text: Fields, field: str) -> list[bool]:
    flags, count = text.items(field, int), layer_count(text)
    if len(flags) < count or not set(flags) <= {0, 1}:
        raise text.error(field, f"a 0 or a 1 for each of the {count} layers in num_hidden_layers")
    return [bool(flag) for flag in flags[:count]]


def mtp_layers(text: Fields) -> int:
    for name in ("num_nextn_predict_layers", "mtp_num_hidden_layers"):
        if text.has(name):
            return text.number(name, least=0, most=MOST_LAYERS)
    return int(text.text("model_type") == "qwen3_next")


def stack(text: Fields, kinds: Iterable[str], state: Recurrent | None = None) -> Layers:
    """For layers whose sizes are in the usual fields."""
    layers: list[Attention | Recurrent] = []
    for kind in kinds:
        if kind == STATE and state is None:
            raise UnsupportedError(f"{text.source}: the mamba layers of a {text.text('model_type')} model")
        if kind != UNCACHED:
            layers.append(state if kind == STATE and state else attention(text, windowed=kind == WINDOW))
    return counted(layers)


def counted(layers: Iterable[Attention | Recurrent]) -> Layers:
    return tuple(replace(layer, count=count) for layer, count in Counter(layers).items())


def attention(text: Fields, *, windowed: bool = False) -> Attention:
    model_type = text.text("model_type") or ""
    if text.has("kv_lora_rank") or model_type in LATENT_MODELS:
        if windowed:
            raise UnsupportedError(f"{text.source}: MLA with a sliding_window")
        return Attention(
            1, 1, text.number("kv_lora_rank"), text.number("qk_rope_head_dim", least=0), mla=True
        )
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
    return Attention(1, kv_heads, size, size, window)
