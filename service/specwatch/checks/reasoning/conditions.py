"""Walks through the conditions under which predictable text is sent again."""

from collections.abc import Callable
from dataclasses import dataclass, field

from specwatch.checks.evidence import Attempt, Evidence
from specwatch.model.result import Need, Result
from specwatch_probes.prober import SMALL_PROMPT_TOKENS
from specwatch_probes.prompts.predictable import Condition, Text, TextRun

# The long prompt is last: it takes what the token budget has left.
CONDITIONS: tuple[Condition, ...] = ("sampled", "batched", "warm", "structured", "long-context")
SHORT_CONDITIONS: tuple[Condition, ...] = ("sampled", "batched", "structured")


@dataclass(slots=True)
class Survey:
    """The runs under each condition that could be tested, and why the others could not."""

    runs: dict[Condition, list[TextRun]] = field(default_factory=dict)
    untested: dict[Condition, str] = field(default_factory=dict)
    # Probes that should have gone, or gone again, and did not.
    obstacles: dict[Condition, Result] = field(default_factory=dict)
    last_at: dict[Condition, float] = field(default_factory=dict)


def survey(evidence: Evidence, text: Text, wants_more: Callable[[list[TextRun], int], bool]) -> Survey | Need:
    """`wants_more` gets a condition's runs and the number of attempts behind them."""
    engine = evidence.engines[0]
    found = Survey()
    # Only `serve` lives long enough to send it.
    aged: tuple[Condition, ...] = ("long-lived",) if evidence.measured("long-lived", engine) else ()
    for condition in CONDITIONS + aged:
        attempts = evidence.measured(condition, engine)
        runs = [run for attempt in attempts for run in attempt.runs if not run.bad_when_cold]
        if not attempts or (attempts[-1].runs and wants_more(runs, len(attempts))):
            obstacle = evidence.refusal(condition) or _obstacle(evidence, condition, engine)
            if isinstance(obstacle, Need):
                return obstacle
            if obstacle is None:
                return Need(condition, engine, text)
            found.untested[condition] = obstacle.summary
            # A long prompt never goes while users queue, so a server that is never idle cannot be asked.
            if obstacle.state == "unknown" and not obstacle.evidence.get("always_queueing"):
                found.obstacles[condition] = obstacle
        if runs:
            found.runs[condition] = runs
            found.last_at[condition] = attempts[-1].at
            found.untested.pop(condition, None)
        elif attempts:
            found.untested[condition] = _why_no_runs(condition, attempts)
    return found


def control_after(evidence: Evidence, at: float, text: Text) -> Need | None:
    """A fault that began between the cold run and a condition's must not be blamed on the condition."""
    engine = evidence.engines[0]
    if any(each.at > at for each in evidence.measured("cold", engine)) or evidence.refusal("cold"):
        return None
    return Need("cold", engine, text, afresh=True)


def second_opinion(evidence: Evidence, conditions: list[Condition], text: Text) -> Need | None:
    """A dip that ended before the control must not be blamed on a condition either. Short ones go again."""
    engine = evidence.engines[0]
    for condition in conditions:
        repeated = any(each.after_control for each in evidence.measured(condition, engine))
        refused = evidence.refusal(condition) or evidence.refusal("cold")
        if condition in SHORT_CONDITIONS and not (repeated or refused):
            return Need(condition, engine, text)
    return None


def runs_after_control(evidence: Evidence, condition: Condition) -> list[TextRun]:
    attempts = evidence.measured(condition, evidence.engines[0]) if condition in SHORT_CONDITIONS else []
    return [run for each in attempts if each.after_control for run in each.runs]


def drafts_nothing(evidence: Evidence) -> Result | None:
    """A server can be set to stop speculating under load."""
    users = evidence.traffic[1]
    if users.generated > users.requests > 0 and users.drafts * 100 < users.generated:
        return Result("skipped", "The server drafts nothing under this load.")
    return None


def mostly_digressed(runs: list[TextRun]) -> bool:
    """Then little has been tested yet, and a short prompt is worth another try."""
    strayed = sum(not run.kept_to_the_end and run.prompt_tokens <= SMALL_PROMPT_TOKENS for run in runs)
    return bool(strayed) and strayed * 2 >= len(runs)


def condition_name(condition: Condition) -> str:
    return "warm" if condition == "long-lived" else condition


def _obstacle(evidence: Evidence, condition: Condition, engine: str | None) -> Result | Need | None:
    if condition != "warm":
        return None
    if evidence.prefix_caching is False or not (evidence.scrape and evidence.scrape.counts_hits):
        return Result("skipped", "There are no cache hits to test.")
    if (grid := evidence.grids.get(engine)) is None:
        return evidence.refusal("grid") or Need("grid", engine)
    return None if grid.alignment else Result("skipped", "No prompt could be shown to hit.")


def _why_no_runs(condition: Condition, attempts: list[Attempt]) -> str:
    if condition == "long-lived":
        return "Users' prompts evict it before it is old."
    if condition == "structured":
        return "The server refused the schema, or did not apply it."
    if any(attempt.runs for attempt in attempts):
        return "The same prompt went as badly before it was cached."
    return "No prompt that fits this server could set it up."
