"""Runs in vLLM's Python: `layout_driver.py CASES RESULTS` lays out each case with vLLM's own functions,
and sends its prompts through vLLM's own scheduler. It needs only the Python source of a release.

No model is built and there is no GPU, so the layers, the backends' lists of kernel blocks and the
model's config are stand-ins. Every size, block, group, refusal and hit comes from vLLM.
"""

# ruff: noqa: E402
import copy
import inspect
import json
import logging
import sys
import tempfile
import traceback
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace as Stub
from unittest.mock import patch

import torch
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform

# The source of a wheel for GPUs finds no platform here.
vllm.platforms._current_platform = CpuPlatform()

import vllm.config.vllm
import vllm.triton_utils

VERSION = vllm.__version_tuple__[:2]
# Layers came to name their cache manager, and the planning moved to a module of its own.
HAS_MANAGERS = VERSION >= (0, 35)
HAS_LAYOUTS = VERSION >= (0, 29)

if VERSION >= (0, 33):
    from vllm.v1.core import kv_cache_planning as planning
else:
    from vllm.v1.core import kv_cache_utils as planning
from vllm import SamplingParams
from vllm.config import CacheConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.layers.attention.attention import Attention
from vllm.model_executor.layers.mamba import abstract, mamba_utils
from vllm.model_executor.models import ModelRegistry, registry
from vllm.model_executor.models.config import MambaModelConfig
from vllm.platforms.interface import Platform
from vllm.utils.hashing import sha256
from vllm.utils.torch_utils import kv_cache_dtype_str_to_dtype
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.attention.backend import AttentionBackend, AttentionType, MultipleOf
from vllm.v1.core import kv_cache_utils
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.worker.utils import select_common_block_size

Dtypes, Shapes = mamba_utils.MambaStateDtypeCalculator, mamba_utils.MambaStateShapeCalculator
LAYOUT = specs.KVCacheLayout.LBNHC if HAS_LAYOUTS else None
KERNEL_BLOCKS = {
    "FLASH_ATTN": [MultipleOf(16)],
    "FLASHINFER": [16, 32, 64],
    "TRITON_MLA": [MultipleOf(16)],
    "FLASHINFER_MLA": [32, 64],
    "FLASHMLA": [64],
    "CUTLASS_MLA": [128],
}
TINY_MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 64,
    "num_attention_heads": 1,
    "max_position_embeddings": 1 << 18,
}


def call(function, *arguments, **settings):
    """With those settings that this release has."""
    known = inspect.signature(function).parameters
    return function(*arguments, **{name: value for name, value in settings.items() if name in known})


@cache
def backend(name):
    class Backend(AttentionBackend):
        get_name = staticmethod(lambda: name)
        get_supported_kernel_block_sizes = staticmethod(lambda spec=None: KERNEL_BLOCKS[name])
        is_mla = staticmethod(lambda: "MLA" in name)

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
        return shapes, call(Dtypes.kda_state_dtype, *dtypes[:2], mamba_ssm_cache_dtype=dtypes[2])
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


