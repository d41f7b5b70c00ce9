"""vllm-ascend's own hybrid alignment, which keeps its cache tensors contiguous."""

from specwatch.layout.blocks import uncached_mamba_block
from specwatch.layout.launch import Launch
from specwatch.layout.result import Cache, Crash, Layout

BLOCK = 128


def align_hybrid(launch: Launch, states: tuple[int, int], attention: Cache, layout: Layout) -> int:
    """Finds the block whose keys take exactly as many bytes as the SSM state. Returns the shared page."""
    conv, ssm = sorted(states)
    _, key_size, value_size, _ = attention.shape
    key_bytes = attention.token_bytes * key_size // (key_size + value_size)
    if ssm % (BLOCK * key_bytes):
        raise Crash(
            "ascend-align",
            f"The SSM state ({ssm} bytes) is no multiple of {BLOCK} tokens of keys ({BLOCK} x {key_bytes} "
            "bytes), so vllm-ascend stops with 'Cannot align ssm_page_size and attn_page_size.'",
        )
    block = max(ssm // key_bytes, launch.block_size or BLOCK)
    page = block * attention.token_bytes + conv
    layout.attention_block = block
    layout.mamba_padding_percent = 100 * conv / page
    layout.working += [
        f"The SSM state equals the keys of {ssm} / {key_bytes} = {ssm // key_bytes} tokens, "
        f"and the attention block is {block}.",
        f"The page is {block} x {attention.token_bytes} + {conv} = {page} bytes, "
        f"of which the convolution state is {layout.mamba_padding_percent:.2f}%.",
    ]
    return page


def mamba_block(launch: Launch, attention_block: int) -> int:
    # The store turns mode `none` into `align` too, but without caching that changes no block.
    uses_store = "AscendStoreConnector" in launch.connectors and not launch.disable_hybrid_kv_cache_manager
    if uses_store and launch.mamba_mode == "all":
        raise Crash("ascend-cache-mode", "AscendStoreConnector refuses every mamba cache mode but 'align'.")
    return attention_block if launch.mamba_mode == "align" else uncached_mamba_block(launch)
