"""The crashes that specwatch can name. Each is one row here, and is listed in docs/checks/crash.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from specwatch_probes.log.facts import Crash


@dataclass(frozen=True)
class Signature:
    id: str
    cause: str
    remedy: str
    # The releases that cure it, each with the case that it cures. Only later ones are offered.
    fixes: tuple[tuple[tuple[int, int], str], ...] = ()
    # Regular expressions, all of which must be found. Frames only narrow what the exception says.
    # Spaces count on neither side, since a wrapped paste gains and loses them.
    exception: str = ""
    # The source line of the innermost frame, for assertions that carry no message.
    statement: str = ""
    # The line of a frame that the traceback goes through.
    through: str = ""


OTHER = Signature(
    id="other",
    cause="vLLM stopped on an error that specwatch has no signature for.",
    remedy="Read the exception and its last frames, and search vLLM's issues for them. If it began with an "
    "upgrade, a patch or a new flag, undo that first.",
)

_KNOWN = (
    Signature(
        id="page-unify",
        cause="vLLM scaled a layer's block to reach the largest KV page, and the page did not follow: it is "
        "a mamba page or a padded one, typically beside a drafter with wider KV heads.",
        remedy="Use a drafter whose KV bytes per token divide the target's. On a fork, apply the patch that "
        "scales the block by the whole part of the ratio and then pads the rest: padding alone starts the "
        "server but breaks the drafter.",
        fixes=(((0, 26), " for a mamba page"), ((0, 36), " for a padded one")),
        exception=r"^AssertionError",
        statement=r"^assert new_spec\.page_size_bytes == max_page_size",
    ),
    Signature(
        id="page-indivisible",
        cause="One layer's KV page does not divide the largest page, and vLLM cannot pad that layer.",
        remedy="Change the drafter, --tensor-parallel-size or --kv-cache-dtype so that the pages divide.",
        fixes=(
            ((0, 24), " for an attention page"),
            ((0, 26), " for a mamba page"),
            ((0, 29), " for all but MLA on any backend"),
        ),
        exception=r"page size (?:of the layer )?is not divisible by the maximum page size",
    ),
    Signature(
        id="swa-page",
        cause="A sliding-window KV page of DeepSeek-V4 is larger than every MLA page, so none can hold it.",
        remedy="Use --block-size 256 and a model that has layers of compress ratio 4. On a fork, apply the "
        "patch that leaves such a window page unpadded in a group of its own.",
        fixes=(((0, 27), ""),),
        exception=r"^AssertionError",
        statement=r"^assert max\(sm_page_sizes\) <= max\(all_page_sizes\)",
    ),
    Signature(
        id="ascend-align",
        cause="Ascend needs an attention block, a multiple of 128 tokens, whose K page equals the SSM state "
        "exactly, and this model has none at these settings.",
        remedy="Change --tensor-parallel-size, --mamba-ssm-cache-dtype or --kv-cache-dtype, or upgrade to "
        "vllm-ascend 0.30. --block-size cannot help. `specwatch plan --platform ascend` tries a setting.",
        exception=r"Cannot align ssm_page_size and attn_page_size",
    ),
    Signature(
        id="ascend-cache-mode",
        cause="With a KV connector, Ascend runs a hybrid model only in the mamba cache mode `align`.",
        remedy="Pass --mamba-cache-mode align.",
        exception=r"mamba_cache_mode only support 'align' when kv_transfer enabled",
    ),
    Signature(
        id="padded-split",
        cause="The attention backend splits a block into smaller kernel blocks, but its KV page is padded "
        "or interleaved with other layers, so the pieces do not lie evenly.",
        remedy="Choose an attention backend that takes the block whole, such as FlashAttention or Triton "
        "(--attention-backend, or attention_backend in --speculative-config), or lower --block-size "
        "to the kernel block. On a fork, take the later commits of the PR, "
        "which spread the padding evenly over the kernel blocks.",
        exception=r"setStorage: .*out of bounds for storage of size",
        # Any bad view gives torch's message. This fault is a view of the KV cache.
        through=r", in \w*(?:kv_cache|attention_cache|attn_cache)\w*$",
    ),
    Signature(
        id="window-partial-hit",
        cause="Fine-grained prefix hits are on, and a sliding-window group with a larger block cannot "
        "serve them. The first cache lookup stops the engine.",
        remedy="Pass --no-enable-prefix-caching.",
        fixes=(((0, 28), ""),),
        exception=r"SlidingWindowManager does not support fine-grained",
    ),
    Signature(
        id="chunked-prefill",
        cause="After a partial prefix hit, the second prefill chunk got too narrow a block table.",
        remedy="Upgrade to 0.6.4 or later, or turn off either prefix caching or chunked prefill. On a fork, "
        "apply the patch that gives later chunks the whole block table.",
        exception=r"amax\(|(?i:reduction.*(?:non-?zero size|zero-size|numel\(\) == 0))",
        through=r", in _forward_prefix_pytorch$",
    ),
    Signature(
        id="prefix-match-unit",
        cause="--prefix-match-unit does not fit the block sizes of the KV cache groups.",
        remedy="Remove the flag, or choose a value that divides every block size in the message.",
        exception=r"Invalid prefix_match_unit=",
    ),
    Signature(
        id="hash-block",
        cause="Prefixes are hashed in a unit that does not divide every KV cache group's block. The groups "
        "differ, as with a hybrid model or a drafter, and a KV connector or context parallelism may add to "
        "it.",
        remedy="If there is a KV connector or offloading, start without it, or with --enable-prefix-caching, "
        "which aligns a hybrid's blocks. Otherwise drop --block-size and --mamba-block-size, or the drafter.",
        exception=r"divisible by (?:the )?(?:hash_block_size|tokens_per_hash)|hash_block_size == block_size",
    ),
    Signature(
        id="batch-budget",
        cause="One step may hold fewer tokens than must go together: a hybrid's whole block, every running "
        "request with its drafts, or a prompt that is not chunked.",
        remedy="Raise --max-num-batched-tokens to at least the size that the message holds it against. "
        "An fp8 KV cache doubles a hybrid's block, and a drafter adds to it.",
        exception=r"must be <= max_num_batched_tokens|max_num_batched_tokens \(\d+\) (?:must be|is smaller)"
        r"|max_num_scheduled_tokens is set to|not have enough slots to schedule a token",
    ),
    Signature(
        id="retention-interval",
        cause="--prefix-cache-retention-interval does not fit this model's KV cache groups.",
        remedy="Remove the flag, or make it a multiple of the scheduler block size in the message.",
        exception=r"prefix_cache_retention_interval",
    ),
    Signature(
        id="kernel-block",
        cause="The attention backend has no kernel block that divides a KV cache group's block.",
        remedy="Make --block-size a multiple of a size in the message, or remove the flag, or choose another "
        "--attention-backend.",
        exception=r"No common block size for \d+",
    ),
    Signature(
        id="hybrid-manager",
        cause="The hybrid KV cache manager is off, and this model's layers cannot share one cache group. "
        "A KV connector that does not support the manager turns it off too.",
        remedy="Remove --disable-hybrid-kv-cache-manager, and use a connector that supports hybrid models, "
        "or none.",
        exception=r"KV cache specs to one unified type|same KV cache group must have the same window size",
    ),
    Signature(
        id="mamba-block-size",
        cause="--mamba-block-size was given while prefix caching is off.",
        remedy="Remove the flag, or pass --enable-prefix-caching.",
        exception=r"--mamba-block-size can only be set with --enable-prefix-caching",
    ),
    Signature(
        id="draft-vocabulary",
        cause="The draft model's vocabulary is not the size of the target's.",
        remedy="Use a draft model that shares the target's tokenizer.",
        exception=r"Target and draft model should have the same vocabulary size",
    ),
    Signature(
        id="draft-length",
        cause="`max_model_len` in --speculative-config is above the drafter's own limit or the target's.",
        remedy="Remove that key, or lower it to the limit in the message.",
        exception=r"speculative_max_model_len=\d+ cannot be larger",
    ),
    Signature(
        id="draft-tokens",
        cause="num_speculative_tokens is missing, or is a number that this drafter cannot take.",
        remedy="Set num_speculative_tokens in --speculative-config to a value that the message allows.",
        exception=r"num_speculative_tokens\W*\d* (?:must be|was not provided|to match|to be greater)"
        r"|speculative decoding with num_speculative_tokens > 1",
    ),
    Signature(
        id="draft-cache-group",
        cause="The drafter's layers fell into several KV cache groups, and its proposer can address only "
        "one.",
        remedy="Use a drafter whose layers are all of one kind. On a model with no mamba layers, "
        "--disable-hybrid-kv-cache-manager makes one group, at a cost in KV memory.",
        exception=r"(?:drafting|eagle|draft) layers should belong to the same kv cache group",
    ),
    Signature(
        id="draft-backend",
        cause="DFlash needs non-causal attention, which the chosen backend lacks with these settings.",
        remedy="Set attention_backend in --speculative-config to FLASH_ATTN, and leave --kv-cache-dtype at "
        "auto.",
        exception=r"does not have non-causal support|non-causal attention not supported",
    ),
    Signature(
        id="draft-unsupported",
        cause="This vLLM cannot run this method of speculation with this model or these settings.",
        remedy="Change the method or the setting that the message names, or remove --speculative-config.",
        exception=r"Unsupported speculative method|does not support EAGLE3 interface|Eagle3 is only supported"
        r"|(?i:speculative decoding.{0,80}(?:not support|only support|not compatible|requires)"
        r"|(?:not support|not compatible|only supported|incompatible).{0,80}speculative decoding)"
        r"|object has no attribute 'drafter'|draft_tensor_parallel_size"
        r"|MLA is not supported for slidingwindow",
    ),
    Signature(
        id="draft-weights",
        cause="The drafter's checkpoint does not hold the weights that vLLM expects: it is for another "
        "target or method, or its quantization left the draft layers out or packed them differently.",
        remedy="Use a drafter that was made for this target and method. For MTP, take a checkpoint that "
        "keeps its MTP layers unquantized.",
        exception=r"^(?:KeyError|AssertionError|ValueError|RuntimeError)",
        through=r'(?:eagle|mtp|dflash|dspark|medusa)\w*\.py", line \d+, in load_weights',
    ),
    Signature(
        id="mamba-blocks",
        cause="Each running sequence needs a mamba cache block, and there are fewer than --max-num-seqs.",
        remedy="Lower --max-num-seqs to the number in the message, or raise --gpu-memory-utilization.",
        exception=r"max_num_seqs \(\d+\) exceeds available Mamba cache blocks",
    ),
    Signature(
        id="kv-memory",
        cause="The memory left after the weights does not hold the KV cache of one full-length request.",
        remedy="Lower --max-model-len or raise --gpu-memory-utilization. A drafter takes memory as well.",
        exception=r"No available memory for the cache blocks|To serve at least one request with the model"
        r"|larger than the maximum number of tokens that can be stored in KV cache|Cannot auto-fit max_model",
    ),
    Signature(
        id="device-memory",
        cause="Less memory was free at start-up than --gpu-memory-utilization asks for.",
        remedy="Stop whatever else holds the memory, often an earlier vLLM, or lower "
        "--gpu-memory-utilization. The flag also applies on a CPU.",
        exception=r"on startup is less than desired \w{3} memory utilization",
    ),
    Signature(
        id="out-of-memory",
        cause="The accelerator ran out of memory while loading or running the model.",
        remedy="Lower --gpu-memory-utilization, --max-num-batched-tokens or --max-num-seqs. If the weights "
        "do not fit, raise --tensor-parallel-size or use a quantized model.",
        exception=r"(?i:out of memory)|OutOfMemoryError|_OUT_OF_(?:DEVICE_)?MEMORY|cudaErrorMemoryAllocation"
        r"|_STATUS_ALLOC_FAILED|RESOURCE_EXHAUSTED",
    ),
    Signature(
        id="illegal-access",
        cause="A kernel read or wrote outside its memory. The GPU reports that late, so the frames need not "
        "be the culprit's. Drafters and a hybrid's cache hits are common sources.",
        remedy="Run once with CUDA_LAUNCH_BLOCKING=1 and --enforce-eager for the true frame. To narrow it "
        "down, start without --speculative-config, then with --no-enable-prefix-caching.",
        exception=r"illegal memory access|cudaErrorIllegalAddress|device-side assert|misaligned address",
    ),
    Signature(
        id="worker-timeout",
        cause="A worker stopped answering: it hung in a kernel or a collective, or compiled for too long.",
        remedy="Look above for a worker's own error, and in dmesg for an Xid. If it recurs, take `py-spy "
        "dump` of each worker while it hangs, and try --enforce-eager, then without --speculative-config.",
        exception=r"RPC call to \w+ timed out|Watchdog caught collective operation timeout",
    ),
    Signature(
        id="grammar",
        cause="A request with structured output reached a token that its grammar refuses, typically a draft.",
        remedy="Serve structured output without --speculative-config, or try a later vLLM.",
        exception=r"^(?:AssertionError|RuntimeError)",
        through=r"in (?:grammar_bitmask|apply_grammar_bitmask|accept_tokens)$",
    ),
    Signature(
        id="kv-connector",
        cause="The KV connector or offloading failed. Many do not handle hybrid models or drafters.",
        remedy="Start without the connector to confirm it, and check that its version supports this model.",
        exception=r"^(?:AssertionError|NotImplementedError)",
        through=r"/(?:kv_connector|kv_offload)/",
    ),
    Signature(
        id="model-length",
        cause="--max-model-len is above the length that the model's config allows.",
        remedy="Lower --max-model-len to the derived value in the message.",
        exception=r"User-specified max_model_len \(\d+\) is greater than the derived",
    ),
)

SIGNATURES: Mapping[str, Signature] = {signature.id: signature for signature in (*_KNOWN, OTHER)}

# Some faults have a second wording, which needs no frame.
_MATCHED = (
    *_KNOWN,
    replace(
        SIGNATURES["padded-split"],
        exception="Padded KV pages do not support kernel block|does not store blocks as dense, unpadded",
        through="",
    ),
    replace(SIGNATURES["kv-connector"], exception="External KV connector is not verified", through=""),
)
_INNERMOST_STATEMENT = re.compile(r'.*^\s*File "[^\n]*\n\s*([^\n]*)', re.DOTALL | re.MULTILINE)


def diagnose(crash: Crash, release: tuple[int, ...] | None = None) -> Signature:
    """The crash's signature, or `other`, with the upgrades that are later than `release` in its remedy."""
    innermost = _INNERMOST_STATEMENT.match(crash.text)
    # An excerpt may begin below the frame's own line.
    statement = innermost[1] if innermost else crash.text.lstrip()
    frames = "\n".join(line for line in crash.text.split("\n") if line.lstrip().startswith("File"))
    for each in _MATCHED:
        if (
            _has(each.exception, crash.message)
            and _has(each.statement, statement)
            and _has(each.through, frames)
        ):
            later = [f"{fix[0]}.{fix[1]}{case}" for fix, case in each.fixes if not release or release < fix]
            upgrade = f" Or upgrade to at least {', or '.join(later)}." if later else ""
            return replace(each, remedy=each.remedy + upgrade)
    return OTHER


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text.replace(" ", ""), re.VERBOSE | re.MULTILINE))
