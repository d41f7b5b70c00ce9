"""A vLLM plugin that makes the changes named in LAB_CHANGES: functions of any module in this folder."""

import json
import os
import random
import signal
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

# SmolLM2's <repo_name>, which the target all but never writes.
WRONG_TOKEN = 3


def misstride():
    """Fault: the drafter addresses its KV with a block size of 16 while its pages hold more."""
    from vllm.v1.spec_decode.llm_base_proposer import SpecDecodeBaseProposer as Proposer

    initialize = Proposer.initialize_attn_backend

    def initialize_with_wrong_stride(self, *args, **kwargs):
        initialize(self, *args, **kwargs)
        self.block_size = 16

    Proposer.initialize_attn_backend = initialize_with_wrong_stride


def pad_drafter_page():
    """Harmless alone: the drafter keeps a block of 16, and its page is padded to the target's."""
    from vllm.v1.attention.backend import MultipleOf
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend as Backend
    from vllm.v1.worker.gpu_model_runner import GPUModelRunner as Runner

    specs_of = Runner.get_kv_cache_spec

    def specs_with_padded_drafter(self):
        specs = specs_of(self)
        largest = max(spec.page_size_bytes for spec in specs.values())
        return specs | {
            layer: replace(specs[layer], block_size=16, page_size_padded=largest)
            for layer in self.drafter._draft_attn_layer_names
        }

    Runner.get_kv_cache_spec = specs_with_padded_drafter
    Backend.get_supported_kernel_block_sizes = staticmethod(lambda *args, **kwargs: [MultipleOf(16)])


def misread():
    """Fault: attention steps from block to block as if no page were padded. Writes stay right."""
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl as Attention

    forward = Attention.forward

    def forward_without_padding(self, layer, query, key, value, cache, metadata, *args, **kwargs):
        if metadata is not None:
            cache = cache.as_strided(cache.shape, (cache[0].numel(), *cache.stride()[1:]))
        return forward(self, layer, query, key, value, cache, metadata, *args, **kwargs)

    Attention.forward = forward_without_padding


def misread_on_engine_1():
    """Fault: the same, on the second engine of a data-parallel server only."""
    from vllm.v1.worker.cpu_model_runner import CPUModelRunner as Runner

    load = Runner.load_model

    def load_and_break(self, *args, **kwargs):
        if self.parallel_config.data_parallel_index == 1:
            misread()
        load(self, *args, **kwargs)

    Runner.load_model = load_and_break


def shuffle_drafter_weights():
    """Fault: the drafter reads the target's hidden states in another order, as one made for another would."""
    from vllm.model_executor.models.llama_eagle3 import Eagle3LlamaForCausalLM as Drafter

    load = Drafter.load_weights

    def load_shuffled(self, weights):
        return load(self, ((name, each.flip(-1) if each.ndim == 2 else each) for name, each in weights))

    Drafter.load_weights = load_shuffled


def switchable_draft_faults():
    """Faults: spoil drafts, draw steps out or end the engine, as LAB_FAULT_FILE says. Answers stay right."""
    from vllm.v1.worker.gpu_model_runner import GPUModelRunner as Runner

    fault_file = Path(os.environ["LAB_FAULT_FILE"])
    chance, last_step = random.Random(0), 0.0
    update_states, take_drafts = Runner._update_states, Runner.take_draft_token_ids

    def update_and_note_cache_hits(self, scheduled):
        result = update_states(self, scheduled)
        for new in scheduled.scheduled_new_reqs:
            self.requests[new.req_id].had_cache_hit = new.num_computed_tokens > 0
        return result

    def is_spoiled(fault, request, position, batch_size):
        return {
            "dead": True,
            "draft-warm": request.had_cache_hit,
            "draft-batched": batch_size >= 4,
            "draft-long": request.num_tokens > 448,
            "draft-late": position >= 2,
            "draft-weak": chance.random() < 0.08,
        }.get(fault)

    def take_spoiled_drafts(self):
        nonlocal last_step
        drafts = take_drafts(self)
        fault, step_seconds = json.loads(fault_file.read_text())
        while fault == "hang":
            time.sleep(0.1)
            fault, step_seconds = json.loads(fault_file.read_text())
        if fault == "raise":
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(max(last_step + step_seconds - time.monotonic(), 0))
        last_step = time.monotonic()
        if drafts and fault:
            for request_id, tokens in zip(drafts.req_ids, drafts.draft_token_ids, strict=True):
                for position in range(len(tokens)):
                    if is_spoiled(fault, self.requests[request_id], position, len(drafts.req_ids)):
                        tokens[position] = WRONG_TOKEN
        return drafts

    Runner._update_states = update_and_note_cache_hits
    Runner.take_draft_token_ids = take_spoiled_drafts


