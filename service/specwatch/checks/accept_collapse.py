"""accept-collapse: the drafter fails on text that any live drafter gets right."""

from typing import Any

from specwatch.checks.causes.diagnosis import diagnosed
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.cold import Trial, cold_trials
from specwatch.checks.reasoning.conditions import drafts_nothing
from specwatch.checks.reasoning.score import HEALTHY_SCORE, accept_length_at
from specwatch.checks.reasoning.traffic import ENOUGH_DRAFTS, judge_users
from specwatch.model.result import Need, Result, State, skipped, unknown

LASTING_SECONDS = 1800


def judge(evidence: Evidence) -> Result | Need:
    if evidence.speculates is False:
        return skipped("The server does not speculate.")
    if evidence.scrape and evidence.scrape.v0:
        return judge_users(evidence, skipped("The old engine does not count a probe's drafts."))
    by_engine: dict[str | None, list[Trial]] = {}
    for engine in evidence.engines:
        trials = cold_trials(evidence, engine)
        if isinstance(trials, Need):
            refusal = evidence.refusal("cold")
            if refusal is None:
                return trials
            if not any(_has_failed(each) for each in by_engine.values()):
                # Users' traffic can show a fault, but cannot stand in for a probe that should have gone.
                by_users = judge_users(evidence, refusal)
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
        return judge_users(evidence, unknown("The target did not continue any predictable text."))
    if len(best) < len(by_engine):
        unseen = unknown(
            "The probe's drafts could not be counted, since the stream is held back or few are drafted; "
            "--per-request-spec-decode-metrics summary makes them exact."
        )
        return judge_users(evidence, drafts_nothing(evidence) or unseen)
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
        kind=kind,
        severity=round(lost, 2),
        faults=tuple(f"{kind}:{engine}" for engine in named),
    )
    facts = {
        "first_rate": trial.drafting.by_position[0] / trial.drafting.steps,
        "fails_from": trial.fails_from or None,
        "spares_an_engine": len(engines) < len(evidence.engines),
        "alone": trial.alone,
    }
    return diagnosed(finding, evidence, "collapse", facts)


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
        "LoRA adapters, images or audio, tool calls, penalties or longer contexts.",
        remedy="Replay a typical user request and watch its accept length. Add it to `prompts` to have it "
        "tested from now on.",
        kind="untested-path",
        severity=round(lost, 2),
    )
