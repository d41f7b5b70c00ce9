"""Models in which an indexer chooses the tokens that attention reads."""

from dataclasses import replace

from specwatch.layout.launch import UnsupportedError
from specwatch.layout.models import Attention, Compressed, Indexer, Model, Recurrent
from specwatch.plan.families.hybrids import kda, qwen
from specwatch.plan.fields import Fields
from specwatch.plan.layers import MOST_LAYERS, Layers, attention, counted, layer_count, listed_kinds, stack


def sparse_mla(text: Fields, model: Model) -> Model:
    """DeepSeek-V3.2 and GLM-5. A layer that takes over an earlier one's choice has no indexer."""
    count = layer_count(text)
    if pattern := text.text("index_topk_pattern"):
        indexers = count - pattern[:count].count("S")
    elif text.has("indexer_types"):
        indexers = count - text.items("indexer_types", str)[:count].count("shared")
    else:
        indexers = count
    indexer = Indexer(indexers, _fp8_key_bytes(text), step=64)
    return replace(model, layers=_sparse(counted([attention(text)] * count)), indexer=indexer)


def glm_flash(text: Fields, model: Model) -> Model:
    model = replace(model, layers=_sparse(stack(text, listed_kinds(text), kda(text))))
    pool, ring_bytes = text.number("index_kpool", least=2, most=256), 4 * text.number("index_head_dim")
    count = sum(layer.count for layer in model.attention)
    indexer = Indexer(count, _fp8_key_bytes(text), 32 * pool, pool, ring_bytes, ring_doubles=True)
    return replace(model, indexer=indexer)


def qwen_flash(text: Fields, model: Model) -> Model:
    model = qwen(text, model)
    if text.values.get("ple_layer_ids"):
        # Its embedding layers convolve over all residual streams. The defaults are those of transformers.
        kernel, dilation, streams, width = (
            text.optional_number(name) or default
            for name, default in (
                ("ple_conv_kernel_size", 4),
                ("ngram_size", 3),
                ("hc_count", 4),
                ("hidden_size", 0),
            )
        )
        count, columns = len(set(text.items("ple_layer_ids", int))), (kernel - 1) * dilation + 1
        embedding = Recurrent(count, "convolution", 0, 0, streams * width, columns, replicated=True)
        model = replace(model, layers=model.layers + (embedding,) * bool(width))
    if not text.has("indexer_budget"):
        return model
    key_bytes, ratio = 2 * text.number("indexer_head_dim"), text.number("indexer_compress_ratio", most=256)
    indexer = Indexer(sum(layer.count for layer in model.attention), key_bytes, ratio, ratio, key_bytes)
    return replace(model, layers=_sparse(model.layers), indexer=indexer)


def minimax_m3(text: Fields, model: Model) -> Model:
    config, dense, count = text.section("sparse_attention_config"), attention(text), layer_count(text)
    flags = config.items("sparse_attention_freq", int)
    if len(flags) < count:
        raise config.error(
            "sparse_attention_freq", f"one entry for each of the {count} layers in num_hidden_layers"
        )
    layers = counted(replace(dense, sparse=bool(flag)) for flag in flags[:count])
    key_bytes, step = 2 * config.number("sparse_index_dim"), config.number("sparse_block_size")
    return replace(model, layers=layers, indexer=Indexer(sum(map(bool, flags[:count])), key_bytes, step))


def deepseek_v4(text: Fields, model: Model) -> Model:
    ratios = tuple(ratio for ratio in _ratios(text, {0, 1, 4, 128}) if ratio > 1)
    return replace(model, compressed=_compressed(text, ratios, dspark_layers=3))


def deepseek_v41(text: Fields, model: Model) -> Model:
    sources = set(text.items("kv_source_layer_ids", int))
    ratios = tuple(
        ratio for layer, ratio in enumerate(_ratios(text, {0, 1, 2})) if ratio and layer in sources
    )
    compressed = _compressed(text, ratios, dspark_layers=model.mtp_layers or 3)
    return replace(model, compressed=replace(compressed, shares_past=True))


def _ratios(text: Fields, known: set[int]) -> list[int]:
    # The list may go on with the MTP layers.
    count = layer_count(text)
    ratios = text.items("compress_ratios", int)[:count]
    if len(ratios) < count or not set(ratios) <= known:
        raise text.error("compress_ratios", f"{count} ratios, each one of {sorted(known)}")
    return ratios


def _compressed(text: Fields, ratios: tuple[int, ...], dspark_layers: int) -> Compressed:
    if not ratios:
        raise text.error("compress_ratios", "a list in which some layer keeps a compressed past")
    for name, known in (("head_dim", 512), ("index_head_dim", 128)):
        if text.number(name) != known:
            raise UnsupportedError(f"{text.source}: DeepSeek-V4 with a {name} other than {known}")
    heads = text.optional_number("n_mtp_layers", least=0, most=MOST_LAYERS) or dspark_layers
    return Compressed(ratios, layer_count(text), text.optional_number("sliding_window") or 128, heads)


def _fp8_key_bytes(text: Fields) -> int:
    """With a scale of four bytes for every 128 values."""
    size = text.number("index_head_dim")
    return size + size // 128 * 4


def _sparse(layers: Layers) -> Layers:
    return tuple(replace(layer, sparse=True) if isinstance(layer, Attention) else layer for layer in layers)
