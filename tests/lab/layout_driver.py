"""Runs in vLLM's Python: `layout_driver.py CASES RESULTS` lays out each case with vLLM's own functions.

No model is built and there is no GPU, so the layers, the backends' lists of kernel blocks and the
engine's config are stand-ins. Every size, block, group and refusal comes from vLLM.
"""

import json
import logging
import sys
import traceback
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace as Stub

import torch
import vllm.config.vllm
from vllm.config import CacheConfig
from vllm.model_executor.layers.attention.attention import Attention
from vllm.model_executor.layers.mamba.mamba_utils import MambaStateDtypeCalculator as Dtypes
from vllm.model_executor.layers.mamba.mamba_utils import MambaStateShapeCalculator as Shapes
from vllm.model_executor.models import ModelRegistry
from vllm.model_executor.models.config import MambaModelConfig
from vllm.platforms.interface import Platform
from vllm.utils.torch_utils import kv_cache_dtype_str_to_dtype
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.attention.backend import AttentionBackend, AttentionType, MultipleOf
from vllm.v1.core import kv_cache_utils
from vllm.v1.worker.utils import select_common_block_size

LAYOUT = specs.KVCacheLayout.LBNHC
KERNEL_BLOCKS = {
    "FLASH_ATTN": [MultipleOf(16)],
    "FLASHINFER": [16, 32, 64],
    "TRITON_MLA": [MultipleOf(16)],
    "FLASHINFER_MLA": [32, 64],
    "FLASHMLA": [64],
    "CUTLASS_MLA": [128],
}


def backend(name):
    class Backend(AttentionBackend):
        get_name = staticmethod(lambda: name)
        get_supported_kernel_block_sizes = staticmethod(lambda spec=None: KERNEL_BLOCKS[name])

    return Backend


def state(model, options, draft_tokens):
    """The shapes and dtypes of a mamba layer, by the calls that each model class makes."""
    ranks = options["tensor_parallel_size"]
    dtypes = (torch.bfloat16, options["mamba_cache_dtype"], options["mamba_ssm_cache_dtype"])
    if model.model_type == "kimi_linear":
        linear = Stub(**model.linear_attn_config)
        shapes = Shapes.kda_state_shape(
            ranks, linear.num_heads, linear.head_dim,
            conv_kernel_size=linear.short_conv_kernel_size, num_spec=draft_tokens,
        )  # fmt: skip
        return shapes, Dtypes.kda_state_dtype(*dtypes)
    if model.model_type == "qwen3_next":
        shapes = Shapes.gated_delta_net_state_shape(
            ranks, model.linear_num_key_heads, model.linear_num_value_heads, model.linear_key_head_dim,
            model.linear_value_head_dim, model.linear_conv_kernel_dim, draft_tokens,
        )  # fmt: skip
        return shapes, Dtypes.gated_delta_net_state_dtype(*dtypes)
    shapes = Shapes.mamba2_state_shape(
        ranks, model.mamba_n_heads * model.mamba_d_head, model.mamba_n_groups, model.mamba_n_heads,
        model.mamba_d_head, model.mamba_d_state, model.mamba_d_conv, draft_tokens,
    )  # fmt: skip
    return shapes, Dtypes.mamba2_state_dtype(*dtypes)


