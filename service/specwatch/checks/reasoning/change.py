"""How far fixed prompts have moved from the baseline, and how much of that is noise."""

from collections.abc import Sequence
from math import exp, hypot, log, sqrt
from operator import mul
from statistics import fmean, median
from typing import NamedTuple

from specwatch_probes.prompts.fixed import FixedRound, FixedRun

# Relative noise in accept length: common to the prompts of one round; left between any two runs of a
# server however long they are; and what changed numerics do to an unchanged text.
ROUND_NOISE = 0.03
RESIDUAL_NOISE = 0.005
SAME_TEXT_NOISE = 0.02
# Log odds.
RULED_OUT = -4.0


class Change(NamedTuple):
    before: float
    after: float
    # The logarithm of before / after, and its standard error.
    loss: float
    noise: float
    # Its standard error if there is a loss, which may strike at random on a server that was steady before.
    noise_if_lost: float

    @property
    def deviations(self) -> float:
        return self.loss / self.noise

    @property
    def fraction_lost(self) -> float:
        return 1 - exp(-self.loss)

    def log_odds_of(self, loss: float) -> float:
        """For that loss, against none."""
        return loss * (self.loss - loss / 2) / self.noise**2

    def rules_out(self, loss: float) -> bool:
        return self._replace(noise=self.noise_if_lost).log_odds_of(loss) <= RULED_OUT


class AcceptChanges(NamedTuple):
    overall: Change
    by_prompt: dict[str, Change]


class _Estimate(NamedTuple):
    accept_length: float
    # Relative variances of it: from the steps behind it, and as seen between runs.
    by_steps: float
    by_runs: float

    @property
    def variance(self) -> float:
        return max(self.by_steps, self.by_runs)


def has_drafts(this_round: FixedRound) -> bool:
    return any(run.drafting for run in this_round.values())


def is_repeatable(rounds: Sequence[FixedRound]) -> bool:
    """Whether most prompts gave the very same text and steps every time, as on an idle server."""
    if len(rounds) < 2:
        return False
    outcomes = [
        {(run.text_checksum, run.drafting) for each in rounds if (run := each.get(name))}
        for name in rounds[0]
    ]
    return sum(len(seen) == 1 for seen in outcomes) * 4 >= len(outcomes) * 3


def accept_changes(baseline: Sequence[FixedRound], rounds: Sequence[FixedRound]) -> AcceptChanges | None:
    baseline, rounds = list(filter(has_drafts, baseline)), list(filter(has_drafts, rounds))
    repeatable = is_repeatable(baseline)
    by_prompt: dict[str, Change] = {}
    for name in rounds[-1] if rounds else ():
        now = [run for each in rounds if (run := each.get(name)) and run.drafting]
        then = [run for run in _same_prompt(baseline, name, rounds[-1][name]) if run.drafting]
        if now and then:
            by_prompt[name] = _prompt_change(then, now, repeatable=repeatable)
    if not by_prompt:
        return None
    shared = RESIDUAL_NOISE**2 + (0 if repeatable else ROUND_NOISE**2 * (1 / len(baseline) + 1 / len(rounds)))
    return AcceptChanges(
        _with_shared_noise(_pooled(list(by_prompt.values())), shared),
        {name: _with_shared_noise(change, shared) for name, change in by_prompt.items()},
    )


def _prompt_change(then: Sequence[FixedRun], now: Sequence[FixedRun], *, repeatable: bool) -> Change:
    # With another k, only the positions that both had can be compared.
    k = min(len(run.drafting.histogram) for run in (now[0], then[0]) if run.drafting) - 1
    before, after = _estimate(then, k), _estimate(now, k)
    if repeatable and len({run.text_checksum for run in (*then, *now)}) == 1:
        # Alone, a sound server would go on repeating itself, so a new spread between runs is no excuse.
        shaken = any(run.others_decoding for run in now)
        spread = SAME_TEXT_NOISE**2 + before.by_runs + (after.by_runs if shaken else 0)
        spread_if_lost = max(spread, after.variance)
    else:
        spread = spread_if_lost = before.variance + after.variance
    loss = log(before.accept_length / after.accept_length)
    return Change(before.accept_length, after.accept_length, loss, sqrt(spread), sqrt(spread_if_lost))


