"""crash: the log holds one, or the version and flags are known to crash."""

from specwatch.checks.evidence import Evidence
from specwatch.checks.signatures import SIGNATURES, Signature, diagnose
from specwatch.model.result import Need, Result, State, skipped, unknown
from specwatch_probes.log.facts import Stall

FIRST_RELEASE_WITHOUT_V0_CRASH = (0, 6, 4)


def judge(evidence: Evidence) -> Result | Need:
    if crash := evidence.log.crash:
        signature = diagnose(crash)
        message = crash.message or "the log ends before the exception"
        figures: dict[str, object] = {"message": crash.message or None, "frames": list(crash.frames)}
        return _finding("regressed", f"vLLM crashed ({signature.id}): {message}", signature, figures)
    if (stall := evidence.log.stall) and not evidence.measured("cold", evidence.engines[0]):
        return _stalled(stall)
    if may_crash_on_partial_hit(evidence):
        return _judge_partial_hit(evidence)
    if evidence.died_under:
        doubt = "its log shows no crash" if evidence.log.recognised else "its log would say why"
        return unknown(f"vLLM went down under the {evidence.died_under} probe, and {doubt}.")
    if evidence.unread_log:
        return unknown(evidence.unread_log)
    if evidence.log.recognised:
        return Result("ok", "The log's last start holds no crash.")
    return skipped("There is no log to read.")


def _stalled(stall: Stall) -> Result:
    what = (
        "vLLM has waited for one of its processes"
        if stall.waits_for_worker
        else "running requests got no token"
    )
    summary = f"At the log's end, {what} for {stall.seconds} s."
    if not stall.serving:
        return unknown(f"{summary} It was still starting, and loading or compiling can take that long.")
    return Result(
        "suspected",
        summary,
        {"signature": "hang", "seconds": stall.seconds},
        cost="Requests hang, though the process is up and may pass its health check.",
        cause="A worker is stuck: in a collective that another rank never joined, a kernel or a compilation.",
        remedy="Take `py-spy dump` of each worker to see where it waits, then restart vLLM.",
        kind="hang",
        severity=1,
    )


def may_crash_on_partial_hit(evidence: Evidence) -> bool:
    old = evidence.release is not None and evidence.release < FIRST_RELEASE_WITHOUT_V0_CRASH
    return old and evidence.prefix_caching is not False and evidence.log.chunked_prefill is not False


def _judge_partial_hit(evidence: Evidence) -> Result | Need:
    signature, tried = SIGNATURES["chunked-prefill"], next(iter(evidence.measured("partial-hit", None)), None)
    if evidence.died_under == "partial-hit":
        return _finding("regressed", "vLLM died on a partial cache hit that spans two chunks.", signature)
    if tried and not tried.answered_as_cold:
        summary = "A partial cache hit that spans two chunks answered wrongly, where a cold run was right."
        return _finding("regressed", summary, signature)
    if tried and tried.spans_chunks:
        # A patched server keeps its version, so only this can clear it.
        return Result(
            "ok", f"A partial hit with {tried.remainder_tokens:,} tokens left answered as it does cold."
        )
    refusal = evidence.refusal("partial-hit")
    if evidence.risky and not (tried or refusal):
        return Need("partial-hit")
    if tried:
        doubt = "No prompt that fits this server spans two chunks, so that was not tested."
    elif evidence.risky and refusal:
        doubt = refusal.summary
    else:
        doubt = "Nothing was sent; --risky tests it, and may crash it."
    summary = (
        f"Unless patched, vLLM {evidence.version} can crash on a partial cache hit when prefix caching and "
        f"chunked prefill are both on. {doubt}"
    )
    return _finding("suspected", summary, signature)


def _finding(
    state: State, summary: str, signature: Signature, figures: dict[str, object] | None = None
) -> Result:
    return Result(
        state,
        summary,
        {"signature": signature.id, **(figures or {})},
        cost="The server stops, and every request in flight fails.",
        cause=signature.cause,
        remedy=signature.remedy,
        kind=signature.id,
        severity=1,
    )
