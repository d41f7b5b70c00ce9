"""accept-collapse: the drafter fails on text that any live drafter gets right."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import Any

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.cold import Trial, cold_trials
from specwatch.checks.reasoning.score import HEALTHY_SCORE, LIKELY, accept_length_at
from specwatch.model.result import Need, Result, State, skipped
from specwatch_probes.log.facts import LoggedDrafting
from specwatch_probes.metrics.counters import Counters

ENOUGH_DRAFTS = 200
RECENT_SECONDS = 600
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
        return _judge_users(evidence, "The old engine does not count a probe's drafts.")
    by_engine: dict[str | None, list[Trial]] = {}
    for engine in evidence.engines:
        trials = cold_trials(evidence, engine)
        if isinstance(trials, Need):
            refusal = evidence.refusal("cold")
            if refusal and refusal.state == "skipped":
                return _judge_users(evidence, refusal.summary)
            if not (refusal and any(_has_failed(each) for each in by_engine.values())):
                return trials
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
        return skipped("The target did not continue any predictable text, so its drafter cannot be judged.")
    if len(best) < len(by_engine):
        return skipped(
            "No drafts could be seen for the predictable text: the server drafts nothing under this load, "
            "or merges its stream's chunks (--per-request-spec-decode-metrics summary sees through that)."
        )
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
        kind="every-position",
        severity=round(lost, 2),
    )
    if not trial.fails_from:
        return finding
    return replace(
        finding,
        kind="later-positions",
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
    history = evidence.users.before(since)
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


def _judge_users(evidence: Evidence, why_no_probes: str) -> Result:
    """Accept length follows the traffic, so without probes only a very low one says anything."""
    k, thresholds = evidence.k, evidence.thresholds
    spans = [(name, span) for name, span in _spans(evidence) if span.drafts >= ENOUGH_DRAFTS]
    if not (spans and k):
        if evidence.accept_length and evidence.scrape and evidence.scrape.v0 and evidence.accept_length >= 2:
            return Result("ok", f"Users' accept length is {evidence.accept_length:.2f} since the start.")
        return skipped(f"Too few drafts to judge. {why_no_probes}")
    name, worst = min(spans, key=lambda named: named[1].accepted / named[1].drafts)
    length = 1 + worst.accepted / worst.drafts
    figures: dict[str, Any] = {"accept_length": round(length, 3), "drafts": worst.drafts, "k": k}
    if isinstance(worst, LoggedDrafting) and (log := evidence.log).windows:
        spread = {"lowest": log.window_min, "highest": log.window_max, "last": log.window_last}
        figures["logged_windows"] = {"count": log.windows, **spread}
    stated = f"Users' accept length{name} is {length:.2f} over {worst.drafts:,} drafts with k = {k}"
    if length > thresholds.weak_accept_length:
        return Result("ok", f"{stated}.", figures)
    short_drafts = worst.drafted < 0.9 * k * worst.drafts
    skips_steps = isinstance(worst, Counters) and worst.undrafted_steps > worst.drafts
    if "ngram" in (evidence.log.method or "") or short_drafts or skips_steps or (k < 3 and length > 1.1):
        return skipped(f"{stated}, which short or n-gram drafts can explain. {why_no_probes}")
    at_most = length + LIKELY * sqrt((length - 1) * length / worst.drafts)
    dead = k >= 3 and at_most < thresholds.dead_accept_length
    lost = accept_length_at(0.6, k) - length
    return Result(
        "regressed" if dead else "suspected",
        f"{stated}; healthy drafters seldom stay under {thresholds.weak_accept_length}."
        + ("" if dead else " Sampled traffic can do this too, and a probe would tell."),
        figures,
        cost=f"Each step drafts and verifies {k} tokens to gain {length - 1:.2f}.",
        cause=CAUSE,
        remedy=REMEDY,
        kind="users-traffic",
        severity=round(max(lost, 0.0), 2),
    )


def _spans(evidence: Evidence) -> Sequence[tuple[str, Counters | LoggedDrafting]]:
    """The latest traffic that is enough to judge, and that of each engine."""
    if not evidence.scrape or evidence.scrape.v0:
        logged = (evidence.log.recent_drafting, evidence.log.drafting)
        return [("", span) for span in logged if span and span.drafts >= ENOUGH_DRAFTS][:1]
    users = evidence.users
    recent = users.since(evidence.now - RECENT_SECONDS)
    spans: list[tuple[str, Counters | LoggedDrafting]] = [
        ("", recent if recent.drafts >= ENOUGH_DRAFTS else users.pooled)
    ]
    if len(users.by_engine) > 1:
        spans += [(f" on engine {rank}", counters) for rank, counters in users.by_engine.items()]
    return spans
