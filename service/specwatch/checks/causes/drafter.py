"""Why a drafter is weak. Among causes with equal evidence, the earlier is the commoner."""

from specwatch.checks.causes import clues as c
from specwatch.checks.causes.case import Case, Symptom
from specwatch.checks.causes.cause import (
    ACCEPT,
    EAGER,
    NO_ASYNC,
    NO_CACHE,
    NO_DRAFTER,
    OTHER_BACKEND,
    RESTART,
    Cause,
    Step,
)

_ALWAYS: tuple[Symptom, ...] = ("collapse", "regression")
# What is wrong with the files is wrong at every position, on every engine, from the start.
_IN_THE_FILES = (c.no(c.looks_up), c.no(c.while_running), c.no(c.one_engine), c.no(c.later_positions))


def _dead_only_when_long(case: Case) -> str | None:
    return c.accepts_nothing(case) if case.condition == "long-context" else None


def _could_be_traffic(case: Case) -> bool:
    return case.condition == "users" and not c.accepts_nothing(case) and not c.one_engine(case)


def _keeps_its_last_block(case: Case) -> bool:
    return bool(case.release and (0, 30) <= case.release < (0, 35)) and c.has_own_cache(case)


DRAFTER = (
    Cause(
        id="checkpoint",
        name="a checkpoint that does not match the target",
        symptoms=_ALWAYS,
        needs=(*_IN_THE_FILES, c.no(c.kept("weights", "drafter"))),
        proofs=(c.changed("drafter", "weights", "method"),),
        statement="The drafter's checkpoint does not match the target: it was made for another model or "
        "fine-tune, or some of its weights were not loaded.",
        cure=(
            Step("Use a drafter that was trained for this very target.", (c.no(c.is_mtp),)),
            Step("Use a checkpoint whose MTP layers are present and were trained with it.", (c.is_mtp,)),
            "Look in the start-up log for weights that were skipped or missing.",
        ),
        trial="Serve the same checkpoints with a stock vLLM and default flags: a mismatch fails there too.",
    ),
    Cause(
        id="quantization",
        name="a badly quantized drafter",
        symptoms=_ALWAYS,
        needs=(*_IN_THE_FILES, c.may_be_quantized, c.no(c.kept("weights", "drafter", "quantization"))),
        proofs=(c.newly_quantized,),
        hints=(c.newly_quantized, c.quantized_mtp),
        statement="Quantization spoiled the drafter's weights, or the hidden states that it reads.",
        cure=("Use a checkpoint that leaves the drafter's layers unquantized, and lists them as ignored.",),
        trial="Serve the unquantized checkpoints: only this cause goes away with them.",
    ),
    Cause(
        id="latched",
        name="a state that has latched",
        symptoms=(*_ALWAYS, "conditional"),
        needs=(c.no(c.changed("version", "weights", "method", "drafter", "k")),),
        proofs=(c.while_running,),
        hints=(c.one_engine,),
        statement="The drafter's state went bad while the server ran, and stays so: NaNs in its cache or "
        "buffers, or weights that a sleep or an update did not restore.",
        cure=("Restart vLLM. If it comes back, look at what the log shows just before it began.",),
        trial=f"{RESTART}: only this cause goes away.",
    ),
    Cause(
        id="page-stride",
        name="a padded page read at the wrong stride",
        symptoms=("collapse",),
        needs=(c.may_pad_a_page, c.no(c.while_running), c.no(c.later_positions)),
        hints=(c.small_block, c.hybrid, c.own_build),
        statement="The drafter's KV page is padded while its block stays small, and its cache is read at the "
        "wrong stride.",
        cure=(
            "If a patch or plugin changes page sizes, make it scale the drafter's block by the whole part of "
            "the page ratio and pad only the rest.",
            Step("Stock vLLM needs no such patch from 0.26.", (c.no(c.since(0, 26)),)),
            *OTHER_BACKEND,
        ),
        trial="Serve the same checkpoints with no patch, or on another attention backend: this cause goes "
        "away, and a bad checkpoint stays.",
    ),
    Cause(
        id="length-limit",
        name="the drafter's own length limit",
        symptoms=(*_ALWAYS, "conditional"),
        needs=(c.may_be_past_the_limit, c.no(c.later_positions)),
        proofs=(
            c.past_the_limit,
            _dead_only_when_long,
            lambda case: c.accepts_nothing(case) and c.short_drafter(case),
        ),
        hints=(c.short_drafter,),
        statement="A request is longer than the drafter's own limit. vLLM then drafts nothing useful, for it "
        "and for the requests that share its steps.",
        cure=(
            "Raise or remove `max_model_len` in the speculative config. If the limit is the checkpoint's "
            "own, use a drafter made for longer contexts.",
        ),
        trial="Send a short request while nothing else runs: past the limit, only that one is drafted well.",
    ),
    Cause(
        id="depth",
        name="a k beyond the drafter's training",
        symptoms=_ALWAYS,
        needs=(c.later_positions, c.no(c.looks_up), c.no(c.one_engine), c.no(c.kept("k", "drafter"))),
        proofs=(c.raised_k,),
        hints=(c.later_positions,),
        statement="The drafter was not trained to look this far ahead.",
        cure=("Set num_speculative_tokens to {case.fails_from}.",),
        trial="Compare k with the block size or depth on the drafter's model card: a k within it rules this "
        "out.",
    ),
    Cause(
        id="later-steps",
        name="wrong inputs to the later draft steps",
        symptoms=_ALWAYS,
        needs=(c.later_positions,),
        hints=(c.later_positions,),
        statement="The drafter's later steps get wrong positions, slots or hidden states.",
        cure=("Set num_speculative_tokens to {case.fails_from} for now.", EAGER, *OTHER_BACKEND),
        trial="Change the attention backend: this cause moves with it, and the drafter's training does not.",
    ),
    Cause(
        id="smaller-k",
        name="the smaller k",
        symptoms=("regression",),
        needs=(c.lowered_k,),
        proofs=(c.lowered_k,),
        statement="Shorter drafts leave less to accept.",
        cure=("Set num_speculative_tokens back to {case.before.k}.", ACCEPT),
        trial="Put k back, and change nothing else.",
    ),
    Cause(
        id="lookup",
        name="the lookup's settings",
        symptoms=_ALWAYS,
        needs=(c.looks_up, c.no(c.while_running)),
        hints=(c.looks_up,),
        statement="The lookup finds no match, or a wrong one, in the text so far.",
        cure=(
            "Set prompt_lookup_min to about 2 and prompt_lookup_max to about 5 in the speculative config.",
        ),
        trial="Ask the model to repeat a paragraph: a sound lookup then has nearly all its drafts accepted.",
    ),
    Cause(
        id="traffic",
        name="traffic that is hard to draft",
        symptoms=("collapse",),
        needs=(_could_be_traffic,),
        statement="The traffic is hard to draft: sampled at a high temperature, or unlike the drafter's "
        "training.",
        cure=("Lower num_speculative_tokens, or use a drafter that was trained on such text.",),
        trial="Run `specwatch check URL` with probes: a sound drafter passes them whatever the traffic.",
    ),
    Cause(
        id="sampling",
        name="a fault in verifying sampled drafts",
        symptoms=("conditional",),
        needs=(c.under("sampled"),),
        proofs=(lambda _: "greedy requests are right",),
        statement="Verification mishandles sampling, for instance by losing the request's temperature.",
        cure=("Change vLLM's version or the sampler's backend.", NO_DRAFTER),
        trial="Send one prompt at temperatures 0 and 0.02: a sound server accepts alike.",
    ),
    Cause(
        id="stale-prefix",
        name="a stale drafter cache behind a hit",
        symptoms=("conditional",),
        needs=(c.under("warm"),),
        proofs=(lambda _: "the same prompt is right before it is cached",),
        statement="After a prefix-cache hit, the drafter's own cache for that prefix is missing or stale.",
        cure=(
            Step("Remove `disable_eagle_block_drop` if it is set.", (_keeps_its_last_block,)),
            "Try another version of vLLM.",
            *NO_CACHE,
        ),
        trial="Turn prefix caching off: only this cause goes away.",
    ),
    Cause(
        id="batch-slots",
        name="slots mixed up in a batch",
        symptoms=("conditional",),
        needs=(c.under("batched"),),
        proofs=(lambda _: "a request is right on its own",),
        statement="In a batch the drafter gets other requests' slots or padding.",
        cure=(EAGER, NO_ASYNC, "Meanwhile a lower --max-num-seqs avoids it."),
        trial="Start with --max-num-seqs 1: only this cause goes away.",
    ),
    Cause(
        id="untrained-length",
        name="a context beyond the drafter's training",
        symptoms=("conditional",),
        needs=(c.under("long-context"), c.no(c.past_the_limit), c.no(c.while_running)),
        hints=(lambda _: "short requests are right",),
        statement="The context is past what the drafter was trained for, or its RoPE scaling is not the "
        "target's.",
        cure=("Give the drafter the target's RoPE scaling, or use one that was trained for long contexts.",),
        trial="Try several values of --long-context: training fades gradually, and a limit cuts off at once.",
    ),
    Cause(
        id="grammar-drafts",
        name="drafts lost under a grammar",
        symptoms=("conditional",),
        needs=(c.under("structured"),),
        proofs=(lambda _: "the same text is right without a schema",),
        statement="Under a grammar, vLLM drops or misplaces drafts that the grammar allows.",
        cure=(NO_ASYNC, "Try another backend for structured output, or another version of vLLM."),
        trial="Send one request with and without its schema: a sound server accepts alike.",
    ),
)
