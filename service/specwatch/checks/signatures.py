"""The crashes that specwatch can name. Each is one row here and one in docs/checks/crash.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from specwatch_probes.log.facts import Crash


@dataclass(frozen=True)
class Signature:
    id: str
    versions: str
    cause: str
    remedy: str
    # Regular expressions, all of which must be found. Frames only narrow what the exception says.
    exception: str = ""
    # The source line of the innermost frame, for assertions that carry no message.
    statement: str = ""
    # A function that the traceback goes through.
    through: str = ""


OTHER = Signature(
    id="other",
    versions="any",
    cause="vLLM stopped on an error that specwatch has no signature for.",
    remedy="Read the exception and its last frames, and search vLLM's issues for them. If it began with an "
    "upgrade, a patch or a new flag, undo that first.",
)

_KNOWN = (
    Signature(
        id="page-unify",
        versions="0.12 to 0.25; with an already padded layer, up to 0.35",
        cause="vLLM scaled a layer's block to reach the largest KV page, and the page did not follow: it is "
        "a mamba page or a padded one, typically beside a drafter with wider KV heads.",
        remedy="Upgrade to 0.26 or later (0.36 for a padded layer), or use a drafter whose KV bytes per "
        "token divide the target's. On a fork, apply the patch that scales the block by the whole part of "
        "the ratio and then pads the rest: padding alone starts the server but breaks the drafter.",
        exception=r"^AssertionError",
        statement=r"^assert new_spec\.page_size_bytes == max_page_size",
    ),
    Signature(
        id="page-indivisible",
        versions="0.12 and later",
        cause="One layer's KV page does not divide the largest page, and vLLM cannot pad that layer.",
        remedy="Upgrade: 0.24 pads attention pages, 0.26 mamba pages, and 0.29 all but MLA on any backend. "
        "Or change the drafter, --tensor-parallel-size or --kv-cache-dtype so that the pages divide.",
        exception=r"page size (?:of the layer )?is not divisible by the maximum page size",
    ),
    Signature(
        id="swa-page",
        versions="0.20 to 0.26",
        cause="A sliding-window KV page of DeepSeek-V4 is larger than every MLA page, so none can hold it.",
        remedy="Use --block-size 256 and a model that has layers of compress ratio 4, or upgrade to 0.27 or "
        "later. On a fork, apply the patch that leaves such a window page unpadded in a group of its own.",
        exception=r"^AssertionError",
        statement=r"^assert max\(sm_page_sizes\) <= max\(all_page_sizes\)",
    ),
    Signature(
        id="ascend-align",
        versions="vllm-ascend 0.16 to 0.29",
        cause="Ascend needs an attention block, a multiple of 128 tokens, whose K page equals the SSM state "
        "exactly, and this model has none at these settings.",
        remedy="Change --tensor-parallel-size, --mamba-ssm-cache-dtype or --kv-cache-dtype, or upgrade to "
        "vllm-ascend 0.30. --block-size cannot help. `specwatch plan --platform ascend` tries a setting.",
        exception=r"Cannot align ssm_page_size and attn_page_size",
    ),
    Signature(
        id="ascend-cache-mode",
        versions="seen in vllm-ascend 0.23",
        cause="With a KV connector, Ascend runs a hybrid model only in the mamba cache mode `align`.",
        remedy="Pass --mamba-cache-mode align.",
        exception=r"mamba_cache_mode only support 'align' when kv_transfer enabled",
    ),
    Signature(
        id="padded-split",
        versions="0.29 to 0.34, and forks with the first commit of vLLM PR 52804",
        cause="The attention backend splits a block into smaller kernel blocks, but its KV page is padded "
        "or interleaved with other layers, so the pieces do not lie evenly.",
        remedy="Choose an attention backend that takes the block whole, such as FlashAttention or Triton "
        "(--attention-backend, or attention_backend in --speculative-config), or lower --block-size "
        "to the kernel block. On a fork, take the later commits of the PR, "
        "which spread the padding evenly over the kernel blocks.",
        exception=r"setStorage: .*out of bounds for storage of size",
        # Any bad view gives torch's message. This fault is a view of the KV cache.
        through=r"\w*(?:kv_cache|attention_cache|attn_cache)\w*",
    ),
    Signature(
        id="window-partial-hit",
        versions="0.26 to 0.27",
        cause="Fine-grained prefix hits are on, and a sliding-window group with a larger block cannot "
        "serve them. The first cache lookup stops the engine.",
        remedy="Upgrade to 0.28 or later. Until then, pass --no-enable-prefix-caching.",
        exception=r"SlidingWindowManager does not support fine-grained",
    ),
    Signature(
        id="chunked-prefill",
        versions="0.6.3 and its forks (V0); fixed in 0.6.4",
        cause="After a partial prefix hit, the second prefill chunk got too narrow a block table.",
        remedy="Upgrade to 0.6.4 or later, or turn off either prefix caching or chunked prefill. On a fork, "
        "apply the patch that gives later chunks the whole block table.",
        exception=r"\bamax\b|(?i:reduction.*(?:non-?zero size|zero-size|numel\(\) == 0))",
        through=r"_forward_prefix_pytorch",
    ),
    Signature(
        id="prefix-match-unit",
        versions="0.26 and later",
        cause="--prefix-match-unit does not fit the block sizes of the KV cache groups.",
        remedy="Remove the flag, or choose a value that divides every block size in the message.",
        exception=r"Invalid prefix_match_unit=",
    ),
    Signature(
        id="kernel-block",
        versions="seen in 0.32",
        cause="The attention backend has no kernel block that divides a KV cache group's block.",
        remedy="Make --block-size a multiple of a size in the message, or remove the flag, or choose another "
        "--attention-backend.",
        exception=r"No common block size for \d+",
    ),
    Signature(
        id="hybrid-manager",
        versions="seen in 0.19 and 0.32",
        cause="The hybrid KV cache manager is off, and this model's layers cannot share one cache group. "
        "A KV connector that does not support the manager turns it off too.",
        remedy="Remove --disable-hybrid-kv-cache-manager, and use a connector that supports hybrid models, "
        "or none.",
        exception=r"KV cache specs to one unified type|same KV cache group must have the same window size",
    ),
    Signature(
        id="mamba-block-size",
        versions="seen in 0.32",
        cause="--mamba-block-size was given while prefix caching is off.",
        remedy="Remove the flag, or pass --enable-prefix-caching.",
        exception=r"--mamba-block-size can only be set with --enable-prefix-caching",
    ),
    Signature(
        id="draft-vocabulary",
        versions="seen in 0.32",
        cause="The draft model's vocabulary is not the size of the target's.",
        remedy="Use a draft model that shares the target's tokenizer.",
        exception=r"Target and draft model should have the same vocabulary size",
    ),
    Signature(
        id="mamba-blocks",
        versions="seen in 0.32",
        cause="Each running sequence needs a mamba cache block, and there are fewer than --max-num-seqs.",
        remedy="Lower --max-num-seqs to the number in the message, or raise --gpu-memory-utilization.",
        exception=r"max_num_seqs \(\d+\) exceeds available Mamba cache blocks",
    ),
    Signature(
        id="kv-memory",
        versions="any",
        cause="The memory left after the weights does not hold the KV cache of one full-length request.",
        remedy="Lower --max-model-len or raise --gpu-memory-utilization. A drafter takes memory as well.",
        exception=r"No available memory for the cache blocks|To serve at least one request with the model",
    ),
    Signature(
        id="device-memory",
        versions="seen in 0.32",
        cause="Less memory was free at start-up than --gpu-memory-utilization asks for.",
        remedy="Stop whatever else holds the memory, often an earlier vLLM, or lower "
        "--gpu-memory-utilization. The flag also applies on a CPU.",
        exception=r"on startup is less than desired [GC]PU memory utilization",
    ),
    Signature(
        id="out-of-memory",
        versions="any",
        cause="The accelerator ran out of memory while loading or running the model.",
        remedy="Lower --gpu-memory-utilization, --max-num-batched-tokens or --max-num-seqs. If the weights "
        "do not fit, raise --tensor-parallel-size or use a quantized model.",
        exception=r"\b(?:CUDA|HIP|NPU|XPU) out of memory",
    ),
    Signature(
        id="model-length",
        versions="any",
        cause="--max-model-len is above the length that the model's config allows.",
        remedy="Lower --max-model-len to the derived value in the message.",
        exception=r"User-specified max_model_len \(\d+\) is greater than the derived",
    ),
)

SIGNATURES: Mapping[str, Signature] = {signature.id: signature for signature in (*_KNOWN, OTHER)}

# Stock vLLM checks for the padded split, and so words it differently from the forks that run into it.
_MATCHED = (
    *_KNOWN,
    replace(
        SIGNATURES["padded-split"],
        exception="Padded KV pages do not support kernel block|does not store blocks as dense, unpadded",
        through="",
    ),
)
_INNERMOST_STATEMENT = re.compile(r'.*^\s*File "[^\n]*\n\s*([^\n]*)', re.DOTALL | re.MULTILINE)


def diagnose(crash: Crash) -> Signature:
    """The crash's signature, or `other`."""
    innermost = _INNERMOST_STATEMENT.match(crash.text)
    # An excerpt may begin below the frame's own line.
    statement = innermost[1] if innermost else crash.text.lstrip()
    for signature in _MATCHED:
        if (
            re.search(signature.exception, crash.message)
            and re.search(signature.statement, statement)
            and (not signature.through or re.search(rf", in {signature.through}$", crash.text, re.MULTILINE))
        ):
            return signature
    return OTHER
