"""The bytes that one layer needs on one rank."""

from dataclasses import replace

from specwatch.layout import versions
from specwatch.layout.backends import choose_backend
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.models import Attention, Model, Recurrent
from specwatch.layout.result import Cache, Kind
from specwatch_probes.errors import InputError

DTYPE_BYTES = {"float32": 4, "float": 4, "bfloat16": 2, "float16": 2, "half": 2}
KV_DTYPE_BYTES = {"bfloat16": 2, "float16": 2, "fp8": 1, "fp8_e4m3": 1, "fp8_e5m2": 1}
# Four bits for each value, and a scale of one byte for every sixteen.
NVFP4 = ("nvfp4", "nvfp4_4over6")
# DeepSeek's formats for a token of sparse MLA, with their scales.
PACKED_MLA_BYTES = {"fp8_ds_mla": 656, "nvfp4_ds_mla": 352}
PACKING_BACKENDS = ("FLASHMLA_SPARSE", "FLASHINFER_MLA_SPARSE_SM120")


def model_bytes(launch: Launch) -> int:
    """`auto` runs even a float32 checkpoint in 16 bits."""
    return DTYPE_BYTES.get(launch.dtype, 2)


def kv_dtype(launch: Launch) -> str:
    return launch.target.kv_dtype if launch.kv_cache_dtype == "auto" else launch.kv_cache_dtype


def head_bytes(launch: Launch, dtype: str, *sizes: int) -> int:
    """Of one token's key and value."""
    if dtype == "auto":
        return sum(sizes) * model_bytes(launch)
    if dtype in NVFP4:
        return sum(size // 2 + size // 16 for size in sizes)
    if dtype not in KV_DTYPE_BYTES:
        known = ", ".join([*KV_DTYPE_BYTES, *NVFP4, *PACKED_MLA_BYTES])
        raise UnsupportedError(f"KV cache dtype {dtype} on these layers; known ones are auto, {known}")
    return sum(sizes) * KV_DTYPE_BYTES[dtype]


def per_rank(total: int, ranks: int, what: str) -> int:
    if total % ranks:
        raise InputError(f"--tensor-parallel-size {ranks} does not divide {what} ({total})")
    return total // ranks


def token_caches(launch: Launch) -> list[Cache]:
    """The attention caches of target and drafter, each with a block of one token."""
    ranks, dtype = launch.tensor_parallel_size, kv_dtype(launch)
    caches = _model_caches(launch, launch.target, "target", ranks, dtype)
    if launch.drafter:
        ranks = launch.draft_tensor_parallel_size or ranks
        dtype = launch.draft_kv_cache_dtype or dtype
        caches += _model_caches(launch, _as_loaded(launch, launch.drafter), "drafter", ranks, dtype)
    elif launch.method == "mtp" and launch.target.mtp_layers:
        head = replace(launch.target.mtp_head or launch.target.attention[-1], count=launch.target.mtp_layers)
        caches.append(_token_cache(launch, head, "MTP head", ranks, launch.draft_kv_cache_dtype or dtype))
    return caches


def _as_loaded(launch: Launch, drafter: Model) -> Model:
    if drafter.recurrent or drafter.compressed or drafter.indexer:
        raise UnsupportedError("a drafter with mamba, sparse or compressed layers")
    layers = drafter.attention
    if layers and launch.method == "dflash" and launch.version < versions.DFLASH_WINDOWS:
        layers = [replace(layers[0], window=None, count=sum(layer.count for layer in layers))]
    if len(launch.target.layers) == 1:
        # A window that all of the target's layers share becomes the default of the whole server.
        default = launch.target.attention[0].window
        layers = [layer if layer.mla else replace(layer, window=layer.window or default) for layer in layers]
    return replace(drafter, layers=tuple(layers))


def _model_caches(launch: Launch, model: Model, owner: str, ranks: int, dtype: str) -> list[Cache]:
    per_rank(model.query_heads, ranks, f"the {owner}'s num_attention_heads")
    return [_token_cache(launch, layer, owner, ranks, dtype) for layer in model.attention]


def _token_cache(launch: Launch, layer: Attention, owner: str, ranks: int, dtype: str) -> Cache:
    # With fewer heads than ranks, each rank keeps a copy of one.
    heads = per_rank(max(layer.kv_heads, ranks), ranks, f"the {owner}'s num_key_value_heads")
    backend = choose_backend(launch, layer, dtype, drafter=owner != "target")
    if layer.mla and layer.sparse and dtype.startswith("fp8") and backend.name in PACKING_BACKENDS:
        dtype = "fp8_ds_mla"
    if layer.mla and layer.sparse and dtype in PACKED_MLA_BYTES:
        size = PACKED_MLA_BYTES[dtype]
    elif dtype in NVFP4 and (layer.mla or launch.platform != "cuda"):
        raise UnsupportedError(f"KV cache dtype {dtype} for MLA, or on any platform but cuda")
    else:
        size = head_bytes(launch, dtype, layer.key_size, layer.value_size)
    return Cache(
        owner=owner,
        kind=Kind.MLA
        if layer.mla
        else Kind.CHUNKED
        if layer.chunked
        else Kind.WINDOW
        if layer.window
        else Kind.FULL,
        layers=layer.count,
        block=1,
        content=heads * size,
        window=layer.window,
        backend=backend,
        shape=(heads, layer.key_size, layer.value_size, size),
    )


def state_bytes(launch: Launch, layer: Recurrent) -> tuple[int, int]:
    """The convolution state and the SSM state."""
    ranks = 1 if layer.replicated else launch.tensor_parallel_size
    heads = per_rank(layer.heads, ranks, f"the {layer.family} heads")
    groups = ranks if layer.groups % ranks else layer.groups
    channels = layer.conv_channels + groups * layer.channels_per_group
    keeps_drafts = layer.family != "KDA" or launch.version >= versions.KDA_KEEPS_DRAFT_TOKENS
    columns = layer.conv_kernel - 1 + (launch.draft_tokens if keeps_drafts else 0)
    conv_element = DTYPE_BYTES.get(launch.mamba_cache_dtype, model_bytes(launch))
    conv = per_rank(channels, ranks, f"the {layer.family} convolution channels") * columns * conv_element
    return conv, heads * layer.state_per_head * _ssm_element(launch, layer, conv_element)


def _ssm_element(launch: Launch, layer: Recurrent, default: int) -> int:
    flag = launch.mamba_ssm_cache_dtype
    if layer.family == "KDA" and launch.version < versions.KDA_STATE_DTYPE_FLAG:
        flag = "auto"
    if layer.family == "KDA" and flag == "float16":
        raise InputError("vLLM refuses --mamba-ssm-cache-dtype float16 for KDA layers; use bfloat16")
    element = DTYPE_BYTES.get(flag) or DTYPE_BYTES.get(layer.state_dtype or "auto", default)
    may_widen = launch.platform == "cpu" and launch.version >= versions.CPU_MAY_WIDEN_STATE
    if may_widen and layer.heads and element < 4 and (flag == "auto" or layer.family != "GDN"):
        raise UnsupportedError(
            "processors with AVX-512 BF16 widen this SSM state to float32 and others do not; "
            "pass --mamba-ssm-cache-dtype float32, here and to vLLM"
        )
    return element