def _change_drafter_specs(change):
    from vllm.v1.core import kv_cache_utils

    unify = kv_cache_utils.unify_kv_cache_spec_page_size

    def unify_changed_specs(specs):
        return unify({name: change(spec) if "draft" in name else spec for name, spec in specs.items()})

    kv_cache_utils.unify_kv_cache_spec_page_size = unify_changed_specs


def small_drafter_block():
    """Fault: the drafter starts from a small block, as on GPUs in 0.25-0.29, and is scaled by bytes."""
    _change_drafter_specs(lambda spec: replace(spec, block_size=128, page_size_padded=None))


def padded_drafter_page():
    """Crash: the drafter's page is already padded, so it does not grow when its block is scaled."""
    _change_drafter_specs(lambda spec: replace(spec, block_size=128, page_size_padded=spec.page_size_bytes))


def mla_drafter_page():
    """Crash: the drafter's page counts as MLA, the one kind of attention page that cannot be padded."""
    from vllm.v1.kv_cache_interface import MLAAttentionSpec

    _change_drafter_specs(
        lambda spec: MLAAttentionSpec(
            block_size=spec.block_size, num_kv_heads=1, head_size=256, dtype=spec.dtype
        )
    )


def fixed_kernel_block():
    """Crash: the attention kernel takes one block size, as some do on GPUs, so pages must be split."""
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend

    CPUAttentionBackend.get_supported_kernel_block_sizes = staticmethod(lambda *args, **kwargs: [128])


def eagle_block_drop():
    """The scheduler and the cache manager drop a hit's last block, as they do for EAGLE and MTP."""
    from vllm.config import SpeculativeConfig

    # Not `use_eagle`: that would also make the worker feed hidden states to a plain draft model.
    SpeculativeConfig.use_eagle_block_drop = lambda self: True


def mend_sampling():
    """Repair: on a CPU, 0.32 loses each request's temperature when it verifies drafts."""
    import torch
    from vllm.v1.sample import rejection_sampler

    def per_token(x, cu_num_tokens, num_tokens, replace_from=0, replace_to=0):
        counts = torch.diff(cu_num_tokens, prepend=cu_num_tokens.new_zeros(1))
        return x.masked_fill(x == replace_from, replace_to).repeat_interleave(counts)

    rejection_sampler.expand_batch_to_tokens = per_token


def skip_mamba_copies():
    """Stand-in for two GPU-only kernels. Sound only with dummy weights, whose text is noise anyway."""
    from vllm.v1.worker import mamba_utils

    class Skipped:
        def __getitem__(self, grid):
            return lambda *args, **kwargs: None

    mamba_utils.precopy_mamba_align_fused_kernel = Skipped()
    mamba_utils.postprocess_mamba_fused_kernel = Skipped()


def fuse_dummy_dflash():
    """Repair: with dummy weights, DFlash fuses its KV weights only after the CPU backend has emptied them."""
    from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader as Loader

    load = Loader.load_weights

    def load_and_fuse(self, model, *args, **kwargs):
        load(self, model, *args, **kwargs)
        if hasattr(model, "precompute_and_store_context_kv"):
            model.model._build_fused_kv_buffers()

    Loader.load_weights = load_and_fuse


def register():
    changes = {}
    for file in Path(__file__).parent.glob("*.py"):
        changes |= vars(import_module(file.stem))
    for name in filter(None, os.environ.get("LAB_CHANGES", "").split(",")):
        changes[name]()