def _pooled(changes: Sequence[Change]) -> Change:
    # The floor keeps a prompt that is always accepted from outweighing all the others.
    floor = median(change.noise for change in changes)
    weights = [1 / max(change.noise, floor) ** 2 for change in changes]
    before = exp(fmean([log(change.before) for change in changes], weights))
    loss = fmean([change.loss for change in changes], weights)
    noise = hypot(*map(mul, weights, (change.noise for change in changes))) / sum(weights)
    noise_if_lost = hypot(*map(mul, weights, (change.noise_if_lost for change in changes))) / sum(weights)
    return Change(before, before * exp(-loss), loss, noise, noise_if_lost)


def _with_shared_noise(change: Change, variance: float) -> Change:
    return change._replace(
        noise=sqrt(change.noise**2 + variance), noise_if_lost=sqrt(change.noise_if_lost**2 + variance)
    )


def _estimate(runs: Sequence[FixedRun], k: int) -> _Estimate:
    lengths, steps, total, squares = [], 0, 0, 0
    for run in runs:
        assert run.drafting
        tokens = [(min(accepted, k) + 1, count) for accepted, count in enumerate(run.drafting.histogram)]
        run_total = sum(size * count for size, count in tokens)
        lengths.append(run_total / run.drafting.steps)
        steps += run.drafting.steps
        total += run_total
        squares += sum(size * size * count for size, count in tokens)
    mean = total / steps
    # A run that only repeats another adds no knowledge.
    distinct = len({(run.text_checksum, run.drafting) for run in runs})
    # The extra 1 stands for a rejection that these few steps happened not to have.
    step_variance = (squares - total * mean + 1) / steps
    by_runs = _variance(lengths) / distinct
    return _Estimate(mean, step_variance / (steps * distinct / len(runs)) / mean**2, by_runs / mean**2)


def speed_changes(baseline: Sequence[FixedRound], rounds: Sequence[FixedRound]) -> list[Change | None]:
    """Each round's tokens a second, against the baseline's runs under like load. None if too few had it."""
    return [_speed_change(baseline, each) for each in rounds]


def _speed_change(baseline: Sequence[FixedRound], this_round: FixedRound) -> Change | None:
    before, after, spreads = [], [], []
    for name, run in this_round.items():
        alike = [
            -log(other.seconds_per_token)
            for other in _same_prompt(baseline, name, run)
            if other.seconds_per_token and _like_load(other, run)
        ]
        if alike and run.seconds_per_token:
            before.append(median(alike))
            after.append(-log(run.seconds_per_token))
            spreads.append(sqrt(_variance(alike)))
    if len(before) * 2 <= len(this_round):
        return None
    # Even at the same concurrency, other requests' lengths change what a step costs.
    floor = 0.1 if any(run.others_decoding for run in this_round.values()) else 0.03
    noise = max(median(spreads), floor)
    return Change(exp(fmean(before)), exp(fmean(after)), fmean(before) - fmean(after), noise, noise)


def _variance(values: Sequence[float]) -> float:
    """The standard library's works in exact fractions, which is slow."""
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)


def _same_prompt(rounds: Sequence[FixedRound], name: str, like: FixedRun) -> list[FixedRun]:
    runs = (each[name] for each in rounds if name in each)
    return [run for run in runs if (run.fingerprint, run.max_tokens) == (like.fingerprint, like.max_tokens)]


def _like_load(one: FixedRun, other: FixedRun) -> bool:
    if not (one.others_decoding and other.others_decoding):
        return one.others_decoding == other.others_decoding
    fewer, more = sorted((one.others_decoding, other.others_decoding))
    lighter, heavier = sorted((one.others_prefill, other.others_prefill))
    return more <= fewer * 1.15 + 0.2 and heavier <= lighter * 1.3 + 2
