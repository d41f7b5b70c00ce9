"""How far fixed prompts have moved from the baseline, and how much of that is noise."""

from collections.abc import Sequence
from math import exp, log, sqrt
from statistics import fmean, median
from typing import NamedTuple

from specwatch_probes.prompts.fixed import FixedRound, FixedRun

# Relative noise in accept length: common to the prompts of one round; left between any two runs of a
# server however long they are; and what changed numerics do to an unchanged text.
ROUND_NOISE = 0.03
RESIDUAL_NOISE = 0.005
SAME_TEXT_NOISE = 0.02


class Change(NamedTuple):
    before: float
    after: float
    # The logarithm of before / after, and its standard error.
    loss: float
    noise: float

    @property
    def deviations(self) -> float:
        return self.loss / self.noise

    @property
    def fraction_lost(self) -> float:
        return 1 - exp(-self.loss)

    def log_odds_of(self, loss: float) -> float:
        """For that loss, against none."""
        return loss * (self.loss - loss / 2) / self.noise**2


class AcceptChanges(NamedTuple):
    overall: Change
    by_prompt: dict[str, Change]


class _Estimate(NamedTuple):
    accept_length: float
    # Relative variances of it: from the steps behind it, and as seen between runs.
    by_steps: float
    by_runs: float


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
        if not (now and then):
            continue
        # With another k, only the positions that both had can be compared.
        k = min(len(run.drafting.histogram) for run in (now[0], then[0]) if run.drafting) - 1
        same_text = repeatable and len({run.text_checksum for run in then + now}) == 1
        before, after = _estimate(then, k), _estimate(now, k)
        if same_text:
            spread = SAME_TEXT_NOISE**2 + after.by_runs
        else:
            spread = max(before.by_steps, before.by_runs) + max(after.by_steps, after.by_runs)
        loss = log(before.accept_length / after.accept_length)
        by_prompt[name] = Change(before.accept_length, after.accept_length, loss, sqrt(spread))
    if not by_prompt:
        return None
    shared = RESIDUAL_NOISE**2 + (0 if repeatable else ROUND_NOISE**2 * (1 / len(baseline) + 1 / len(rounds)))
    changes = by_prompt.values()
    # The floor keeps a prompt that is always accepted from outweighing all the others.
    weights = [1 / max(change.noise**2, median(each.noise for each in changes) ** 2) for change in changes]
    own = sum((w * change.noise) ** 2 for w, change in zip(weights, changes, strict=True)) / sum(weights) ** 2
    before_all = exp(fmean([log(change.before) for change in changes], weights))
    loss = fmean([change.loss for change in changes], weights)
    return AcceptChanges(
        Change(before_all, before_all * exp(-loss), loss, sqrt(own + shared)),
        {name: change._replace(noise=sqrt(change.noise**2 + shared)) for name, change in by_prompt.items()},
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
    loss = fmean(before) - fmean(after)
    return Change(exp(fmean(before)), exp(fmean(after)), loss, max(median(spreads), floor))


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
