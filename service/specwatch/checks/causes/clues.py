"""A clue says what it sees in a case, in words that a finding can quote, or None."""

import re
from collections.abc import Callable
from dataclasses import replace

from specwatch.checks.causes.case import Case

Clue = Callable[[Case], str | None]
Test = Callable[[Case], object]

_SETTINGS = {
    "version": "vLLM",
    "weights": "the target",
    "method": "the method",
    "drafter": "the drafter",
    "k": "k",
    "quantization": "the quantization",
    "kv_cache_dtype": "the KV cache's dtype",
    "attention_backend": "the attention backend",
    "graph_mode": "the CUDA graph mode",
}
_LOOKS_UP = ("ngram", "suffix")
_QUANTIZED = re.compile(r"(?<![a-z])(?:awq|gptq|gguf|autoround|bnb|(?:nv|mx)?fp[48]|int[48]|w[48]a\d+)", re.I)
_OWN_BUILD = re.compile(r"\+(?!(?:cpu|cu\d+|rocm[\d.]*|xpu|empty)$)")
# Even a drafter with random weights is right this often, by luck.
_NEVER = 0.002


def changed(*settings: str) -> Clue:
    def clue(case: Case) -> str | None:
        pairs = [(name, getattr(case.before, name, None), getattr(case.now, name)) for name in settings]
        said = [
            f"{_SETTINGS[name]} went from {old} to {new}"
            for name, old, new in pairs
            if old and new and old != new
        ]
        return " and ".join(said) or None

    return clue


any_change = changed(*_SETTINGS)


def kept(*settings: str) -> Test:
    """All are known to be as they were when the server was right."""
    return lambda case: (
        case.began_while_running
        or all(
            getattr(case.now, name) and getattr(case.now, name) == getattr(case.before, name, None)
            for name in settings
        )
    )


def under(*conditions: str) -> Test:
    return lambda case: case.condition in conditions


def no(test: Test) -> Test:
    return lambda case: not test(case)


def since(*first: int) -> Test:
    """An unknown version is taken to be a current one."""
    return lambda case: case.release is None or case.release >= first


def while_running(case: Case) -> str | None:
    return "it was right earlier, and vLLM has not restarted since" if case.began_while_running else None


def at_a_restart(case: Case) -> str | None:
    return "it was right before vLLM restarted" if case.before and not case.began_while_running else None


def nothing_changed(case: Case) -> str | None:
    same = case.before and case.before.speculates == case.now.speculates and not any_change(case)
    return "no setting that specwatch can see has changed" if same else None


def raised_k(case: Case) -> str | None:
    return changed("k")(case) if case.before and (case.now.k or 0) > (case.before.k or 0) else None


def lowered_k(case: Case) -> str | None:
    return None if raised_k(case) else changed("k")(case)


def speculates(case: Case) -> bool:
    return case.now.speculates is not False


def began_speculating(case: Case) -> str | None:
    began = case.now.speculates and case.before and case.before.speculates is False
    return "the server did not speculate before" if began else None


def stopped_speculating(case: Case) -> str | None:
    stopped = case.now.speculates is False and case.before and case.before.speculates
    return "the server had a drafter before" if stopped else None


def looks_up(case: Case) -> str | None:
    method = case.now.method or ""
    return f"the method is {method}" if method.startswith(_LOOKS_UP) else None


def is_mtp(case: Case) -> bool:
    return "mtp" in (case.now.method or "")


def has_own_cache(case: Case) -> bool:
    return not looks_up(case) and case.now.method not in ("medusa", "mlp_speculator")


def small_block(case: Case) -> str | None:
    small, large = case.smallest_block, case.larger_block
    is_smaller = small and large and small < large
    return f"one cache group has a block of {small}, and another a larger one" if is_smaller else None


def hybrid(case: Case) -> str | None:
    return "the model is a hybrid" if case.has_mamba else None


def may_pad_a_page(case: Case) -> bool:
    """MTP layers have the target's own shape, and a model with one kind of page has nothing to pad to."""
    return has_own_cache(case) and not is_mtp(case) and bool(small_block(case) or case.has_mamba is not False)


def own_build(case: Case) -> str | None:
    return f"{case.now.version} is no stock release" if _OWN_BUILD.search(case.now.version or "") else None


def quantized(case: Case) -> str | None:
    if case.now.quantization not in (None, "none"):
        return f"the target is quantized with {case.now.quantization}"
    named = _QUANTIZED.search(f"{case.now.drafter} {case.now.weights}")
    return f"a checkpoint's name says {named[0]}" if named else None


def newly_quantized(case: Case) -> str | None:
    was_plain = case.before and not quantized(replace(case, now=case.before))
    return changed("quantization", "drafter", "weights")(case) if was_plain and quantized(case) else None


def may_be_quantized(case: Case) -> bool:
    return bool(quantized(case)) or case.now.quantization is None


def quantized_mtp(case: Case) -> str | None:
    return (
        f"{quantized(case)}, and its MTP layers are the drafter" if is_mtp(case) and quantized(case) else None
    )


def narrow_cache(case: Case) -> str | None:
    dtype = case.now.kv_cache_dtype
    return f"the KV cache is {dtype}" if dtype not in (None, "auto", "bfloat16", "float16") else None


def accepts_nothing(case: Case) -> str | None:
    return (
        "next to no draft is accepted" if case.first_rate is not None and case.first_rate < _NEVER else None
    )


def later_positions(case: Case) -> str | None:
    return f"positions before {case.fails_from} are right" if case.fails_from else None


def one_engine(case: Case) -> str | None:
    return "another engine with the same weights is right" if case.spares_an_engine else None


def short_drafter(case: Case) -> str | None:
    limit, most = case.drafter_max_length, case.max_length
    return (
        f"the drafter's limit is {limit:,} tokens and the target's {most:,}"
        if limit and most and limit < most
        else None
    )


def past_the_limit(case: Case) -> str | None:
    limit, context = case.drafter_max_length, case.context_tokens
    return (
        f"the context of {context:,} tokens is past the drafter's {limit:,}"
        if limit and context and context > limit
        else None
    )


def may_be_past_the_limit(case: Case) -> bool:
    """vLLM zeroes the drafts of a whole step when its longest request is past the drafter's limit."""
    if looks_up(case) or (case.drafter_max_length and case.max_length and not short_drafter(case)):
        return False
    if case.condition == "users" or not case.alone:
        return True
    unknown = case.condition == "long-context" and not case.drafter_max_length
    return bool(past_the_limit(case) or (unknown and accepts_nothing(case)))


def has_graphs(case: Case) -> bool:
    return case.now.graph_mode != "NONE"


def lost_graphs(case: Case) -> str | None:
    old, new = (getattr(setup, "graph_mode", None) or "" for setup in (case.before, case.now))
    return changed("graph_mode")(case) if new == "NONE" or ("FULL" in old and "FULL" not in new) else None


def may_have_lost_graphs(case: Case) -> bool:
    if case.began_while_running or (case.before and case.before.graph_mode == "NONE"):
        return False
    return bool(lost_graphs(case)) or not (case.before and case.before.graph_mode and case.now.graph_mode)
