"""accept-collapse: the drafter fails on text that any live drafter gets right."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import Any

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.cold import Trial, cold_trials
from specwatch.checks.reasoning.conditions import drafts_nothing
from specwatch.checks.reasoning.score import HEALTHY_SCORE, LIKELY, accept_length_at
from specwatch.model.result import Need, Result, State, skipped, unknown
from specwatch.model.settings import Thresholds
from specwatch_probes.log.facts import LoggedDrafting
from specwatch_probes.metrics.counters import Counters

# To pass, and to fail beyond doubt.
ENOUGH_DRAFTS, FEWEST_DRAFTS = 200, 30
LASTING_SECONDS = 1800

CAUSE = (
    "The drafter reads wrong inputs. After a page-size patch, its KV page was probably padded while its "
    "block stayed small, so its cache is read at the wrong stride. A drafter made for another target "
    "looks the same."
)
REMEDY = (
    "Make the patch scale the drafter's block by the whole part of the page ratio and pad only the rest, "
    "or run stock vLLM 0.26 or later. Otherwise check that the drafter matches the target. "
    "Until then the server is faster without --speculative-config."
)


def judge(evidence: Evidence) -> Result | Need:
    if evidence.speculates is False:
        return skipped("The server does not speculate.")
    if evidence.scrape and evidence.scrape.v0:
        return _judge_users(evidence, skipped("The old engine does not count a probe's drafts."))
    by_engine: dict[str | None, list[Trial]] = {}
    for engine in evidence.engines:
        trials = cold_trials(evidence, engine)
        if isinstance(trials, Need):
            refusal = evidence.refusal("cold")
            if refusal is None:
                return trials
            if not any(_has_failed(each) for each in by_engine.values()):
                # Users' traffic can show a fault, but cannot stand in for a probe that should have gone.
                by_users = _judge_users(evidence, refusal)
                return by_users if by_users.is_finding or refusal.state == "skipped" else refusal
        else:
            by_engine[engine] = trials
    return _judge_probes(evidence, by_engine)


def _has_failed(trials: list[Trial]) -> bool:
    # n-gram may well fail on counting, so the word list must have failed too.
    drafted = [trial for trial in trials if trial.standing != "undrafted"]
    return all(trial.standing == "failed" for trial in drafted) and any(
        trial.text.pattern == "words" for trial in drafted
    )


def _judge_probes(evidence: Evidence, by_engine: dict[str | None, list[Trial]]) -> Result:
    best = {
        engine: max(drafted, key=lambda trial: trial.score.value)
        for engine, trials in by_engine.items()
        if (drafted := [trial for trial in trials if trial.standing != "undrafted"])
    }
    failed = [engine for engine in best if _has_failed(by_engine[engine])]
    if bad := failed or [engine for engine, trial in best.items() if trial.standing != "passed"]:
        return _finding(evidence, "regressed" if failed else "suspected", best[bad[0]], bad)
    if not any(by_engine.values()):
        return _judge_users(evidence, unknown("The target did not continue any predictable text."))
    if len(best) < len(by_engine):
        unseen = unknown(
            "The probe's drafts could not be counted, since the stream merges steps or few are drafted; "
            "--per-request-spec-decode-metrics summary makes them exact."
        )
        return _judge_users(evidence, drafts_nothing(evidence) or unseen)
    worst = min(best.values(), key=lambda trial: trial.score.value)
    figures = _figures(worst)
    return _users_collapsed_elsewhere(evidence) or Result(
        "ok",
        f"Accept length {figures['accept_length']:.2f} of {(evidence.k or 0) + 1} on predictable text.",
        figures,
    )


def _figures(trial: Trial) -> dict[str, Any]:
    assert trial.drafting
    return {
        "text": trial.text.pattern,
        "accept_length": round(trial.drafting.accept_length, 3),
        "score": round(trial.score.value, 3),
        "steps": trial.drafting.steps,
    }


def _finding(evidence: Evidence, state: State, trial: Trial, engines: list[str | None]) -> Result:
    assert trial.drafting
    k = len(trial.drafting.histogram) - 1
    measured, expected = trial.drafting.accept_length, accept_length_at(HEALTHY_SCORE, k)
    lost = max(expected - measured, 0.0)
    named = [engine for engine in engines if engine is not None]
    where = f" of engine {', '.join(named)}" if named else ""
    what = "fails" if state == "regressed" else "is weak"
    if trial.fails_from:
        what += f" from position {trial.fails_from} on"
    kind = "later-positions" if trial.fails_from else "every-position"
    finding = Result(
        state,
        f"The drafter{where} {what}: accept length {measured:.2f} on predictable text, "
        f"where a healthy one reaches about {expected:.1f} with k = {k}.",
        _figures(trial)
        | {
            "expected_accept_length": round(expected, 2),
            "tokens_lost_per_step": round(lost, 2),
            "first_failing_position": trial.fails_from,
            "engines": named or None,
        },
        cost=f"About {lost:.1f} tokens lost per step on such text, while each step still pays to draft "
        f"and verify {k}.",
        cause=CAUSE,
        remedy=REMEDY,
        kind=kind,
        severity=round(lost, 2),
        faults=tuple(f"{kind}:{engine}" for engine in named),
    )
    if not trial.fails_from:
        return finding
    return replace(
        finding,
        cause="The drafter's later steps get wrong positions, slots or hidden states, or it was not "
        "trained to look this far ahead.",
        remedy=f"Set num_speculative_tokens to {trial.fails_from} in --speculative-config. To get the later "
        "positions back, try --enforce-eager or another attention backend, or undo the last upgrade.",
    )


def _users_collapsed_elsewhere(evidence: Evidence) -> Result | None:
    """A passing probe clears only the path that it took."""
    since = evidence.now - LASTING_SECONDS
    lasting = evidence.users.since(since)
    weak = evidence.thresholds.weak_accept_length
    if lasting.drafts < ENOUGH_DRAFTS or not lasting.accept_length or lasting.accept_length >= weak:
        return None
    history = evidence.users.usual("drafter", since)
    minutes = [minute.accept_length for minute in evidence.users.minutes_since(since) if minute.drafts >= 20]
    if history.drafts < ENOUGH_DRAFTS or not history.accept_length or len(minutes) < 24:
        return None
    if any(length and length >= min(weak, history.accept_length / 2) for length in minutes):
        return None
    lost = history.accept_length - lasting.accept_length
    return Result(
        "suspected",
        f"Probes pass, but users' accept length has stayed at {lasting.accept_length:.2f} for half an hour, "
        f"against {history.accept_length:.2f} before.",
        {"accept_length": round(lasting.accept_length, 3), "usual": round(history.accept_length, 3)},
        cost=f"About {lost:.1f} tokens lost per step.",
        cause="Either the traffic changed, or the drafter fails on a path that probes do not take: "
        "LoRA adapters, images or audio, structured output, tool calls, penalties or longer contexts.",
        remedy="Replay a typical user request and watch its accept length. Add it to `prompts` to have it "
        "tested from now on.",
        kind="untested-path",
        severity=round(lost, 2),
    )


def _judge_users(evidence: Evidence, otherwise: Result) -> Result:
    """`otherwise` says why no probe could judge, and stands if users' traffic cannot either."""
    k, ngram = evidence.k, "ngram" in (evidence.log.method or "")
    spans = _spans(evidence) if k else []
    results = [judge_traffic(span, k or 0, evidence.thresholds, where, ngram=ngram) for where, span in spans]
    if findings := [each for each in results if each.is_finding]:
        result = max(findings, key=lambda each: (each.state == "regressed", each.severity))
    elif not results or results[0].state != "ok":
        doubt = results[0].summary if results else "Too few drafts to judge."
        return replace(otherwise, summary=f"{otherwise.summary} {doubt}")
    else:
        result = results[0]
    if isinstance(spans[0][1], LoggedDrafting) and (log := evidence.log).windows:
        spread = {"lowest": log.window_min, "highest": log.window_max, "last": log.window_last}
        return replace(
            result, evidence=result.evidence | {"logged_windows": {"count": log.windows, **spread}}
        )
    return result


