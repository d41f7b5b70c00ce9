"""Reads the cold, greedy runs of predictable text: the control that every condition is held against."""

from dataclasses import dataclass
from typing import Literal

from specwatch.checks.evidence import Attempt, Evidence
from specwatch.checks.reasoning.score import LIKELY, SURE, Score
from specwatch.model.result import Need
from specwatch.model.settings import Thresholds
from specwatch_probes.drafting import Drafting, pooled
from specwatch_probes.prompts.patterns import PATTERNS, PatternName
from specwatch_probes.prompts.predictable import Text

MOST_ATTEMPTS = 6
# A score under this from some position on, after sound earlier ones, is a cliff.
CLIFF_SCORE = 0.5

Standing = Literal["passed", "failed", "middling", "undecided", "undrafted"]


@dataclass(frozen=True, slots=True)
class Trial:
    """How the drafter did on one text that the target continued."""

    text: Text
    standing: Standing
    attempts: int
    drafting: Drafting | None = None
    # The position from which it fails; 0 when it fails at all of them.
    fails_from: int = 0
    # Whether no other request shared its steps.
    alone: bool = False

    @property
    def score(self) -> Score:
        return Score(*self.drafting.trials()) if self.drafting else Score(0, 0)


def cold_trials(evidence: Evidence, engine: str | None) -> list[Trial] | Need:
    """One trial that passed, or else one for each pattern that the target continued."""
    trials = []
    for pattern in _patterns_in_order(evidence):
        text = followed_form(evidence, engine, pattern)
        if isinstance(text, Need):
            return text
        if text:
            trial = _trial(text, attempts_of(evidence, engine, text), evidence.thresholds)
            if trial.standing == "passed":
                return [trial]
            trials.append(trial)
    if undecided := [trial for trial in trials if trial.standing == "undecided"]:
        return Need("cold", engine, min(undecided, key=lambda trial: trial.attempts).text.form)
    return trials


def any_followed_text(evidence: Evidence, engine: str | None) -> Text | Need | None:
    """For checks that need a sound reply, whatever the drafter does."""
    attempts: list[Attempt] = evidence.measured("cold", engine)
    for attempt in reversed(attempts):
        if _followed(attempt):
            return attempt.runs[0].text
    forms = (followed_form(evidence, engine, pattern) for pattern in _patterns_in_order(evidence))
    return next(filter(None, forms), None)


def followed_form(evidence: Evidence, engine: str | None, pattern: PatternName) -> Text | Need | None:
    """The pattern as raw text or as a chat prefill, whichever the target continues."""
    known = known_text(evidence)
    chat_first = bool(known and known.chat)
    for text in (Text(pattern, chat_first), Text(pattern, not chat_first)):
        attempts = attempts_of(evidence, engine, text)
        if any(map(_followed, attempts)):
            return text
        # One digression may be chance.
        digressed_once = len(attempts) == 1 and any(run.outcome == "digressed" for run in attempts[0].runs)
        if not attempts or digressed_once:
            return Need("cold", engine, text)
    return None


def known_text(evidence: Evidence) -> Text | None:
    """A text that this model is known to continue."""
    return evidence.followed_text or (evidence.baseline.probes.followed_text if evidence.baseline else None)


def attempts_of(evidence: Evidence, engine: str | None, text: Text) -> list[Attempt]:
    return [attempt for attempt in evidence.measured("cold", engine) if attempt.text.form == text.form]


def _patterns_in_order(evidence: Evidence) -> list[PatternName]:
    known = known_text(evidence)
    return sorted(PATTERNS, key=lambda pattern: not (known and known.pattern == pattern))


def _followed(attempt: Attempt) -> bool:
    return any(run.outcome == "followed" for run in attempt.runs)


def _trial(text: Text, attempts: list[Attempt], thresholds: Thresholds) -> Trial:
    runs = [run for attempt in attempts for run in attempt.runs if run.outcome == "followed"]
    drafting = pooled([run.drafting for run in runs if run.drafting])
    # Conditions are tried on the very instance that did best, so that only the condition differs.
    text = max(runs, key=lambda run: run.drafting.accept_length if run.drafting else 0).text
    if drafting is None or not sum(drafting.trials()):
        return Trial(text, "undrafted", len(attempts))
    score = Score(*drafting.trials())
    cliff, alone = _weak_position(drafting), all(run.alone for run in runs)
    last_attempt = len(attempts) >= MOST_ATTEMPTS
    standing: Standing = "undecided"
    if cliff and Score(*drafting.trials(cliff)).at_most(SURE) < CLIFF_SCORE:
        return Trial(text, "failed", len(attempts), drafting, cliff, alone)
    # Short drafts hide rejections, which flatters the score, but the first position is always drafted.
    first = score if drafting.whole else Score(drafting.steps - drafting.histogram[0], drafting.histogram[0])
    sureness = LIKELY if last_attempt else SURE
    if min(score.at_most(sureness), first.at_most(sureness)) < thresholds.collapse_score:
        standing = "failed"
    elif score.value >= thresholds.healthy_score:
        if last_attempt or (not cliff and score.at_least(LIKELY) > thresholds.collapse_score):
            standing = "passed"
    elif last_attempt:
        # A few stray drafts, as n-gram makes on counting, are no evidence either way.
        standing = "middling" if score.trials >= 30 else "undrafted"
    return Trial(text, standing, len(attempts), drafting, alone=alone)


def _weak_position(drafting: Drafting) -> int | None:
    """The first position that mostly fails after ones that mostly pass."""
    if not drafting.whole:
        return None
    reached = (drafting.steps, *drafting.by_position)
    for position in range(1, len(reached) - 1):
        if reached[position] >= 2 and reached[position + 1] < CLIFF_SCORE * reached[position]:
            earlier = Score(sum(reached[1 : position + 1]), reached[0] - reached[position])
            return position if earlier.value >= 0.8 else None
    return None
