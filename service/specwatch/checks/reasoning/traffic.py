"""What users' accept length shows where no probe can judge. Only a very low one counts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from math import sqrt
from typing import Any, TypeVar

from specwatch.checks.causes.diagnosis import diagnosed
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.score import LIKELY, accept_length_at
from specwatch.checks.users import RECENT_SECONDS
from specwatch.model.result import Result, skipped
from specwatch.model.settings import Thresholds
from specwatch_probes.log.facts import LoggedDrafting
from specwatch_probes.metrics.counters import Counters

# To pass, and to fail beyond doubt.
ENOUGH_DRAFTS, FEWEST_DRAFTS = 200, 30
# With any k and any traffic, a live drafter does better than this.
NOTHING_ACCEPTED = 1.1

Span = Counters | LoggedDrafting
_Span = TypeVar("_Span", Counters, LoggedDrafting)


def judge_users(evidence: Evidence, otherwise: Result) -> Result:
    """`otherwise` says why no probe could judge, and stands if users' traffic cannot either."""
    k, log = evidence.k or 0, evidence.log
    spans = list(_spans(evidence)) if k else []
    ngram = "ngram" in (log.method or "")
    judged = [
        (judge_traffic(span, len(_by_position(span)) or k, evidence.thresholds, where, ngram=ngram), span)
        for where, span in spans
    ]
    if findings := [each for each in judged if each[0].is_finding]:
        result, span = max(findings, key=lambda each: (each[0].state == "regressed", each[0].severity))
        facts: dict[str, Any] = {"condition": "users", "first_rate": _first_rate(span)}
        if (log.best_accept_length or 0) > 1.5 * (span.accept_length or 1):
            facts["began_while_running"] = True
        engines = [
            each for (where, _), (each, _) in zip(spans, judged, strict=True) if where.startswith(" on ")
        ]
        facts["spares_an_engine"] = any(each.state == "ok" for each in engines) and any(
            each.is_finding for each in engines
        )
        result = diagnosed(result, evidence, "collapse", facts)
    elif judged and judged[0][0].state == "ok":
        result = judged[0][0]
    else:
        doubt = judged[0][0].summary if judged else "Too few drafts to judge."
        return replace(otherwise, summary=f"{otherwise.summary} {doubt}")
    if isinstance(spans[0][1], LoggedDrafting) and log.windows:
        spread = {
            "count": log.windows,
            "lowest": log.window_min,
            "highest": log.window_max,
            "last": log.window_last,
        }
        return replace(result, evidence=result.evidence | {"logged_windows": spread})
    return result


def judge_traffic(
    span: Span, k: int, thresholds: Thresholds, where: str = "", *, ngram: bool = False
) -> Result:
    """`skipped` where it says nothing. A finding has no cause yet."""
    if span.drafts < FEWEST_DRAFTS:
        return skipped("Too few drafts to judge.")
    length, weak = span.accept_length or 1.0, thresholds.weak_accept_length
    at_most = length + LIKELY * sqrt(max((length - 1) * length, 1 / span.drafts) / span.drafts)
    figures: dict[str, Any] = {"accept_length": round(length, 3), "drafts": span.drafts, "k": k}
    stated = f"Users' accept length{where} is {length:.2f} over {span.drafts:,} drafts with k = {k}"
    if span.drafts < ENOUGH_DRAFTS and at_most > weak:
        return skipped(f"{stated}, which are too few to judge.")
    if length > weak:
        return Result("ok", f"{stated}.", figures)
    short_drafts = span.drafted < 0.9 * k * span.drafts
    skips_steps = isinstance(span, Counters) and span.undrafted_steps > span.drafts
    dead_under = thresholds.dead_accept_length if k >= 3 else NOTHING_ACCEPTED
    if ngram or short_drafts or skips_steps or (k < 3 and length > dead_under):
        return skipped(f"{stated}, which short or n-gram drafts can explain.")
    dead = at_most < dead_under
    return Result(
        "regressed" if dead else "suspected",
        f"{stated}; healthy drafters seldom stay under {weak}."
        + ("" if dead else " Sampled traffic can do this too, and a probe would tell."),
        figures,
        cost=f"Each step drafts and verifies {k} tokens to gain {length - 1:.2f}.",
        kind="users-traffic",
        severity=round(max(accept_length_at(0.6, k) - length, 0.0), 2),
    )


def engine_name(rank: str) -> str:
    return f"engine {rank}" if rank.isdecimal() else f"pod {rank}"


def _by_position(span: Span) -> tuple[int, ...]:
    return span.by_position if isinstance(span, LoggedDrafting) else span.accepted_by_position


def _first_rate(span: Span) -> float:
    return (_by_position(span) or [span.accepted])[0] / span.drafts


def _spans(evidence: Evidence) -> Iterator[tuple[str, Span]]:
    """The latest traffic that is enough to judge, then each engine's part of it, and how it ended."""
    log, users, thresholds = evidence.log, evidence.users, evidence.thresholds
    if not evidence.scrape or evidence.scrape.v0:
        if log.drafting:
            recent = log.recent_drafting
            yield "", recent if recent and recent.drafts >= ENOUGH_DRAFTS else log.drafting
        for rank, windows in log.latest_windows.items():
            where = f" on engine {rank}" * (len(log.latest_windows) > 1)
            yield from [(where, reduce(LoggedDrafting.plus, windows))] if where else []
            # A window is ten seconds.
            yield from ((f"{where} at the log's end", each) for each in _low_ending(windows, 6, thresholds))
        return
    spans = [window for _, window in users.windows(evidence.now)] + (
        [] if evidence.live else [users.by_engine]
    )
    window = next(
        (each for each in spans if Counters.total(each.values()).drafts >= ENOUGH_DRAFTS), spans[-1]
    )
    yield "", Counters.total(window.values())
    yield from (
        (f" on {engine_name(rank)}", counters) for rank, counters in window.items() if len(window) > 1
    )
    minutes = [each for each in users.minutes_since(evidence.now - RECENT_SECONDS) if each.drafts]
    yield from ((" in the last minutes", each) for each in _low_ending(minutes, RECENT_SECONDS, thresholds))


def _low_ending(spans: Sequence[_Span], lasting: int, thresholds: Thresholds) -> Iterator[_Span]:
    """A late fault is lost in a mean. A weak ending counts once it has lasted, and a dead one at once."""
    for bar, least in ((thresholds.weak_accept_length, lasting), (NOTHING_ACCEPTED, 1)):
        last_good = max((at for at, each in enumerate(spans) if (each.accept_length or 1) >= bar), default=-1)
        low = spans[last_good + 1 :]
        if least <= len(low) < len(spans):
            ending = reduce(type(low[0]).plus, low)
            yield from [ending] if ending.drafts >= ENOUGH_DRAFTS else []