def model_config(model, ranks):
    is_mla = hasattr(model, "kv_lora_rank")
    return Stub(
        dtype=torch.bfloat16,
        architecture=model.model_type,
        hf_config=model,
        max_model_len=model.max_position_embeddings,
        is_hybrid="linear_attention" in model.layer_types,
        supports_mamba_prefix_caching=model.model_type == "granitemoehybrid",
        use_mla=is_mla,
        get_num_kv_heads=lambda _=None: 1 if is_mla else max(1, model.num_key_value_heads // ranks),
        get_head_size=lambda: model.kv_lora_rank + model.qk_rope_head_dim if is_mla else model.head_dim,
        get_mamba_chunk_size=lambda: model.mamba_chunk_size,
    )


def engine_config(case):
    options = case["options"]
    cache = call(CacheConfig, **{name: value for name, value in options.items() if value is not None})
    cache.cache_dtype = options["kv_cache_dtype"]
    cache.kv_cache_layout = LAYOUT and LAYOUT.name
    target, drafter = (
        case[role] and model_config(Stub(**case[role]), options["tensor_parallel_size"])
        for role in ("target", "drafter")
    )
    speculation = Stub(
        method="draft_model",
        draft_model_config=drafter,
        draft_parallel_config=None,
        speculator_config=Stub(projects_context_kv=False),
        use_eagle=lambda: False,
        use_eagle_block_drop=lambda: False,
    )
    return Stub(
        cache_config=cache,
        model_config=target,
        scheduler_config=Stub(
            enable_chunked_prefill=True,
            max_num_batched_tokens=options["max_num_batched_tokens"],
            long_prefill_token_threshold=0,
            disable_chunked_mm_input=False,
            disable_hybrid_kv_cache_manager=options["disable_hybrid_kv_cache_manager"],
        ),
        parallel_config=Stub(
            decode_context_parallel_size=options["decode_context_parallel_size"],
            prefill_context_parallel_size=1,
            dcp_kv_cache_interleave_size=1,
            cp_kv_cache_interleave_size=1,
        ),
        attention_config=Stub(hisparse_config=None),
        speculative_config=drafter and speculation,
        kv_transfer_config=None,
    )


def attention_layer(model, layer_type, kernel, config):
    dtype_name = config.cache_config.cache_dtype
    dtype = kv_cache_dtype_str_to_dtype(dtype_name, config.model_config)
    heads, size = model.get_num_kv_heads(), model.get_head_size()
    if model.use_mla:
        block = config.cache_config.block_size
        spec = specs.MLAAttentionSpec(block_size=block, num_kv_heads=heads, head_size=size, dtype=dtype)
        return (
            managers.FullAttentionManager.layer_config(spec) if HAS_MANAGERS else with_padding_allowed(spec)
        )
    layer = Stub(
        attn_type=AttentionType.DECODER,
        attn_backend=kernel,
        layer_name=None,
        is_draft_layer=model is not config.model_config,
        kv_cache_dtype=dtype_name,
        kv_cache_torch_dtype=dtype,
        num_kv_heads=heads,
        head_size=size,
        head_size_v=size,
        sliding_window=model.hf_config.sliding_window if layer_type == "sliding_attention" else None,
    )
    if HAS_MANAGERS:
        return replace(Attention.get_kv_cache_config(layer, config), is_draft=layer.is_draft_layer)
    return with_padding_allowed(Attention.get_kv_cache_spec(layer, config))


def with_padding_allowed(spec):
    """As the worker of an older release marks the layers of every backend that is tried here."""
    return spec if HAS_LAYOUTS else replace(spec, indexes_kv_by_block_stride=True)


def mamba_layer(case, cache, shapes, dtypes):
    settings = {
        "shapes": shapes,
        "dtypes": dtypes,
        "block_size": cache.mamba_block_size,
        "page_size_padded": cache.mamba_page_size_padded,
        "mamba_cache_mode": getattr(cache, "mamba_cache_mode", None),
    }
    management = {
        "num_speculative_blocks": case["draft_tokens"],
        "num_prefill_checkpoint_blocks": int(bool(case["saves_every"])),
        "prefill_checkpoint_alignment": case.get("kernel_saves_every", case["saves_every"]),
    }
    spec = call(specs.MambaSpec, **settings, **management)
    if not HAS_MANAGERS:
        return spec
    caching = cache.enable_prefix_caching
    return managers.MambaManager.layer_config(spec, enable_prefix_caching=caching, **management)


def lay_out(case):
    config = engine_config(case)
    cache = config.cache_config
    models = [(config.model_config, backend(case["options"]["attention_backend"]))]
    if case["drafter"]:
        models.append((config.speculative_config.draft_model_config, backend(case["draft_backend"])))
    if config.model_config.is_hybrid:
        shapes, dtypes = state(config.model_config.hf_config, case["options"], case["draft_tokens"])
        model_class = Stub(
            get_mamba_state_shape_from_config=lambda _: shapes,
            get_mamba_state_dtype_from_config=lambda _: dtypes,
        )
        ModelRegistry.resolve_model_cls = lambda *args, **kwargs: (model_class, None)
        MambaModelConfig.verify_and_update_config(config)
    abstract.get_mamba_prefill_checkpoint_alignment = lambda _: case["saves_every"]
    Platform._find_non_ssm_backends = staticmethod(lambda _: [kernel for _, kernel in models])
    Platform._find_non_ssm_backend = staticmethod(lambda _: models[0][1])
    Platform.update_block_size_for_backend(config)
    attention_block = cache.block_size

    layers, kernels = {}, {}
    for model, kernel in models:
        for layer_type in model.hf_config.layer_types:
            name = f"layers.{len(layers)}"
            if layer_type == "linear_attention":
                layers[name] = mamba_layer(case, cache, shapes, dtypes)
            else:
                layers[name], kernels[name] = attention_layer(model, layer_type, kernel, config), kernel

    groups = planning.get_kv_cache_groups(config, layers)
    blocks = [(group if HAS_MANAGERS else group.kv_cache_spec).block_size for group in groups]
    # As the engine does.
    cache.block_size = min(blocks)
    plan = Stub(kv_cache_groups=groups)
    scheduler_block, hash_unit = kv_cache_utils.resolve_kv_cache_block_sizes(plan, config)
    if VERSION < (0, 27):
        vllm.config.VllmConfig.validate_block_size(config)
    pages = set()
    for name, spec in layer_specs(groups):
        pages.add(spec.page_size_bytes)
        if name in kernels:
            kernel_block = select_common_block_size(spec.block_size, [kernels[name]])
            if HAS_LAYOUTS:
                specs.compute_layout_strides(spec, 2, 1, LAYOUT, kernel_block)
            elif spec.page_size_padded:
                view_two_pages(spec, kernel_block)
    result = {
        "attention_block": attention_block,
        "group_blocks": blocks,
        "pages": sorted(pages),
        "scheduler_block": scheduler_block,
        "hit_alignment": None,
        "hits": [],
    }
    if cache.enable_prefix_caching:
        scheduler = start_scheduler(case, config, groups, scheduler_block, hash_unit)
        coordinator = scheduler.kv_cache_manager.coordinator
        result["hit_alignment"] = getattr(coordinator, "_cache_hit_alignment_tokens", scheduler_block)
        result["hits"] = [send_all(scheduler, hash_unit, prompts) for prompts in case["traffic"]]
    return result


def view_two_pages(spec, kernel_block):
    from vllm.v1.worker.gpu.attn_utils import _reshape_attention_kv_cache

    blocks = 2 * spec.block_size // kernel_block
    shape = (blocks, spec.real_page_size_bytes // spec.dtype.itemsize * kernel_block // spec.block_size)
    memory = torch.empty(2 * spec.page_size_bytes, dtype=torch.int8)
    _reshape_attention_kv_cache(memory, spec, shape, (0, 1), blocks, None)


def layer_specs(groups):
    for group in groups:
        shared = getattr(group, "kv_cache_spec", group)
        yield from (
            (name, getattr(shared, "kv_cache_specs", {}).get(name, shared)) for name in group.layer_names
        )


@cache
def whole_config(method):
    """The scheduler reads too much of its config for a stand-in."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(TINY_MODEL))
        speculation = {"method": method, "model": folder, "num_speculative_tokens": 3} if method else None
        arguments = EngineArgs(folder, skip_tokenizer_init=True, speculative_config=speculation)
        return arguments.create_engine_config()


def start_scheduler(case, stand_in, groups, scheduler_block, hash_unit):
    config = copy.copy(CONFIGS[case["method"] == "eagle"])
    config.cache_config = cache = stand_in.cache_config
    cache.num_gpu_blocks = blocks = 20_000 if case["traffic"] else 2
    config.scheduler_config.max_num_batched_tokens = case["options"]["max_num_batched_tokens"]
    config.scheduler_config.max_num_scheduled_tokens = None
    config.parallel_config.decode_context_parallel_size = case["options"]["decode_context_parallel_size"]
    retention = getattr(cache, "prefix_cache_retention_interval", None)
    if VERSION == (0, 29) and case["method"] == "eagle" and stand_in.model_config.is_hybrid:
        retention = None
    plan = call(specs.KVCacheConfig, blocks, [], groups, prefix_cache_retention_interval=retention)
    if not HAS_MANAGERS:
        plan = planning.generate_scheduler_kv_cache_config([plan])
    grammars = StructuredOutputManager(config)
    return Scheduler(config, plan, grammars, block_size=scheduler_block, hash_block_size=hash_unit)


def send_all(scheduler, hash_unit, prompts):
    assert scheduler.reset_prefix_cache()
    lookahead = getattr(scheduler, "num_hash_lookahead_tokens", 0)
    hasher = kv_cache_utils.get_request_block_hasher(hash_unit, sha256, *([lookahead] if lookahead else []))
    hits = []
    for number, (shared, length) in enumerate(prompts):
        name, tokens = str(number), [1] * shared + [2 + number] * (length - shared)
        request = Request(name, tokens, SamplingParams(max_tokens=1), None, block_hasher=hasher)
        scheduler.add_request(request)
        while not request.is_finished():
            step = scheduler.schedule()
            assert step.num_scheduled_tokens
            hits += [new.num_computed_tokens for new in step.scheduled_new_reqs]
            sampled = [[0] if request.num_computed_tokens >= length else []]
            output = call(ModelRunnerOutput, [name], req_id_to_index={name: 0}, sampled_token_ids=sampled)
            scheduler.update_from_output(step, output)
    return hits


def outcome(case):
    try:
        return lay_out(case)
    except (AssertionError, RuntimeError, ValueError) as error:
        function = traceback.extract_tb(error.__traceback__)[-1].name
        return {"refused_in": f"{function} asserts" if isinstance(error, AssertionError) else function}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    registry._run_in_subprocess = lambda function: function()
    # Newer releases want Triton on a CPU, for kernels that are never run here.
    with patch.object(vllm.triton_utils, "HAS_TRITON", VERSION > (0, 32)):
        CONFIGS = [whole_config(None), whole_config("eagle")]
    kv_cache_utils.init_none_hash(sha256)
    # Only real backends look at the current config, and this would want a whole one.
    vllm.config.vllm.set_current_vllm_config = vllm.config.set_current_vllm_config = nullcontext
    cases, results = map(Path, sys.argv[1:])
    results.write_text(json.dumps([outcome(case) for case in json.loads(cases.read_text())]))
