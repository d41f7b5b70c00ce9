"""How much slower one round of fixed prompts ran than the baseline's, which may have had another load."""

from collections.abc import Sequence
from math import exp, log
from statistics import fmean, geometric_mean, median
from typing import Literal, NamedTuple

from specwatch.checks.reasoning.rounds import Loss
from specwatch.checks.statistics import variance
from specwatch_probes.prompts.fixed import FixedRound, FixedRun


class Pace(NamedTuple):
    """One round's load, as in `FixedRun`, and the seconds that each prompt took for a token and a step."""

    decoding: float
    prefill: float
    # By the prompt's fingerprint. A step is None when its drafts could not be counted.
    seconds: dict[str, tuple[float, float | None]]

    @property
    def tokens_per_second(self) -> float:
        return 1 / geometric_mean([token for token, _ in self.seconds.values()])

    def is_within(self, other: "Pace") -> bool:
        """Whether its load is no heavier, as far as loads can be told apart."""
        return self.decoding <= other.decoding * 1.15 + 0.2 and self.prefill <= other.prefill * 1.3 + 2


class Slowing(NamedTuple):
    loss: Loss
    # The load against the baseline's. Under a lighter one the loss is at least this, and else at most.
    load: Literal["like", "lighter", "heavier"]


def pace_of(this_round: FixedRound, *, speculates: bool) -> Pace | None:
    """None unless most prompts were timed."""
    timed = [run for run in this_round.values() if run.seconds_per_token]
    if len(timed) * 2 <= len(this_round):
        return None
    return Pace(
        fmean([run.others_decoding for run in timed]),
        fmean([run.others_prefill for run in timed]),
        {str(run.fingerprint): _seconds(run, speculates) for run in timed},
    )


def _seconds(run: FixedRun, speculates: bool) -> tuple[float, float | None]:
    assert run.seconds_per_token
    tokens_a_step = run.drafting.accept_length if run.drafting else None if speculates else 1.0
    return run.seconds_per_token, tokens_a_step and run.seconds_per_token * tokens_a_step


def slowing(known: Sequence[Pace], pace: Pace) -> Slowing | None:
    """None if they have no prompt in common."""
    known = [each for each in known if each.seconds.keys() & pace.seconds.keys()]
    if not known:
        return None
    heavier = [each for each in known if pace.is_within(each)]
    if like := [each for each in heavier if each.is_within(pace)]:
        return Slowing(_loss(like, pace), "like")
    if heavier:
        lightest = min(heavier, key=lambda each: (each.decoding, each.prefill))
        loss = _loss([each for each in heavier if each.is_within(lightest)], pace)
        return Slowing(loss._replace(loss=max(loss.loss, 0.0)), "lighter")
    # Each further stream is allowed what one cost in the baseline.
    ends = [choose(each.decoding for each in known) for choose in (min, max)]
    light, heavy = ([each for each in known if abs(each.decoding - end) <= 0.15 * end] for end in ends)
    growth = 0.0
    if ends[1] >= 2 * ends[0] + 1:
        saved = 1 - _loss(heavy, pace).before / _loss(light, pace).before
        growth = max(saved, 0.0) / (ends[1] - ends[0]) * max(pace.decoding - ends[1], 0.0)
    loss = _loss(heavy, pace)
    return Slowing(
        loss._replace(before=loss.before / (1 + growth), loss=loss.loss - log(1 + growth)), "heavier"
    )


def _loss(references: Sequence[Pace], pace: Pace) -> Loss:
    """Fewer tokens a step are not slower steps, and longer steps that yield more are no loss."""
    by_token = [_ratio(each, pace, 0) for each in references]
    by_step = [ratio for each in references if (ratio := _ratio(each, pace, 1)) is not None]
    tokens = [ratio for ratio in by_token if ratio is not None]
    losses = min(filter(None, (by_step, tokens)), key=median)
    chance = variance(by_step or tokens)
    before = pace.tokens_per_second * exp(median(tokens))
    return Loss(before, median(losses), chance, chance / len(losses))


def _ratio(reference: Pace, pace: Pace, column: int) -> float | None:
    """The logarithm of how many times longer a token (0) or a step (1) takes."""
    pairs = (
        (reference.seconds[key][column], now[column])
        for key, now in pace.seconds.items()
        if key in reference.seconds
    )
    ratios = [log(now / then) for then, now in pairs if then and now]
    return fmean(ratios) if ratios else None