def judge_traffic(
    span: Counters | LoggedDrafting, k: int, thresholds: Thresholds, where: str = "", *, ngram: bool = False
) -> Result:
    """Accept length follows the traffic, so only a very low one says anything. Else it is `skipped`."""
    if span.drafts < FEWEST_DRAFTS:
        return skipped("Too few drafts to judge.")
    length, weak = 1 + span.accepted / span.drafts, thresholds.weak_accept_length
    at_most = length + LIKELY * sqrt(max((length - 1) * length, 1 / span.drafts) / span.drafts)
    figures: dict[str, Any] = {"accept_length": round(length, 3), "drafts": span.drafts, "k": k}
    stated = f"Users' accept length{where} is {length:.2f} over {span.drafts:,} drafts with k = {k}"
    if span.drafts < ENOUGH_DRAFTS and at_most > weak:
        return skipped(f"{stated}, which are too few to judge.")
    if length > weak:
        return Result("ok", f"{stated}.", figures)
    short_drafts = span.drafted < 0.9 * k * span.drafts
    skips_steps = isinstance(span, Counters) and span.undrafted_steps > span.drafts
    # With so few positions, a healthy drafter comes near any bar but this.
    dead_under = thresholds.dead_accept_length if k >= 3 else 1.1
    if ngram or short_drafts or skips_steps or (k < 3 and length > dead_under):
        return skipped(f"{stated}, which short or n-gram drafts can explain.")
    dead = at_most < dead_under
    return Result(
        "regressed" if dead else "suspected",
        f"{stated}; healthy drafters seldom stay under {weak}."
        + ("" if dead else " Sampled traffic can do this too, and a probe would tell."),
        figures,
        cost=f"Each step drafts and verifies {k} tokens to gain {length - 1:.2f}.",
        cause=CAUSE,
        remedy=REMEDY,
        kind="users-traffic",
        severity=round(max(accept_length_at(0.6, k) - length, 0.0), 2),
    )


def _spans(evidence: Evidence) -> Sequence[tuple[str, Counters | LoggedDrafting]]:
    """The latest traffic that is enough to judge, and then each engine's part of it."""
    if not evidence.scrape or evidence.scrape.v0:
        logged = [span for span in (evidence.log.recent_drafting, evidence.log.drafting) if span]
        return [
            ("", next((each for each in logged if each.drafts >= ENOUGH_DRAFTS), span))
            for span in logged[-1:]
        ]
    windows = [window for _, window in evidence.users.windows(evidence.now)]
    windows += [] if evidence.live else [evidence.users.by_engine]
    enough = (each for each in windows if sum(part.drafts for part in each.values()) >= ENOUGH_DRAFTS)
    window = next(enough, windows[-1])
    engines = [(f" on engine {rank}", counters) for rank, counters in window.items() if len(window) > 1]
    return [("", Counters.total(window.values())), *engines]