def head_shape(model, ranks):
    if hasattr(model, "kv_lora_rank"):
        return 1, model.kv_lora_rank + model.qk_rope_head_dim
    return max(1, model.num_key_value_heads // ranks), model.head_dim


def engine_config(target, options):
    shared = ("block_size", "prefix_match_unit", "enable_prefix_caching")
    cache = CacheConfig(cache_dtype=options["kv_cache_dtype"], **{name: options[name] for name in shared})
    cache.kv_cache_layout = LAYOUT.name
    heads, size = head_shape(target, options["tensor_parallel_size"])
    return Stub(
        cache_config=cache,
        model_config=Stub(
            dtype=torch.bfloat16,
            architecture=target.model_type,
            hf_config=target,
            max_model_len=target.max_position_embeddings,
            is_hybrid="linear_attention" in target.layer_types,
            use_mla=hasattr(target, "kv_lora_rank"),
            get_num_kv_heads=lambda _: heads,
            get_head_size=lambda: size,
        ),
        scheduler_config=Stub(
            enable_chunked_prefill=True,
            disable_hybrid_kv_cache_manager=options["disable_hybrid_kv_cache_manager"],
        ),
        parallel_config=Stub(decode_context_parallel_size=1),
        attention_config=Stub(hisparse_config=None),
        speculative_config=None,
        kv_transfer_config=None,
    )


def attention_spec(model, layer_type, kernel, config, ranks):
    heads, size = head_shape(model, ranks)
    dtype_name = config.cache_config.cache_dtype
    dtype = kv_cache_dtype_str_to_dtype(dtype_name, config.model_config)
    if hasattr(model, "kv_lora_rank"):
        block = config.cache_config.block_size
        return specs.MLAAttentionSpec(block_size=block, num_kv_heads=heads, head_size=size, dtype=dtype)
    layer = Stub(
        attn_type=AttentionType.DECODER,
        attn_backend=kernel,
        kv_cache_dtype=dtype_name,
        kv_cache_torch_dtype=dtype,
        num_kv_heads=heads,
        head_size=size,
        head_size_v=size,
        sliding_window=model.sliding_window if layer_type == "sliding_attention" else None,
    )
    return Attention.get_kv_cache_spec(layer, config)


def lay_out(case):
    options, target = case["options"], Stub(**case["target"])
    models = [(target, backend(options["attention_backend"]))]
    if case["drafter"]:
        models.append((Stub(**case["drafter"]), backend(case["draft_backend"])))
    config = engine_config(target, options)
    cache = config.cache_config
    if config.model_config.is_hybrid:
        shapes, dtypes = state(target, options, case["draft_tokens"])
        model_class = Stub(
            get_mamba_state_shape_from_config=lambda _: shapes,
            get_mamba_state_dtype_from_config=lambda _: dtypes,
        )
        ModelRegistry.resolve_model_cls = lambda *args, **kwargs: (model_class, None)
        MambaModelConfig.verify_and_update_config(config)
    Platform._find_non_ssm_backends = staticmethod(lambda _: [kernel for _, kernel in models])
    Platform.update_block_size_for_backend(config)

    layers, kernels = {}, {}
    for model, kernel in models:
        for layer_type in model.layer_types:
            name = f"layers.{len(layers)}"
            if layer_type == "linear_attention":
                layers[name] = specs.MambaSpec(
                    shapes=shapes,
                    dtypes=dtypes,
                    block_size=cache.mamba_block_size,
                    page_size_padded=cache.mamba_page_size_padded,
                    mamba_cache_mode=cache.mamba_cache_mode,
                )
            else:
                layers[name] = attention_spec(
                    model, layer_type, kernel, config, options["tensor_parallel_size"]
                )
                kernels[name] = kernel

    groups = kv_cache_utils.get_kv_cache_groups(config, layers)
    cache_plan = Stub(kv_cache_groups=groups)
    scheduler_block, hash_unit = kv_cache_utils.resolve_kv_cache_block_sizes(cache_plan, config)
    alignment = kv_cache_utils.resolve_cache_hit_alignment_tokens(
        cache_plan, config, scheduler_block, hash_unit
    )
    pages = set()
    for group in groups:
        for name in group.layer_names:
            spec = kv_cache_utils._get_per_layer_spec(group, name)
            pages.add(spec.page_size_bytes)
            if name in kernels:
                kernel_block = select_common_block_size(spec.block_size, [kernels[name]])
                specs.compute_layout_strides(spec, 2, 1, LAYOUT, kernel_block)
    return {
        "attention_block": cache.block_size,
        "group_blocks": [group.kv_cache_spec.block_size for group in groups],
        "pages": sorted(pages),
        "scheduler_block": scheduler_block,
        "hit_alignment": alignment if cache.enable_prefix_caching else None,
    }


def outcome(case):
    try:
        return lay_out(case)
    except (AssertionError, NotImplementedError, ValueError) as error:
        return {"refused_in": traceback.extract_tb(error.__traceback__)[-1].name}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    # Only real backends look at the current config, and this would want a whole one.
    vllm.config.vllm.set_current_vllm_config = nullcontext
    cases, results = map(Path, sys.argv[1:])
    results.write_text(json.dumps([outcome(case) for case in json.loads(cases.read_text())]))
